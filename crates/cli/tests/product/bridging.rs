//! A legacy client in front of a server that speaks only the modern era.

use serde_json::{Value, json};

use crate::http_upstream::client;
use crate::real_clients::{Sdk, refused, step, works};
use crate::remote::{Peer, hello, text};
use crate::scripted::{self, call, cancel, request};
use crate::wire::{Wire, eventually};
use crate::world::World;
use crate::{component, has};

fn fronting(rules: &str) -> (World, Peer) {
    let world = World::with(rules);
    let server = Peer::server(&world, "modern");
    world.write("servers.toml", format!("[servers.s]\nurl = '{}'", server.url));
    world.sign("declare servers.toml");
    (world, server)
}

/// A gateway whose call of `interview` has come to its two questions, which are given too.
fn questioned(world: &World) -> (Wire, [Value; 2]) {
    let (mut gateway, mut hello) = (world.ungreeted("s"), hello());
    hello["params"]["capabilities"] = json!({ "elicitation": {}, "sampling": {} });
    gateway.ask(hello);
    let ping = gateway.ask(call(7, "interview", json!({})));
    let questions = [gateway.ask(answer(&ping, json!({}))), gateway.next()];
    assert_eq!(
        questions.each_ref().map(|question| &question["method"]),
        ["elicitation/create", "sampling/createMessage"]
    );
    (gateway, questions)
}

fn answer(question: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": question["id"], "result": result })
}

#[test]
fn a_call_that_stops_for_input_is_one_call_to_the_client_and_is_paid_once() {
    let (world, _server) = fronting("[[writes]]\ntool = 's:interview'\nmax_calls = 1");
    let mut client = client(&world, Sdk::TypeScript, "legacy", &[]);
    assert_eq!(
        works(&mut client, "interview", json!({})),
        "typed by the user, sampled by the client"
    );
    refused(&mut client, "interview", json!({}), "BUDGET_EXHAUSTED");
    assert_eq!(client.ask(json!({ "step": "errors" })), json!([]));
    client.close();
    assert_eq!(world.outcomes(), ["input_required", "input_required", "succeeded"]);
    world.audited();
}

#[test]
fn each_round_is_decided_so_a_revocation_stops_a_call_that_waits_for_input() {
    let (world, mut server) = fronting("[[writes]]\ntool = 's:interview'");
    let (mut gateway, [who, what]) = questioned(&world);
    world.sign("revoke work");
    gateway.send(answer(&who, json!({ "action": "decline" })));
    let ended = gateway.ask(answer(&what, json!({})));
    scripted::refused(&ended, "RECEIPT_REVOKED");
    assert_eq!((&ended["id"], server.seen("tools/call").len()), (&json!(7), 2));
}

#[test]
fn a_call_is_not_repeated_once_it_is_cancelled_or_a_question_fails() {
    let (world, mut server) = fronting("[[writes]]\ntool = 's:interview'");
    let (mut gateway, questions) = questioned(&world);
    has(gateway.ask(call(7, "interview", json!({}))), "this id is still open");
    let withdrawn = [gateway.ask(cancel(7)), gateway.next()];
    for question in &questions {
        assert!(withdrawn.contains(&cancel(question["id"].clone())), "{withdrawn:?}");
        gateway.send(answer(question, json!({})));
    }
    assert_eq!(gateway.close().2, [""; 0]);

    let (mut gateway, [who, what]) = questioned(&world);
    let failure =
        json!({ "jsonrpc": "2.0", "id": who["id"], "error": { "code": -1, "message": "no" } });
    assert_eq!(gateway.ask(failure), cancel(what["id"].clone()));
    has(gateway.next(), "could not give the input");
    gateway.close();
    assert_eq!(server.seen("tools/call").len(), 4);
}

#[test]
fn a_server_cannot_keep_a_call_going_round() {
    let (world, mut server) = fronting("[[reads]]\ntool = 's:endless'");
    let mut client = client(&world, Sdk::Python, "legacy", &[]);
    has(client.ask(step("call", "endless", json!({}))), "asks for input too often");
    assert_eq!(server.seen("tools/call").len(), 33);
}

#[test]
fn the_client_gets_a_greeting_pings_and_news_as_its_era_has_them() {
    let (world, mut server) = fronting("[[reads]]\ntool = 's:read'");
    let (mut gateway, mut older) = (world.ungreeted("s"), hello());
    older["params"]["protocolVersion"] = "2025-06-18".into();
    let welcome = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": { "tools": { "listChanged": true } },
        "serverInfo": { "name": "upstream", "version": "1.0.0" },
        "instructions": "Read before you write.",
    });
    assert_eq!(gateway.ask(&older), answer(&older, welcome));
    assert_eq!(gateway.ask(request(1, "ping", json!({})))["result"], json!({}));
    let mut set = |level| gateway.ask(request(1, "logging/setLevel", json!({ "level": level })));
    assert_eq!(
        (&set("warn")["error"]["code"], &set("warning")["result"]),
        (&json!(-32602), &json!({}))
    );
    eventually("it listens", || {
        server.seen("subscriptions/listen").iter().any(|note| note["status"] == 200)
    });
    server.tell("change");
    assert_eq!(gateway.next()["method"], "notifications/tools/list_changed");

    gateway.ask(request(2, "tools/list", json!({})));
    world.grant("work", "[[reads]]\ntool = 's:*'");
    assert_eq!(gateway.next()["method"], "notifications/tools/list_changed");
    assert_eq!(text(&gateway.ask(call(3, "hidden", json!({})))), "found");
    has(
        &gateway.ask(r#"{"id":4,"method":"tools/call","params":{"name":"read","Name":"write"}}"#)["error"],
        "MALFORMED_CALL",
    );
    world.sign("revoke --tool-version s:*@1.0.0");
    scripted::refused(&gateway.ask(call(5, "read", json!({}))), "TOOL_VERSION_REVOKED");
    let (status, _, unread) = gateway.close();
    assert_eq!((status, unread.len()), (Some(0), 0), "{unread:?}");
}

#[test]
fn a_probe_that_fails_leaves_the_client_the_servers_own_refusal() {
    let (world, mut server) = fronting("[[reads]]\ntool = 's:read'");
    server.step("plant", json!({ "method": "server/discover", "status": 500 }));
    let refusal = world.ungreeted("s").ask(hello());
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!("hello"), &json!(-32022)));
}

#[test]
fn a_program_is_bridged_as_an_address_is() {
    let world = World::with("[[reads]]\ntool = 's:read'");
    let program = ["--", "node", &component("upstream-stdio.js")];
    for sdk in [Sdk::TypeScript, Sdk::Python] {
        assert_eq!(
            works(&mut client(&world, sdk, "legacy", &program), "read", json!({})),
            "read on stdio"
        );
    }
}

#[test]
fn a_subscription_that_the_server_cancels_is_made_again() {
    let (world, mut server) = fronting("[[reads]]\ntool = 's:read'");
    let acknowledged =
        json!({ "jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged" });
    let body = format!("data: {acknowledged}\n\ndata: {}\n\n", cancel("remit-bridge-news"));
    let headers = json!({ "content-type": "text/event-stream" });
    server.step("plant", json!({ "method": "subscriptions/listen", "status": 200, "headers": headers, "body": body }));
    let mut gateway = world.ungreeted("s");
    gateway.ask(hello());
    eventually("it listens again", || {
        assert_eq!(gateway.ask(request(1, "ping", json!({})))["result"], json!({}));
        server.seen("subscriptions/listen").iter().any(|note| note["status"] == 200)
    });
}

#[test]
fn progress_never_goes_back_between_rounds() {
    let (world, _server) = fronting("[[reads]]\ntool = 's:count'");
    let (mut gateway, mut count) = (world.ungreeted("s"), call(1, "count", json!({})));
    gateway.ask(hello());
    count["params"]["_meta"] = json!({ "progressToken": "steps" });
    let (first, ping) = (gateway.ask(count), gateway.next());
    let second = gateway.ask(answer(&ping, json!({})));
    assert_eq!([first, second].map(|news| news["params"]["progress"].clone()), [1, 2]);
    assert_eq!(text(&gateway.next()), "counted");
}
