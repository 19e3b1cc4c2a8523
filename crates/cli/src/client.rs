//! A small MCP client, in front of a gateway in this process.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use remit_core::text;
use remit_mcp::protocol::{self, LEGACY, MODERN, code, meta};
use remit_mcp::{Launch, Running, Verifier};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::commands::mcp;

const UNREADABLE: &str = "the server's answer cannot be shown";

#[derive(Deserialize)]
struct Head {
    id: Option<Value>,
    method: Option<Value>,
}

pub(crate) struct Client {
    pub(crate) verifier: Verifier,
    requests: PipeWriter,
    inbox: Receiver<String>,
    patience: Duration,
    last_id: u64,
    /// Whether `notifications/initialized` has been sent.
    has_notified: bool,
    /// Whether a cancellation is on its way, which a sudden stop would lose.
    has_cancelled: bool,
}

impl Client {
    /// Runs a gateway for as long as some work with it takes.
    pub(crate) fn with<T>(
        launch: Launch,
        patience: Duration,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Self::behind(|input, output| mcp::start(launch, input, output), patience, work)
    }

    /// The same for a command that goes on afterwards, and that a signal must still be able to end.
    pub(crate) fn briefly<T>(
        launch: Launch,
        patience: Duration,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Self::behind(
            |input, output| Ok(mcp::without_keys(launch).start(input, output)?),
            patience,
            work,
        )
    }

    fn behind<T>(
        start: impl FnOnce(PipeReader, PipeWriter) -> Result<Running>,
        patience: Duration,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let ((input, requests), (answers, output)) = (io::pipe()?, io::pipe()?);
        let running = start(input, output)?;
        let (stopper, verifier, (deliver, inbox)) =
            (running.stopper(), running.verifier(), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(answers)
                .lines()
                .map_while(io::Result::ok)
                .try_for_each(|line| deliver.send(line))
        });
        let gateway = thread::spawn(move || running.wait());
        let mut client = Self {
            verifier,
            requests,
            inbox,
            patience,
            last_id: 0,
            has_notified: false,
            has_cancelled: false,
        };
        let result = work(&mut client);
        if result.is_err() && !client.has_cancelled {
            stopper.stop();
        }
        drop(client);
        let _ = gateway.join();
        result
    }

    /// Opens the conversation. For a modern server, gives the `_meta` that each request needs.
    pub(crate) fn greet(&mut self) -> Result<Option<Value>> {
        self.greet_as(&json!({}))
    }

    /// The same, as a client with some capabilities.
    pub(crate) fn greet_as(&mut self, capabilities: &Value) -> Result<Option<Value>> {
        let info = json!({ "name": "remit", "version": env!("CARGO_PKG_VERSION") });
        let hello = json!({ "protocolVersion": LEGACY[0], "capabilities": capabilities, "clientInfo": info });
        let greeted = self.request("initialize", &hello)?;
        // The gate withholds the server's credentials. A call will be denied too, and that is logged.
        if greeted.pointer("/error/data/reason").is_some()
            && greeted.pointer("/error/code").is_some_and(|own| own == code::REFUSED)
        {
            return Ok(None);
        }
        if greeted.get("result").is_some() {
            writeln!(self.requests, "{}", protocol::initialized())?;
            self.has_notified = true;
            return Ok(None);
        }
        let meta = json!({ meta::VERSION: MODERN, meta::CAPABILITIES: {}, meta::CLIENT: info });
        let found = self.request("server/discover", &json!({ "_meta": meta }))?;
        if found.get("result").is_some() {
            return Ok(Some(meta));
        }
        let said = greeted.pointer("/error/message").and_then(Value::as_str).unwrap_or_default();
        match said
            .strip_prefix("remit: ")
            .filter(|problem| !problem.starts_with("the server ended"))
        {
            Some(problem) => bail!("{}", text::shorten(problem, 1000)),
            None => bail!("the server ended, or does not speak MCP"),
        }
    }

    /// Waits until the greeting has reached the server. A read that the gateway sends itself, and not
    /// for a request of this client, could otherwise overtake its last notification.
    pub(crate) fn settle(&mut self) -> Result<()> {
        self.has_notified.then(|| self.request("ping", &json!({}))).transpose().map(drop)
    }

    pub(crate) fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let (method, mut params) = match tool {
            "resources/read" | "prompts/get" => (tool, arguments),
            _ => ("tools/call", json!({ "name": tool, "arguments": arguments })),
        };
        if let (Some(meta), Some(params)) = (self.greet()?, params.as_object_mut()) {
            params.insert("_meta".into(), meta);
        }
        self.request(method, &params)
    }

    pub(crate) fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        serde_json::from_str(&self.exchange(method, params)?).context(UNREADABLE)
    }

    /// The answer as it was written.
    pub(crate) fn exchange(&mut self, method: &str, params: &Value) -> Result<String> {
        self.last_id += 1;
        writeln!(self.requests, "{}", protocol::request(&self.last_id.into(), method, params))?;
        let deadline = Instant::now() + self.patience;
        loop {
            let line = match self
                .inbox
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) => line,
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("the server ended without answering {method}")
                }
                Err(RecvTimeoutError::Timeout) => {
                    if method != "initialize" {
                        writeln!(
                            self.requests,
                            "{}",
                            protocol::cancellation(&self.last_id.into())
                        )?;
                        self.has_cancelled = true;
                    }
                    bail!(
                        "the server did not answer {method} in {} seconds; for a call, --timeout waits longer",
                        self.patience.as_secs()
                    )
                }
            };
            let head: Head = serde_json::from_str(&line).context(UNREADABLE)?;
            let answer = match (head.id, head.method) {
                (Some(id), None) if id == self.last_id => return Ok(line),
                (Some(id), Some(method)) if method == "ping" => protocol::result(&id, &json!({})),
                (Some(id), Some(_)) => {
                    protocol::error(&id, code::METHOD_NOT_FOUND, "Method not found")
                }
                _ => continue,
            };
            writeln!(self.requests, "{answer}")?;
        }
    }
}
