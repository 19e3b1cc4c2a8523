//! What ends a stream, a session and a server's process.

use std::time::Duration;

use serde_json::json;

use super::callers::world;
use super::talk::{Events, Talk, hold, scripted};
use crate::has;
use crate::remote::{hello, modern};
use crate::scripted::{RULES, call, request};
use crate::served::Reply;
use crate::wire::{Wire, eventually};
use crate::world::{REMIT, World};

#[test]
fn a_revoked_token_loses_its_streams_and_its_servers() {
    let world = world();
    let served = world.serve("");
    let [own, other] =
        ["own", "other"].map(|name| world.token(&format!("{name} --role client -r work")));
    let [talk, bystander] =
        [&own, &other].map(|token| Talk::new(&served, token, "/mcp/s").greeted());
    let sessionless = Talk::new(&served, &own, "/mcp/s");
    let mut calls = [talk.stream(&hold(2)), sessionless.stream(&modern(hold(2)))];
    calls.iter_mut().for_each(|call| has(call.next().unwrap(), "progress"));
    let listener = talk.listen();
    assert_eq!(world.running(), 3);

    world.run("token revoke own").exits(0);
    talk.echo().is(401);
    calls.into_iter().chain([listener]).flatten().for_each(|last| has(last, "without answering"));
    eventually("its servers end", || world.running() == 1);
    eventually("its calls are logged", || world.outcomes() == ["unknown"; 2]);
    has(bystander.echo().is(200).text, "got");
}

#[test]
fn a_call_that_waits_for_approval_does_not_outlast_its_token() {
    let world = World::with(&format!("[[writes]]\ntool = 's:echo'\nask = true\n{}", scripted("s")));
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let waiting =
        Talk::new(&served, &token, "/mcp/s").greeted().stream(&call(1, "echo", json!({})));
    eventually("the call asks", || !world.pending().is_empty());
    let request = world.pending().remove(0);
    world.run("token revoke own").exits(0);
    world.sign(&format!("approve {request}"));
    drop(waiting);
    eventually("the server ends", || world.running() == 0);
    assert_eq!(world.calls_seen(), 0);
}

#[test]
fn sigterm_ends_every_server_and_logs_every_outcome() {
    let world = world();
    let (mut served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = Talk::new(&served, &token, "/mcp/s").greeted();
    let (mut held, listener) = (talk.stream(&hold(2)), talk.listen());
    has(held.next().unwrap(), "progress");
    Talk::new(&served, &token, "/mcp/s").echo().is(200);
    assert_eq!(world.running(), 2);
    assert_eq!((served.stop(), world.running()), (Some(0), 0));
    has(held.next().unwrap(), "may or may not have had its effect");
    assert_eq!(listener.count(), 0);
    assert_eq!(world.outcomes(), ["unknown", "succeeded"]);
}

#[test]
fn a_session_ends_when_it_is_deleted_or_its_server_dies() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = || Talk::new(&served, &token, "/mcp/s");
    let (deleted, doomed) = (talk().greeted(), talk().greeted());
    Reply::to(deleted.request("DELETE", "")).is(204);
    deleted.echo().is(404);
    has(doomed.post(&call(1, "die", json!({}))).text, "may or may not");
    eventually("both are gone", || world.running() == 0 && doomed.echo().status == 404);
    // Without a session, the next request gets a new server.
    has(talk().post(&modern(call(1, "die", json!({})))).text, "may or may not");
    eventually("another starts", || talk().echo().text.contains("got"));
}

#[test]
fn hanging_up_cancels_a_modern_call_and_a_legacy_one_can_be_resumed() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = Talk::new(&served, &token, "/mcp/s").greeted();
    let (last, _) = talk.stream(&hold(7)).event().unwrap();
    talk.post(&call(8, "release", json!({}))).is(200);
    let answer = Events::of(talk.request("GET", "").header("last-event-id", last)).next().unwrap();
    assert_eq!((&answer["id"], &answer["result"]["released"]), (&json!(7), &json!(true)));
    let is_cancelled =
        || world.seen().iter().any(|seen| seen["method"] == "notifications/cancelled");
    assert!(!is_cancelled());

    Talk::new(&served, &token, "/mcp/s").stream(&modern(hold(2))).next().unwrap();
    eventually("the server is told", is_cancelled);
}

#[test]
fn modern_clients_that_share_a_server_and_an_id_each_get_their_own_answer() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    std::thread::scope(|scope| {
        for number in 0..16 {
            let talk = Talk::new(&served, &token, "/mcp/s");
            scope.spawn(move || {
                let answer = talk.post(&modern(call(1, "echo", json!({ "n": number })))).json();
                assert_eq!(answer["id"], 1);
                assert_eq!(answer["result"]["got"]["arguments"]["n"], number);
            });
        }
    });
    assert_eq!(world.started().len(), 1);
}

#[test]
fn a_caller_that_leaves_sessions_open_loses_its_oldest() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talks = Vec::from_iter((0..34).map(|_| Talk::new(&served, &token, "/mcp/s").greeted()));
    assert_eq!(world.running(), 32);
    assert_eq!([0, 1, 2, 33].map(|number| talks[number].echo().status), [404, 404, 200, 200]);
}

#[test]
fn a_new_grant_keeps_the_session_and_a_new_declaration_replaces_the_server() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = Talk::new(&served, &token, "/mcp/s").greeted();
    let mut listener = talk.listen();
    talk.post(&request(1, "tools/list", json!({}))).is(200);
    world.grant("work", &format!("[[reads]]\ntool = 's:hold'\n{}", scripted("s")));
    has(listener.next().unwrap(), "tools/list_changed");
    has(talk.echo().is(200).text, "ACTION_NOT_IN_SCOPE");

    world.grant("work", &format!("{RULES}{}env.MODE = 'new'", scripted("s")));
    assert_eq!(listener.count(), 0);
    talk.echo().is(404);
    let again = Talk::new(&served, &token, "/mcp/s").greeted();
    has(again.post(&request(1, "ping", json!({ "env": "MODE" }))).text, r#""env": "new""#);
    has(again.echo().text, "got");
}

#[test]
fn a_server_started_without_its_credentials_is_replaced_after_a_new_grant() {
    let rules = format!(
        "{RULES}[[reads]]\ntool = 's:leak'\n[credentials.key]\naudience = 's'\nfile = 'key'\n{}env.TOKEN = {{ credential = 'key' }}",
        scripted("s")
    );
    let world = World::initialised();
    world.write("key", "upstream-key-41d7c9");
    world.grant("work", &rules);
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    world.sign("revoke work");
    let talk = Talk::new(&served, &token, "/mcp/s");
    has(talk.echo().text, "RECEIPT_REVOKED");
    world.grant("work", &rules);
    eventually("a call works", || talk.echo().text.contains("got"));
    let leaked = talk.post(&modern(call(1, "leak", json!({ "as": "result" })))).is(200).text;
    eventually("its output is logged", || served.log().matches("token: ").count() == 2);
    assert!(!(leaked + &served.log()).contains("upstream-key"));
}

#[test]
fn a_low_soft_limit_on_open_files_does_not_limit_sessions() {
    let world = world();
    let token = world.token("own --role client -r work");
    let mut shell = world.command("sh");
    let script =
        "ulimit -Sn 40; \"$0\" serve --json --listen 0 2>log & read -r _; kill $!; wait $!";
    let mut served = Wire::to(shell.args(["-c", script, REMIT]));
    let url = format!("{}/mcp/s", served.next()["url"].as_str().unwrap());
    let http = remit_web::blocking(&url.parse().unwrap(), Duration::from_secs(90)).build().unwrap();
    for _ in 0..5 {
        let request = http.post(&url).bearer_auth(&token).header("accept", "*/*");
        Reply::to(request.header("content-type", "application/json").body(hello().to_string()))
            .is(200);
    }
    assert_eq!((world.running(), served.close().0), (5, Some(0)));
}

#[test]
fn sigterm_does_not_wait_for_a_credentials_command() {
    let prompt =
        "touch asked; for i in $(seq 600); do [ -e asked ] || break; sleep 0.1; done; touch over";
    let world = World::with(&format!(
        "{RULES}\n{}env.KEY = {{ credential = 'key' }}
        [credentials.key]\naudience = 's'\ncommand = ['sh', '-c', '{prompt}']",
        scripted("s")
    ));
    let (mut served, token) = (world.serve(""), world.token("own --role client -r work"));
    let greeting = Talk::new(&served, &token, "/mcp/s").message(&hello());
    let exists = |name| std::fs::exists(world.path(name)).unwrap();
    let waiting = std::thread::spawn(|| drop(greeting.send()));
    eventually("the command runs", || exists("asked"));
    assert_eq!((served.stop(), exists("over")), (Some(0), false));
    std::fs::remove_file(world.path("asked")).unwrap();
    eventually("the command ends", || exists("over"));
    waiting.join().unwrap();
}

#[test]
fn refusals_do_not_pile_up_for_a_server_that_asks_and_does_not_read() {
    let world = World::initialised();
    // It sends 2,000 requests, answers the discovery, and only then reads on.
    let ping = request("x".repeat(1000), "ping", json!({}));
    let found = json!({ "jsonrpc": "2.0", "id": 1, "result": {} });
    world.write("said", format!("{ping}\n").repeat(2000) + &format!("{found}\n"));
    let command = json!(["sh", "-c", "read -r _; cat said; cat > heard"]);
    world.grant("work", &format!("{RULES}\n[servers.s]\ncommand = {command}"));
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = Talk::new(&served, &token, "/mcp/s");
    talk.post(&modern(request(1, "server/discover", json!({})))).is(200);
    let last = json!({ "jsonrpc": "2.0", "method": "notifications/last", "params": {} });
    talk.post(&modern(last)).is(202);
    let heard = || std::fs::read_to_string(world.path("heard")).unwrap_or_default();
    eventually("all that waited is read", || heard().contains("notifications/last"));
    let refusals = heard().matches("takes no requests").count();
    assert!((1..1000).contains(&refusals), "{refusals}");
}

#[test]
fn a_resumed_stream_says_so_when_its_answer_was_too_large_to_keep() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = Talk::new(&served, &token, "/mcp/s").greeted();
    let note = json!({ "jsonrpc": "2.0", "method": "notifications/message" });
    let answer = json!({ "jsonrpc": "2.0", "id": 7, "result": { "text": "x".repeat(1 << 20) } });
    let lines = [&note, &answer].map(ToString::to_string);
    let mut whole = talk.stream(&call(7, "say", json!({ "lines": lines })));
    let (opening, _) = whole.event().unwrap();
    assert!(whole.next() == Some(answer));
    let resumed: Vec<_> =
        Events::of(talk.request("GET", "").header("last-event-id", opening)).collect();
    assert_eq!((resumed.len(), &resumed[0]["id"]), (1, &json!(7)));
    has(&resumed[0]["error"], "too large to keep");
}

#[test]
fn a_modern_request_never_reaches_a_legacy_server_and_its_client_is_told_to_fall_back() {
    let world = World::with("[[reads]]\ntool = 's:echo'");
    let program = crate::component("node_modules/.bin/mcp-server-everything");
    world.write("servers.toml", format!("[servers.s]\ncommand = {}", json!([program, "stdio"])));
    world.sign("declare servers.toml");
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    has(Talk::new(&served, &token, "/mcp/s").echo().is(400).text, "try `initialize`");
    assert_eq!(world.outcomes(), [""; 0]);
}

#[test]
fn a_subscription_takes_no_log_message_from_a_call() {
    let world = world();
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    let talk = Talk::new(&served, &token, "/mcp/s");
    let logged = |request| {
        let mut request = modern(request);
        request["params"]["_meta"]["io.modelcontextprotocol/logLevel"] = "info".into();
        request
    };
    let listen = json!({ "notifications": {}, "lasts": true });
    let _listening =
        talk.stream(&logged(crate::scripted::request(1, "subscriptions/listen", listen)));
    let lines = [
        r#"{"jsonrpc":"2.0","method":"notifications/message","params":{}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{}}"#,
    ];
    let mut events = talk.stream(&logged(call(2, "say", json!({ "lines": lines }))));
    assert_eq!(events.next().unwrap()["method"], "notifications/message");
}

#[test]
fn a_server_that_ignores_discovery_is_a_legacy_one_too() {
    let world = World::with("[[reads]]\ntool = 's:echo'");
    world.write("servers.toml", "[servers.s]\ncommand = ['sh', '-c', 'cat >seen.jsonl']");
    world.sign("declare servers.toml");
    let (served, token) = (world.serve(""), world.token("own --role client -r work"));
    has(Talk::new(&served, &token, "/mcp/s").echo().is(400).text, "try `initialize`");
    assert_eq!(world.calls_seen(), 0);
}
