//! A model's provider on loopback, and a gateway in front of it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use remit_web::reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::served::Reply;
use crate::world::{REMIT, World};

pub(super) const STREAM: &str =
    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n";

type Script = Box<dyn FnMut(&Heard, &mut TcpStream) + Send>;

pub(crate) struct Provider {
    pub(crate) url: String,
    heard: Receiver<Heard>,
    script: Arc<Mutex<Script>>,
}

#[derive(Clone, Debug)]
pub(super) struct Heard {
    pub(super) head: String,
    pub(super) body: Value,
}

impl Provider {
    /// It answers as version `small-1`.
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Box::new(|_, _| {})));
        let ((tell, heard), own) = (mpsc::channel(), Arc::clone(&script));
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = stream.unwrap();
                let request = Heard::from(&stream);
                tell.send(request.clone()).unwrap();
                own.lock().unwrap()(&request, &mut stream);
            }
        });
        let provider = Self { url, heard, script };
        provider.serves("small-1");
        provider
    }

    pub(super) fn does(&self, script: impl FnMut(&Heard, &mut TcpStream) + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    pub(super) fn says(&self, answer: String) {
        self.does(move |_, stream| drop(stream.write_all(answer.as_bytes())));
    }

    pub(crate) fn serves(&self, version: &'static str) {
        self.does(move |heard, stream| {
            drop(stream.write_all(heard.answer(version, version).as_bytes()))
        });
    }

    /// The answer with this number changes to `small-2` on its way.
    pub(super) fn switches_during(&self, mut number: usize) {
        self.does(move |heard, stream| {
            number -= 1;
            let last = if number == 0 { "small-2" } else { "small-1" };
            drop(stream.write_all(heard.answer("small-1", last).as_bytes()));
        });
    }

    /// The requests since this was last asked.
    pub(super) fn heard(&self) -> Vec<Heard> {
        self.heard.try_iter().collect()
    }
}

pub(super) fn whole(status: &str, body: &Value) -> String {
    format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: application/json\r\n\r\n{body}"
    )
}

pub(super) fn chunk(version: &str, text: &str) -> String {
    let choices = json!([{ "index": 0, "delta": { "content": text } }]);
    let chunk = json!({ "id": "c", "object": "chat.completion.chunk", "model": version, "choices": choices });
    format!("data: {chunk}\r\n\r\n")
}

impl Heard {
    fn from(stream: &TcpStream) -> Self {
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(reader.read_line(&mut head).unwrap() > 0);
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        Self { head, body: serde_json::from_slice(&body).unwrap() }
    }

    fn answer(&self, first: &str, last: &str) -> String {
        let named = |events: &[Value]| -> String {
            let event = |event: &Value| {
                format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
            };
            events.iter().map(event).collect()
        };
        let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
        let message = |model, content| json!({ "id": "m", "type": "message", "role": "assistant", "model": model, "content": content, "usage": usage });
        let output = json!([{ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Hi there" }] }]);
        let response =
            |model| json!({ "id": "r", "object": "response", "model": model, "output": output });
        let path = self.head.split([' ', '?']).nth(1).unwrap();
        let events = match (path, self.body["stream"] == true) {
            ("/v1/messages", false) => {
                return whole(
                    "200 OK",
                    &message(last, json!([{ "type": "text", "text": "Hi there" }])),
                );
            }
            ("/v1/chat/completions", false) => {
                let choices = json!([{ "index": 0, "message": { "role": "assistant", "content": "Hi there" } }]);
                return whole("200 OK", &json!({ "id": "c", "model": last, "choices": choices }));
            }
            ("/v1/responses", false) => return whole("200 OK", &response(last)),
            ("/v1/messages", true) => {
                let fallback = json!({ "type": "fallback", "from": { "model": first }, "to": { "model": last } });
                let mut events = vec![
                    json!({ "type": "ping" }),
                    json!({ "type": "message_start", "message": message(first, json!([])) }),
                    json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
                    json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "Hi there" } }),
                    json!({ "type": "content_block_stop", "index": 0 }),
                ];
                events.extend((first != last).then(|| json!({ "type": "content_block_start", "index": 1, "content_block": fallback })));
                events.push(json!({ "type": "message_stop" }));
                named(&events)
            }
            ("/v1/chat/completions", true) => {
                chunk("", "") + &chunk(first, "Hi") + &chunk(last, " there") + "data: [DONE]\n\n"
            }
            ("/v1/responses", true) => named(&[
                json!({ "type": "response.created", "response": response(first) }),
                json!({ "type": "response.output_text.delta", "delta": "Hi there" }),
                json!({ "type": "response.completed", "response": response(last) }),
            ]),
            _ => return whole("404 Not Found", &json!({})),
        };
        format!("{STREAM}{events}")
    }
}

/// A running `remit model serve`.
pub(super) struct Gateway {
    child: Child,
    pub(super) url: String,
    pub(super) token: String,
}

impl Gateway {
    pub(super) fn start(world: &World, options: &str) -> Self {
        let mut command = world.command(REMIT);
        command.args(["model", "serve", "--json"]).args(options.split_whitespace());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let started: Value = serde_json::from_str(&line).unwrap();
        let [url, token] = ["url", "token"].map(|name| started[name].as_str().unwrap().to_owned());
        Self { child, url, token }
    }

    /// A request with no token.
    pub(super) fn bare(&self, path: &str, body: impl ToString) -> RequestBuilder {
        let http = remit_web::blocking(&self.url.parse().unwrap(), Duration::from_secs(120));
        http.build().unwrap().post(format!("{}/v1/{path}", self.url)).body(body.to_string())
    }

    pub(super) fn request(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.bare(path, body).bearer_auth(&self.token)
    }

    pub(super) fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.request(path, body))
    }

    /// The reason code of a chat completion, or "allow".
    pub(super) fn ask(&self, body: &Value) -> String {
        let reply = self.post("chat/completions", body);
        match reply.status {
            200 => "allow".into(),
            _ => reply.is(403).json()["error"]["code"].as_str().unwrap().into(),
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
