//! The gateway is transparent to what it allows.

use serde_json::{Value, json};

use crate::has;
use crate::scripted::{RULES, call, cancel, refused, request};
use crate::world::World;

#[test]
fn unknown_fields_and_ids_of_each_type_arrive_unchanged() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let capabilities =
        json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } } });
    let mut sent = Vec::new();
    for id in [json!(1), json!("1"), json!(0), json!(-7), json!(""), json!(u64::MAX)] {
        let mut message = call(
            id.clone(),
            "echo",
            json!({ "z": [1.5, null], "a": "é\u{2028}", "order": 9_007_199_254_740_993_u64 }),
        );
        message["x-later"] = json!({ "a": 1 });
        message["params"]["_meta"] = capabilities.clone();
        let answer = gateway.ask(&message);
        assert_eq!((&answer["id"], &answer["result"]["got"]), (&id, &message["params"]));
        sent.push(message);
    }
    for params in [json!({ "name": "echo" }), json!({ "name": "echo", "arguments": null })] {
        sent.push(request(2, "tools/call", params));
        gateway.ask(sent.last().unwrap());
    }
    let odd = r#"{"result": {"n": 1.10, "huge": 123456789012345678901234567890}, "id": $ID, "jsonrpc": "2.0", "x": 1}"#;
    sent.push(call(3, "say", json!({ "lines": [odd] })));
    gateway.send(sent.last().unwrap());
    assert_eq!(gateway.line(), odd.replace("$ID", "3"));
    gateway.close();
    assert_eq!(json!(world.seen()).to_string(), json!(sent).to_string());
}

#[test]
fn each_page_of_tools_is_filtered_and_keeps_its_cursor() {
    let world = World::with(&format!(
        "{RULES}\n[[reads]]\ntool = 's:hidden'\n[[boundaries]]\ntool = '*:hid*'"
    ));
    let mut gateway = world.gateway("");
    let mut page = |params| gateway.ask(request(1, "tools/list", params))["result"].take();
    assert_eq!(page(json!({})), json!({ "tools": [], "nextCursor": "" }));
    assert_eq!(
        page(json!({ "cursor": "" })),
        json!({ "tools": [{ "name": "echo", "x-new": 1.5 }], "nextCursor": "last" })
    );
    assert_eq!(
        page(json!({ "cursor": "last" })),
        json!({ "tools": [{ "name": "hold" }], "ttlMs": 5000, "cacheScope": "private" })
    );
    refused(&gateway.ask(call(2, "secret", json!({}))), "ACTION_NOT_IN_SCOPE");
    refused(&gateway.ask(call(3, "hidden", json!({}))), "ACTION_EXPLICITLY_DENIED");
}

#[test]
fn a_new_grant_of_the_name_reaches_a_running_gateway() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    gateway.ask(request(0, "initialize", json!({})));
    assert_eq!(gateway.ask(request(1, "tools/list", json!({})))["result"]["tools"], json!([]));
    world.grant("work", "[[reads]]\ntool = 's:secret'");
    assert_eq!(gateway.next()["method"], "notifications/tools/list_changed");
    assert_eq!(
        gateway.ask(request(2, "tools/list", json!({})))["result"]["tools"][0]["name"],
        "secret"
    );
    assert_eq!(gateway.ask(call(3, "secret", json!({})))["result"]["got"]["name"], "secret");
    refused(&gateway.ask(call(4, "echo", json!({}))), "ACTION_NOT_IN_SCOPE");
}

#[test]
fn concurrent_calls_stream_progress_and_are_matched_by_id() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let ids: Vec<Value> = (0..50).flat_map(|n| [json!(n), json!(n.to_string())]).collect();
    ids.iter().for_each(|id| gateway.send(call(id.clone(), "hold", json!({}))));
    for id in &ids {
        assert_eq!(gateway.next()["params"]["progressToken"], *id);
    }
    gateway.send(call("go", "release", json!({ "result": { "isError": true } })));
    for id in ids.iter().rev() {
        assert_eq!(gateway.next()["id"], *id);
    }
    gateway.next();
    gateway.close();
    assert_eq!(world.outcomes(), [vec!["succeeded"; 100], vec!["failed"]].concat());
    assert_eq!(world.audited()["unknownOutcomes"], 0);
}

#[test]
fn two_clients_may_use_the_same_id() {
    let world = World::with(RULES);
    let (mut first, mut second) = (world.gateway(""), world.gateway(""));
    first.ask(call(1, "hold", json!({})));
    assert_eq!(second.ask(call(1, "echo", json!({})))["result"]["got"]["name"], "echo");
    assert_eq!(first.ask(call(2, "release", json!({})))["result"]["released"], true);
}

#[test]
fn the_servers_own_request_may_share_an_id_with_the_call() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    assert_eq!(
        gateway.ask(call(5, "ask", json!({}))),
        json!({ "jsonrpc": "2.0", "id": 5, "method": "roots/list" })
    );
    let roots = json!({ "jsonrpc": "2.0", "id": 5, "result": { "roots": [] } });
    assert_eq!(gateway.ask(&roots)["result"]["heard"], roots);

    gateway.ask(call(6, "ask", json!({})));
    let heard = gateway.ask(r#"{"jsonrpc":"2.0","id":6,"result":{"a":1,"a":2}}"#);
    has(&heard["result"]["heard"]["error"], "appears twice");
    gateway.close();
    assert_eq!(world.outcomes(), ["succeeded", "succeeded"]);
}

#[test]
fn a_cancellation_reaches_the_server_even_while_the_gate_is_held_up() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    gateway.ask(call("running", "hold", json!({})));
    let lock = world.lock_store();
    gateway.send(call("at the gate", "echo", json!({})));
    gateway.send(call("queued", "echo", json!({})));
    ["running", "at the gate", "queued"].into_iter().for_each(|id| gateway.send(cancel(id)));
    assert_eq!(gateway.ask(request(9, "ping", json!({})))["id"], 9);
    drop(lock);
    let (_, _, unread) = gateway.close();

    assert_eq!(unread, [""; 0]);
    assert_eq!(world.seen()[1..], [cancel("running"), request(9, "ping", json!({}))]);
    // The second call may or may not have been decided before its cancellation came.
    assert!(matches!(world.outcomes().join(" ").as_str(), "unknown" | "unknown not_sent"));
}

#[test]
fn an_answer_that_crosses_its_cancellation_is_dropped() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    gateway.ask(call("late", "hold", json!({})));
    gateway.send(cancel("late"));
    has(&gateway.ask(request("late", "ping", json!({})))["error"], "may still be answered");
    assert_eq!(gateway.ask(call(2, "release", json!({})))["id"], 2);
    assert_eq!(gateway.close().2, [""; 0]);
}

#[test]
fn no_result_is_left_for_a_shared_cache() {
    let world = World::with(RULES);
    let result = |scope| json!({ "content": [], "ttlMs": 9000, "cacheScope": scope });
    let (mut gateway, public) = (world.gateway(""), json!({ "result": result("public") }));
    for asked in [call(1, "echo", public.clone()), request(2, "resources/list", public)] {
        assert_eq!(gateway.ask(asked)["result"], result("private"));
    }
    let tasks = json!({ "result": { "tasks": [{ "taskId": "x" }], "cacheScope": "public" } });
    let listed = gateway.ask(request(3, "tasks/list", tasks));
    assert_eq!(listed["result"], json!({ "tasks": [], "cacheScope": "private" }));
}

#[test]
fn an_error_about_no_known_request_has_no_id() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    for answer in ["{", "[]", "42"].map(|line| gateway.ask(line)) {
        assert!(answer["error"].is_object() && answer.get("id").is_none(), "{answer}");
    }
}

#[test]
fn a_notification_that_cannot_be_read_gets_no_answer() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    gateway.send(r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"a":1,"a":2}}"#);
    assert_eq!(gateway.ask(call(1, "echo", json!({})))["id"], 1);
    assert_eq!((gateway.close().2.len(), world.seen().len()), (0, 1));
}

#[test]
fn a_result_of_many_megabytes_passes_and_one_past_the_limit_gets_an_error() {
    let world = World::with(RULES);
    let answer = world.gateway("").ask(call(1, "big", json!({ "bytes": 30 << 20 })));
    assert_eq!(answer["result"]["content"][0]["text"].as_str().unwrap().len(), 30 << 20);

    let mut gateway = world.gateway("--max-message-mib 1");
    let answer = gateway.ask(call("late id", "big", json!({ "bytes": 2 << 20 })));
    assert_eq!(answer["id"], "late id");
    has(&answer["error"], "--max-message-mib");
    assert_eq!(gateway.ask(call(2, "echo", json!({})))["id"], 2);
}

#[test]
fn what_a_server_prints_on_stdout_goes_to_stderr_defused() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let lines = json!([
        "DocumentationScraperService initialized",
        r#"{"level":"info","id":$ID,"result":"a JSON log"}"#,
        "\u{1b}[2J \u{ff}",
        "",
        "[1]",
        r#"{"jsonrpc":"2.0","id":$ID,"result":{}}"#,
    ]);
    assert_eq!(
        gateway.ask(call(1, "say", json!({ "lines": lines }))),
        json!({ "jsonrpc": "2.0", "id": 1, "result": {} })
    );
    let broken = gateway.ask(call(
        2,
        "say",
        json!({ "lines": [r#"{"jsonrpc":"2.0","id":$ID,"result":{"n":NaN}}"#] }),
    ));
    has(&broken["error"], "not valid JSON");
    let (_, errors, _) = gateway.close();
    ["server: DocumentationScraperService initialized", "a JSON log", r"\u001b[2J"]
        .into_iter()
        .for_each(|part| has(&errors, part));
    assert!(!errors.contains('\u{1b}'));
}

#[test]
fn text_that_looks_like_a_secret_is_not_blocked() {
    let world = World::with(RULES);
    let arguments =
        json!({ "issue": "rotate sk-0123456789abcdef0123456789abcdef, password=hunter2" });
    assert_eq!(
        world.gateway("").ask(call(1, "echo", arguments.clone()))["result"]["got"]["arguments"],
        arguments
    );
}

#[test]
fn a_tasks_outcome_is_that_of_the_task_in_both_eras() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let started = [
        json!({ "task": { "taskId": "a", "status": "working" } }),
        json!({ "resultType": "task", "taskId": "b", "status": "working" }),
        json!({ "resultType": "task", "taskId": "c", "status": "working" }),
        json!({ "resultType": "task", "taskId": "never ends", "status": "working" }),
    ];
    for result in started {
        assert_eq!(gateway.ask(call(1, "echo", json!({ "result": result })))["result"], result);
    }
    gateway.ask(request(2, "tasks/result", json!({ "taskId": "a", "result": { "content": [] } })));
    for (task, is_error) in [("b", true), ("c", false)] {
        let news =
            json!({ "taskId": task, "status": "completed", "result": { "isError": is_error } });
        gateway.ask(request(3, "tasks/get", json!({ "taskId": task, "result": news })));
    }
    world.run("revoke work --yes").exits(0);
    assert_eq!(
        gateway.ask(request(4, "tasks/get", json!({ "taskId": "c" })))["error"]["data"]["reason"],
        "RECEIPT_REVOKED"
    );
    assert!(
        gateway.ask(request(5, "tasks/cancel", json!({ "taskId": "never ends" })))["result"]
            .is_object()
    );
    let listen = |to: Value| request(6, "subscriptions/listen", json!({ "notifications": to }));
    has(gateway.ask(listen(json!({ "resourceSubscriptions": ["file:///a"] }))), "RECEIPT_REVOKED");
    has(gateway.ask(listen(json!({ "taskIds": ["c"] }))), "RECEIPT_REVOKED");
    assert!(gateway.ask(listen(json!({ "toolsListChanged": true })))["result"].is_object());
    gateway.close();
    assert_eq!(world.outcomes(), ["succeeded", "failed", "succeeded", "unknown"]);
}

#[test]
fn a_call_that_stops_for_input_pays_once_and_its_repeat_cannot_be_reused() {
    let world = World::with("[[writes]]\ntool = 's:*'\nmax_calls = 1");
    let mut gateway = world.gateway("");
    let stop = r#"{"jsonrpc":"2.0","id":$ID,"result":{"resultType":"input_required","requestState":"s1"}}"#;
    let first = call(1, "say", json!({ "lines": [stop] }));
    let repeat = |mut call: Value, state: &str| {
        call["params"]["requestState"] = state.into();
        call
    };
    assert_eq!(gateway.ask(&first)["result"]["requestState"], "s1");
    refused(&gateway.ask(&first), "BUDGET_EXHAUSTED");
    refused(&gateway.ask(repeat(first.clone(), "guessed")), "BUDGET_EXHAUSTED");
    refused(&gateway.ask(repeat(call(1, "echo", json!({})), "s1")), "BUDGET_EXHAUSTED");
    assert_eq!(gateway.ask(repeat(first.clone(), "s1"))["result"]["resultType"], "input_required");
    world.run("revoke work --yes").exits(0);
    refused(&gateway.ask(repeat(first, "s1")), "RECEIPT_REVOKED");
    gateway.close();
    assert_eq!(world.audited()["decisions"], json!({ "allow": 2, "ask": 0, "deny": 4 }));
}
