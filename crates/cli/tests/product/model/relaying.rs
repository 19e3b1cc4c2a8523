//! What passes through the gateway, and what does not.

use std::io::{BufRead, BufReader, Write};
use std::sync::mpsc;

use serde_json::json;

use super::provider::{Gateway, Provider, STREAM, chunk, whole};
use super::{KEY, UNMEASURED, chat, observed, tool};
use crate::has;
use crate::served::Reply;

#[test]
fn a_chunk_arrives_before_the_next_is_written() {
    let (world, provider) = observed("");
    let (seen, awaited) = mpsc::channel();
    provider.does(move |_, stream| {
        stream.write_all(STREAM.as_bytes()).unwrap();
        for word in ["one", "two", "three"] {
            chunk("small-1", word).bytes().for_each(|byte| stream.write_all(&[byte]).unwrap());
            awaited.recv().unwrap()
        }
    });
    let gateway = Gateway::start(&world, "-r work");
    let answer =
        gateway.request("chat/completions", chat(json!({ "stream": true }))).send().unwrap();
    let mut events = BufReader::new(answer)
        .lines()
        .map(Result::unwrap)
        .filter(|line| !line.is_empty() && line != ":");
    for word in ["one", "two", "three"] {
        assert_eq!(events.next().unwrap(), chunk("small-1", word).trim());
        assert_eq!(tool(&world, "-r work"), "allow");
        seen.send(()).unwrap();
    }
    assert_eq!(events.next(), None);
}

#[test]
fn a_request_may_be_as_large_as_a_file_that_a_provider_takes() {
    let (world, provider) = observed("");
    let (gateway, mut body) = (Gateway::start(&world, "-r work"), chat(json!({})));
    body["messages"][1]["content"] = "A".repeat(50_000_000 / 3 * 4).into();
    let key = format!("bearer {}", gateway.token);
    Reply::to(gateway.bare("chat/completions", &body).header("authorization", key)).is(200);
    assert!(provider.heard()[0].body == body);
}

#[test]
fn a_request_or_an_answer_of_over_128_mib_is_refused() {
    let (world, provider) = observed("");
    let (gateway, large) = (Gateway::start(&world, "-r work"), " ".repeat((128 << 20) + 1));
    has(gateway.post("chat/completions", &large).is(413).text, "over 128 MiB");
    assert!(provider.heard().is_empty());
    provider.does(move |_, stream| {
        let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n";
        drop(stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(large.as_bytes())))
    });
    has(gateway.post("chat/completions", chat(json!({}))).is(502).text, "more than 128 MiB");
}

#[test]
fn granting_does_not_ask_the_provider_for_tools() {
    let (world, provider) = observed("");
    world.grant("wide", &format!("outside_scope = 'ask'\n{}", super::scope(&provider, "")));
    assert!(provider.heard().is_empty());
}

#[test]
fn bad_requests_reach_no_provider() {
    let (world, provider) = observed("");
    let (gateway, good) = (Gateway::start(&world, "-r work"), chat(json!({})));
    Reply::to(gateway.bare("chat/completions", &good)).is(401);
    Reply::to(gateway.bare("chat/completions", &good).bearer_auth(KEY)).is(401);
    for path in ["files", "chat/completions/1", "chat/completions?model=large"] {
        gateway.post(path, &good).is(404);
    }
    let twice = good.to_string().replacen('{', r#"{"model":"large","#, 1);
    let twin = chat(json!({ "messages": [{ "role": "user", "Role": "system", "content": "x" }] }));
    let odd = [json!([]), chat(json!({ "model": 1 })), chat(json!({ "messages": [1] })), twin];
    for body in odd.iter().map(ToString::to_string).chain([twice, "{".into(), "[".repeat(100_000)])
    {
        has(gateway.post("chat/completions", body).is(400).text, "MALFORMED_CALL");
    }
    gateway.post("messages", format!(r#"{{"{KEY}": 1, "{KEY}": 2}}"#)).is(400);
    assert_eq!(world.run("log --reason MALFORMED_CALL --json").lines().len(), 8);
    assert_eq!(gateway.ask(&chat(json!({ "model": KEY }))), "SECRET_IN_ARGUMENTS");
    world.run("revoke work --yes").exits(0);
    assert_eq!(gateway.ask(&good), "RECEIPT_REVOKED");
    assert!(provider.heard().is_empty());
    world.audited();
    assert!(!std::fs::read_to_string(world.path("all.jsonl")).unwrap().contains(KEY));
}

#[test]
fn an_answer_that_names_no_model_is_withheld_and_none_shows_the_key() {
    let (world, provider) = observed("");
    let (gateway, elsewhere) = (Gateway::start(&world, "-r work"), Provider::start());
    let moved = format!("307 Moved\r\nlocation: {}/v1/chat/completions", elsewhere.url);
    let echo = json!({ "error": { "message": format!("bad key {KEY}") } });
    let cases = [
        (whole("200 OK", &json!({ "choices": ["unchecked"] })), 403, UNMEASURED),
        (format!("{STREAM}{}", chunk("", "unchecked")), 403, UNMEASURED),
        (format!("{STREAM}data: unchecked\n\n"), 502, "not JSON"),
        (format!("{STREAM}event: error\ndata: {echo}\n\n"), 502, "[redacted: key]"),
        (whole("429 Slow\r\nretry-after: 7", &echo), 429, "[redacted: key]"),
        (whole(&moved, &json!("unchecked")), 502, "redirects"),
        (String::new(), 502, "did not answer"),
    ];
    for (answer, status, words) in cases {
        provider.says(answer);
        let reply = gateway.post("chat/completions", chat(json!({}))).is(status);
        has(&reply.text, words);
        assert!(!reply.text.contains("unchecked") && !reply.text.contains(KEY), "{}", reply.text);
        assert_eq!(reply.header("retry-after") == "7", status == 429);
        assert_eq!(tool(&world, "-r work"), UNMEASURED);
    }
    assert!(elsewhere.heard().is_empty());
    let traced = STREAM.replacen("\r\n", "\r\nrequest-id: r7\r\nanthropic-fast-left: 0\r\n", 1);
    provider.says(format!("{traced}event: error\ndata: {echo}\n\n"));
    let failed = gateway.post("chat/completions", chat(json!({}))).is(502);
    let headers = ["request-id", "anthropic-fast-left", "content-type"];
    assert_eq!(headers.map(|name| failed.header(name)), ["r7", "0", "application/json"]);
    provider.says(format!("{STREAM}{}", chunk("small-1", KEY)));
    has(gateway.post("chat/completions", chat(json!({}))).is(200).text, "[redacted: key]");
    world.audited();
}

#[test]
fn a_state_past_the_limit_is_refused_as_that() {
    let world = crate::world::World::with(super::PINNED);
    let state = json!({ "model": "small", "version": "small-1", "system": "a".repeat(4 << 20) });
    has(
        world.feed("model measure -r work", state.to_string().as_bytes()).exits(2).err,
        "larger than 4 MiB",
    );
}
