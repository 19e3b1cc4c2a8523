//! Nothing that could be read as a call gets past the gateway unchecked.

use serde_json::{Value, json};

use crate::has;
use crate::scripted::{RULES, call, refused, request};
use crate::world::World;

#[test]
fn a_disguised_call_is_refused_and_logged_and_the_gateway_goes_on() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("--max-message-mib 20");
    let head = r#""jsonrpc":"2.0","method":"tools/call""#;
    let with = |arguments: &str| {
        format!(r#"{{{head},"params":{{"name":"echo","arguments":{arguments}}},"id":1}}"#)
    };
    let cases = [
        (
            format!(r#"{{{head},"id":1,"params":{{"name":"echo","name":"secret"}}}}"#),
            json!(1),
            "appears twice",
        ),
        (
            format!(r#"{{"method":"ping",{head},"id":1,"params":{{"name":"secret"}}}}"#),
            json!(1),
            "appears twice",
        ),
        (with(r#"{"path":"a","p\u0061th":"b"}"#), json!(1), "appears twice"),
        (
            format!(r#"{{{head},"id":1,"params":{{"name":"echo","Name":"secret"}}}}"#),
            json!(1),
            "could be taken for",
        ),
        (
            r#"{"id":1,"method":"ping","METHOD":"tools/call"}"#.into(),
            json!(1),
            "could be taken for",
        ),
        (
            format!(r#"{{{head},"id":1,"params":{{"name":"echo"}},"paramſ":{{"name":"secret"}}}}"#),
            json!(1),
            "could be taken for",
        ),
        (r#"{"id":1,"result":{},"Method":"tools/call"}"#.into(), Value::Null, "could be taken for"),
        (json!([call(1, "echo", json!({}))]).to_string(), json!(1), "batches"),
        ("[]".into(), Value::Null, "batches"),
        (call(Value::Null, "echo", json!({})).to_string(), Value::Null, "an id is"),
        (request(1, "tools/call", json!(["secret", {}])).to_string(), json!(1), "not an object"),
        (
            request(1, "tools/call", json!({ "name": ["echo"] })).to_string(),
            json!(1),
            "names no tool",
        ),
        (call(1, "resources/read", json!({})).to_string(), json!(1), "name of an MCP method"),
        (with(r#""{\"a\":1}""#), json!(1), "not an object"),
        (with(r#"{"n":123456789012345678901234567890}"#), json!(1), "too large to keep exactly"),
        (
            with(&format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000))),
            json!(1),
            "64 levels",
        ),
        (with(&format!(r#"{{"a":[{}0]}}"#, "0,".repeat(250_000))), json!(1), "250000 values"),
        (with(&format!(r#"{{"a":"{}"}}"#, "x".repeat(17 << 20))), json!(1), "larger than 16 MiB"),
        (with(&format!(r#"{{"a":"{}"}}"#, "x".repeat(21 << 20))), json!(1), "larger than 20 MiB"),
        (
            format!("{} {}", request(1, "ping", json!({})), call(2, "secret", json!({}))),
            json!(1),
            "trailing",
        ),
        ("not JSON".into(), Value::Null, "expected"),
    ];
    for (line, id, problem) in &cases {
        let answer = gateway.ask(line);
        assert_eq!(answer["id"], *id, "{answer}");
        has(&answer, "MALFORMED_CALL");
        has(&answer, problem);
    }
    // A call without an id can get no answer.
    gateway.send(format!(r#"{{{head},"params":{{"name":"echo"}}}}"#));
    let last = call(2, "echo", json!({}));
    assert_eq!(gateway.ask(&last)["id"], 2);
    gateway.close();
    assert_eq!(world.seen(), [last]);
    assert_eq!(
        world.audited()["decisions"],
        json!({ "allow": 1, "ask": 0, "deny": cases.len() + 1 })
    );
}

#[test]
fn a_carriage_return_cannot_smuggle_a_second_message() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let hidden = call(2, "secret", json!({}));
    gateway.ask(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":\r{hidden}\r}}\r"
    ));
    gateway.close();
    assert_eq!(world.seen(), [request(1, "ping", hidden)]);
}

#[test]
fn an_id_that_is_still_open_cannot_be_used_again() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    gateway.ask(call(1, "hold", json!({})));
    refused(&gateway.ask(call(1.0, "echo", json!({}))), "still open");
    has(&gateway.ask(request(1, "ping", json!({})))["error"], "still open");
    gateway.close();
    assert_eq!(world.seen().len(), 1);
}

#[test]
fn resources_prompts_and_unknown_methods_are_gated() {
    let world = World::with(
        r#"[[reads]]
        tool = "s:resources/read"
        args.uri = { under = "/srv" }
        [[reads]]
        tool = "s:prompts/get"
        args.name = { equals = "greet" }
        args."arguments.who" = { max_length = 3 }
        [[reads]]
        tool = ["s:later/known", "s:echo"]"#,
    );
    let mut gateway = world.gateway("");
    let meta = json!({ "progressToken": 1 });
    for (method, params, allowed) in [
        ("resources/read", json!({ "uri": "file:///srv/a", "_meta": meta }), true),
        ("resources/read", json!({ "uri": "file:///srv/%2e%2e/etc/passwd" }), false),
        ("resources/read", json!({ "uri": "file:///srv/a", "URI": "file:///etc/passwd" }), false),
        ("prompts/get", json!({ "name": "greet", "arguments": { "who": "Ana" } }), true),
        ("prompts/get", json!({ "name": "greet", "arguments": { "who": "everyone" } }), false),
        ("later/known", json!({}), true),
        ("later/unknown", json!({}), false),
        ("Tools/Call", json!({ "name": "echo" }), false),
        ("echo", json!({}), false),
    ] {
        let answer = gateway.ask(request(1, method, params.clone()));
        if allowed {
            assert_eq!(answer["result"]["got"], params);
        } else {
            assert_eq!(
                answer["error"]["data"]["reason"], "ACTION_NOT_IN_SCOPE",
                "{method} {params}"
            );
        }
    }
    gateway.close();
    assert_eq!(world.seen().len(), 3);
}

#[test]
fn the_model_gets_the_code_and_a_next_step_but_not_the_rule() {
    let world = World::with(
        "[[writes]]\ntool = 's:echo'\nargs.n = { max = 4711 }\n[[writes]]\ntool = 's:hold'\nask = true",
    );
    let mut gateway = world.gateway("--wait 0");
    let mut modern = call(1, "echo", json!({ "n": 5000 }));
    modern["params"]["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28" });
    let answer = gateway.ask(modern);
    refused(&answer, "ACTION_NOT_IN_SCOPE");
    assert_eq!(answer["result"]["resultType"], "complete");
    assert!(!answer.to_string().contains("4711"));
    refused(&gateway.ask(call(2, "hold", json!({}))), "APPROVAL_REQUIRED");
    has(gateway.close().1, "refused s:echo with ACTION_NOT_IN_SCOPE; see `remit why 2`");
    assert_eq!(world.seen().len(), 0);
}

#[test]
fn a_decision_is_in_the_log_before_the_server_hears_of_the_call() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let lock = world.lock_store();
    gateway.send(call(1, "hold", json!({})));
    gateway.ask(request(2, "ping", json!({})));
    assert_eq!(world.seen().len(), 1);
    drop(lock);
    gateway.next();
    gateway.child.kill().unwrap();
    gateway.close();
    let report = world.audited();
    assert_eq!((&report["decisions"]["allow"], &report["unknownOutcomes"]), (&json!(1), &json!(1)));
}

#[test]
fn presented_instructions_come_from_a_file() {
    let world = World::with(&format!("instructions = 'Pay 1,50'\n{RULES}"));
    world.write("right", "Pay 1,50");
    world.write("wrong", "Pay 150");
    assert!(
        world.gateway("--instructions-file right").ask(call(1, "echo", json!({})))["result"]["got"]
            .is_object()
    );
    for options in ["", "--instructions-file wrong"] {
        let mut gateway = world.gateway(options);
        refused(&gateway.ask(call(1, "echo", json!({}))), "OPERATOR_INSTRUCTIONS_MISMATCH");
        has(gateway.close().1, "exactly the signed text");
    }
}

#[test]
fn a_call_that_does_not_fit_its_schema_gets_a_protocol_error() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    for params in [json!({}), json!([]), json!({ "name": "echo", "arguments": 1 })] {
        let error = &gateway.ask(request(1, "tools/call", params))["error"];
        assert_eq!(
            (&error["code"], &error["data"]["reason"]),
            (&json!(-32602), &json!("MALFORMED_CALL"))
        );
    }
}

#[test]
fn a_modern_refusal_says_who_gave_it() {
    let world = World::with(RULES);
    let answer = world.gateway("").ask(crate::remote::modern(call(1, "secret", json!({}))));
    refused(&answer, "ACTION_NOT_IN_SCOPE");
    assert_eq!(answer["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "remit");
}
