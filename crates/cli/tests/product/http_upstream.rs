//! The gateway in front of the official SDKs' servers, over Streamable HTTP.

use serde_json::{Value, json};

use crate::real_clients::{Sdk, direct, refused, step, tools, works};
use crate::remote::{Peer, hello, modern, text};
use crate::scripted::{self, call, cancel, request};
use crate::wire::{Wire, eventually};
use crate::world::{REMIT, Ran, World, clock};
use crate::{component, has};

const RULES: &str = "[[reads]]\ntool = ['s:read', 's:route', 's:wait', 's:big', 's:leak']
    [[writes]]\ntool = 's:write'\nargs.count = { max = 5 }";

fn fronting(kind: &str) -> (World, Peer) {
    let world = World::initialised();
    let server = Peer::server(&world, kind);
    world.grant("work", &format!("[servers.s]\nurl = '{}'\n{RULES}", server.url));
    (world, server)
}

pub(crate) fn client(world: &World, sdk: Sdk, era: &str, more: &[&str]) -> Wire {
    direct(world, sdk, era, &[&[REMIT, "mcp", "--receipt", "work", "--name", "s"], more].concat())
}

fn the_main_job(era: &str, kind: &str) {
    let (world, mut server) = fronting(kind);
    for sdk in [Sdk::TypeScript, Sdk::Python] {
        let mut client = client(&world, sdk, era, &[]);
        assert_eq!(tools(&mut client), ["big", "leak", "read", "route", "wait", "write"]);
        assert_eq!(works(&mut client, "write", json!({ "count": 5 })), r#"wrote {"count":5}"#);
        refused(&mut client, "write", json!({ "count": 6 }), "ACTION_NOT_IN_SCOPE");
        refused(&mut client, "hidden", json!({}), "ACTION_NOT_IN_SCOPE");
        assert_eq!(works(&mut client, "route", json!({ "zone": "Zürich" })), "routed to Zürich");
        assert_eq!(works(&mut client, "big", json!({ "bytes": 2 << 20 })).len(), 2 << 20);
        client.close();
    }
    let called: Vec<Value> =
        server.seen("tools/call").iter().map(|note| note["tool"].clone()).collect();
    assert_eq!(called, ["write", "route", "big"].repeat(2));
    assert_eq!(world.outcomes(), ["succeeded"; 6]);
    world.audited();
}

#[test]
fn legacy_clients_reach_a_server_with_sessions() {
    the_main_job("legacy", "legacy");
}

#[test]
fn legacy_clients_reach_a_server_without_sessions() {
    the_main_job("legacy", "stateless");
}

#[test]
fn modern_clients_reach_a_modern_server() {
    the_main_job("modern", "modern");
}

#[test]
fn legacy_clients_reach_a_modern_server() {
    the_main_job("legacy", "modern");
}

#[test]
fn a_client_that_probes_for_the_modern_era_can_fall_back() {
    let (world, _server) = fronting("legacy");
    let mut gateway = world.ungreeted("s");
    let probed = gateway.ask(modern(request(1, "server/discover", json!({}))));
    assert!(probed["error"]["code"].is_i64() && probed["id"] == 1, "{probed}");
    assert_eq!(gateway.ask(hello())["result"]["serverInfo"]["name"], "upstream");
    assert_eq!(text(&gateway.ask(call(2, "read", json!({})))), "read {}");
}

#[test]
fn server_everything_answers_over_http_as_it_does_on_stdio() {
    let world = World::with("[[reads]]\ntool = 's:*'");
    let server = Peer::server(&world, "everything");
    let mut remote = client(&world, Sdk::TypeScript, "legacy", &["--url", &server.url]);
    let program = component("node_modules/.bin/mcp-server-everything");
    let mut local = direct(&world, Sdk::TypeScript, "legacy", &[&program, "stdio"]);
    for step in [
        step("call", "echo", json!({ "message": "é\r\n\u{1f600}" })),
        step("call", "get-tiny-image", json!({})),
        step("call", "trigger-elicitation-request", json!({})),
        step("call", "trigger-sampling-request", json!({ "prompt": "hi" })),
        step("prompt", "args-prompt", json!({ "city": "Lyon" })),
        json!({ "step": "read", "uri": "demo://resource/static/document/architecture.md" }),
        json!({ "step": "tools" }),
    ] {
        let expected = local.ask(&step);
        assert!(expected.get("error").is_none(), "{step}: {expected}");
        assert_eq!(remote.ask(&step), expected);
    }
    let slow = json!({ "duration": 1, "steps": 4 });
    let progress = remote.ask(step("progress", "trigger-long-running-operation", slow));
    assert_eq!(progress["seen"].as_array().unwrap()[..2], [1, 2]);
    let echo = |n: usize| json!({ "name": "echo", "arguments": { "message": n.to_string() } });
    let echoes =
        remote.ask(json!({ "step": "together", "calls": Vec::from_iter((0..20).map(echo)) }));
    (0..20).for_each(|n| assert_eq!(echoes[n]["content"][0]["text"], format!("Echo: {n}")));
    remote.close();
    local.close();
    assert_eq!(world.outcomes(), ["succeeded"; 27]);
}

#[test]
fn the_python_server_asks_the_user_in_either_era() {
    let world = World::with("[[writes]]\ntool = 's:ship'\nmax_calls = 2");
    let server = Peer::start(&world, &component(".venv/bin/python"), "upstream_server.py", &[]);
    for era in ["legacy", "modern"] {
        let mut client = client(&world, Sdk::TypeScript, era, &["--url", &server.url]);
        assert_eq!(
            works(&mut client, "ship", json!({ "boxes": 2 })),
            "2 boxes, signed for: typed by the user"
        );
        client.close();
    }
    assert_eq!(world.outcomes(), ["succeeded", "input_required", "succeeded"]);
}

#[test]
fn call_finds_the_era_and_mirrors_a_marked_argument_without_being_shown_the_list() {
    let world = World::with(RULES);
    for (kind, zone) in [("legacy", Value::Null), ("modern", "eu".into())] {
        let mut server = Peer::server(&world, kind);
        let ran = world.run(&format!("call -r work s:route zone=eu --url {}", server.url));
        assert_eq!(ran.exits(0).out, "routed to eu\n");
        has(
            world.run(&format!("call -r work s:hidden --url {}", server.url)).exits(1).out,
            "ACTION_NOT_IN_SCOPE",
        );
        let [note] = &server.seen("tools/call")[..] else { panic!("not one call") };
        assert_eq!(note["headers"]["mcp-param-zone"], zone);
        assert_eq!(server.tell("sessions"), 0, "a session was left open");
    }
}

#[test]
fn a_cancellation_stops_the_tool_in_either_era() {
    for (era, kind) in [("legacy", "legacy"), ("legacy", "modern"), ("modern", "modern")] {
        let (world, mut server) = fronting(kind);
        let mut waiting = call(1, "wait", json!({}));
        waiting["params"]["_meta"] = json!({ "progressToken": "p" });
        let (mut gateway, waiting) = match era {
            "legacy" => (world.greeted("s"), waiting),
            _ => (world.ungreeted("s"), modern(waiting)),
        };
        assert_eq!(gateway.ask(waiting)["method"], "notifications/progress");
        assert_eq!(server.tell("waiting"), 1);
        gateway.send(cancel(1));
        eventually("the tool stops", || server.tell("waiting") == 0);
        assert_eq!(gateway.close().2, [""; 0]);
        assert_eq!(world.outcomes(), ["unknown"]);
    }
}

#[test]
fn each_failure_is_logged_as_what_it_was_and_no_call_is_sent_twice() {
    let (world, mut server) = fronting("legacy");
    let mut elsewhere = Peer::server(&world, "legacy");
    let mut gateway = world.greeted("s");
    let json = json!({ "content-type": "application/json" });
    let failures = [
        (json!({}), "may or may not", "unknown"),
        (json!({ "status": 502, "body": "<h1>Bad gateway</h1>" }), "status 502", "unknown"),
        (
            json!({ "status": 200, "headers": json, "body": "{\"jsonrpc\":" }),
            "held no answer",
            "unknown",
        ),
        (json!({ "status": 429 }), "The call was refused", "failed"),
        (
            json!({ "status": 429, "headers": { "retry-after": "20" } }),
            "a wait of 20 seconds",
            "failed",
        ),
        (
            json!({ "status": 503, "headers": { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" } }),
            "asks for a wait of",
            "unknown",
        ),
        (json!({ "status": 401 }), "it wants a credential", "failed"),
        (
            json!({ "status": 307, "headers": { "location": elsewhere.url } }),
            "never followed",
            "failed",
        ),
    ];
    for (mut planted, words, _) in failures.clone() {
        planted["method"] = "tools/call".into();
        server.step("plant", planted);
        has(&gateway.ask(call(1, "write", json!({ "count": 1 })))["error"]["message"], words);
    }
    assert_eq!(server.seen("tools/call").len(), failures.len());
    assert_eq!(text(&gateway.ask(call(1, "read", json!({})))), "read {}");
    gateway.close();
    elsewhere.was_never_contacted();
    assert_eq!(
        world.outcomes(),
        [&failures.map(|(.., status)| status)[..], &["succeeded"]].concat()
    );
}

#[test]
fn an_address_that_takes_no_greeting_is_told_from_a_server_that_fails() {
    let (world, mut server) = fronting("legacy");
    server.step("plant", json!({ "method": "initialize", "status": 405 }));
    has(world.run("call -r work s:read").exits(2).err, "HTTP+SSE");
}

#[test]
fn an_approval_is_given_back_if_the_server_cannot_be_reached() {
    let world = World::with("[[writes]]\ntool = 's:write'\nask = true");
    // A socket that is bound and does not listen refuses connections, and keeps its port from others.
    let closed = rustix::net::socket(
        rustix::net::AddressFamily::INET,
        rustix::net::SocketType::STREAM,
        None,
    )
    .unwrap();
    rustix::net::bind(&closed, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let address =
        std::net::SocketAddr::try_from(rustix::net::getsockname(&closed).unwrap()).unwrap();
    let url = format!("http://{address}/mcp");
    has(
        world.run(&format!("call -r work s:write --url {url}")).exits(2).err,
        "the server cannot be reached",
    );

    let to = |url| {
        Wire::to(world.command(REMIT).args(["mcp", "-r", "work", "--name", "s", "--url", url]))
    };
    let mut gateway = to(&url);
    gateway.send(call(1, "write", json!({})));
    eventually("it asks", || world.pending().len() == 1);
    world.sign(&format!("approve {}", world.pending()[0]));
    has(&gateway.next()["error"]["message"], "The call was not sent");
    gateway.close();
    let server = Peer::server(&world, "stateless");
    let mut gateway = to(&server.url);
    assert_eq!(text(&gateway.ask(call(1, "write", json!({})))), "wrote {}");
    gateway.close();
    assert_eq!(world.outcomes(), ["not_sent", "succeeded"]);
}

#[test]
fn a_lost_session_is_renewed_unless_the_server_came_back_as_another_version() {
    let (world, mut server) = fronting("legacy");
    let mut gateway = world.greeted("s");
    let mut read = || gateway.ask(call(1, "read", json!({})));
    assert_eq!(text(&read()), "read {}");
    server.step("restart", json!({ "version": "1.0.0" }));
    has(read(), "the server has ended the session");
    assert_eq!(text(&read()), "read {}");
    server.step("restart", json!({ "version": "2.0.0" }));
    read();
    has(read(), "came back as another version");
    eventually("the gateway ends", || gateway.child.try_wait().unwrap().is_some());
    assert_eq!(world.outcomes(), ["succeeded", "failed", "succeeded", "failed", "not_sent"]);
}

#[test]
fn a_renewed_session_takes_no_answer_to_the_old_one() {
    let world = World::initialised();
    let mut server = Peer::server(&world, "everything");
    world.grant("work", &format!("[servers.s]\nurl = '{}'\n[[reads]]\ntool = 's:*'", server.url));
    let (mut gateway, mut hello) = (world.ungreeted("s"), hello());
    hello["params"]["capabilities"] = json!({ "elicitation": {} });
    gateway.ask(hello);
    gateway.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    let ask = |gateway: &mut Wire, message: Value| {
        gateway.send(message);
        std::iter::repeat_with(|| gateway.next()).find(|heard| !heard["id"].is_null()).unwrap()
    };
    let elicit = |id| call(id, "trigger-elicitation-request", json!({}));
    let old = ask(&mut gateway, elicit("old"));
    server.step("restart", json!({ "version": "any" }));
    has(ask(&mut gateway, request(2, "ping", json!({}))), "ended the session");
    let new = ask(&mut gateway, elicit("new"));
    assert_eq!([&old["method"], &new["method"]], ["elicitation/create"; 2]);

    let answer = |to: &Value, action| json!({ "jsonrpc": "2.0", "id": to["id"], "result": { "action": action } });
    gateway.send(answer(&old, "cancel"));
    let ended = ask(&mut gateway, answer(&new, "decline"));
    assert_eq!(ended["id"], "new");
    has(text(&ended), "declined");
}

#[test]
fn a_renewed_session_has_the_old_ones_log_level_and_until_revocation_its_subscriptions() {
    let world = World::with("[[reads]]\ntool = 's:*'");
    let mut server = Peer::server(&world, "everything");
    let mut gateway = Wire::to(world.command(REMIT).args([
        "mcp",
        "-r",
        "work",
        "--name",
        "s",
        "--url",
        &server.url,
    ]));
    gateway.ask(hello());
    gateway.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    let mut ask = |method, params| {
        gateway.send(request(1, method, params));
        std::iter::repeat_with(|| gateway.next()).find(|heard| heard["id"] == 1).unwrap()
    };
    ask("logging/setLevel", json!({ "level": "error" }));
    assert!(ask("logging/setLevel", json!({ "level": "loud" }))["error"].is_object());
    let (on, off) = ("resources/subscribe", "resources/unsubscribe");
    for (method, uri) in [(on, "a:kept"), (on, "a:left"), (off, "a:left")] {
        assert_eq!(ask(method, json!({ "uri": uri }))["result"], json!({}));
    }
    server.step("restart", json!({ "version": "any" }));
    eventually("the session is renewed", || ask("ping", json!({}))["result"].is_object());
    world.sign("revoke work");
    server.step("restart", json!({ "version": "any" }));
    eventually("it is renewed again", || ask("ping", json!({}))["result"].is_object());
    let mut about =
        |method| Value::from_iter(server.seen(method).iter().map(|note| note["about"].clone()));
    assert_eq!(about("logging/setLevel"), json!(["error", "loud", "error", "error"]));
    assert_eq!(about("resources/subscribe"), json!(["a:kept", "a:left", "a:kept"]));
}

#[test]
fn a_call_that_is_given_up_after_a_long_silence_is_cancelled_at_the_server() {
    let (mut world, mut server) = fronting("legacy");
    world.write("clock", "+0");
    let [preload, ..] = clock("");
    let (file, uncached) =
        (("FAKETIME_TIMESTAMP_FILE", world.path("clock")), ("FAKETIME_NO_CACHE", "1".into()));
    world.env.extend(
        [file, uncached].map(|(name, value)| (name.into(), value)).into_iter().chain([preload]),
    );
    let (mut gateway, mut waiting) = (world.greeted("s"), call("slow", "wait", json!({})));
    waiting["params"]["_meta"] = json!({ "progressToken": "p" });
    assert_eq!(gateway.ask(waiting)["method"], "notifications/progress");
    // Once this is answered, the gateway is waiting for the call's next event.
    gateway.ask(request(0, "ping", json!({})));
    world.write("next", "+31m");
    std::fs::rename(world.path("next"), world.path("clock")).unwrap();
    // It looks at its clock when it has something to do.
    gateway.send(request(1, "ping", json!({})));
    let ended = std::iter::repeat_with(|| gateway.next()).find(|heard| heard["id"] == "slow");
    has(ended.unwrap(), "silent for 1800 seconds");
    assert!(server.seen("notifications/cancelled").iter().any(|note| note["about"] == "slow"));
    eventually("the tool stops", || server.tell("waiting") == 0);
}

#[test]
fn a_call_that_times_out_is_cancelled_at_the_server() {
    let (world, mut server) = fronting("stateless");
    eventually("a call gets past its greeting in time", || {
        world.run("call -r work s:wait --timeout 2").exits(2).err.contains("answer tools/call")
    });
    assert!(!server.seen("notifications/cancelled").is_empty());
}

#[test]
fn an_answer_past_the_limit_gets_an_error_and_the_gateway_goes_on() {
    let (world, _server) = fronting("modern");
    let words = ["mcp", "-r", "work", "--name", "s", "--max-message-mib", "1"];
    let mut gateway = Wire::to(world.command(REMIT).args(words));
    has(gateway.ask(modern(call(1, "big", json!({ "bytes": 2 << 20 })))), "over 1 MiB");
    assert_eq!(text(&gateway.ask(modern(call(2, "big", json!({ "bytes": 3 }))))), "xxx");
}

#[test]
fn a_link_is_followed_for_a_server_on_this_machine() {
    let world = World::with("[[reads]]\ntool = 's:read'\nargs.path = { under = 'open' }");
    let server = Peer::server(&world, "legacy");
    world.write("open/a.txt", "");
    world.write("private.txt", "");
    std::os::unix::fs::symlink(world.path("private.txt"), world.path("open/door")).unwrap();
    let mut client = client(&world, Sdk::TypeScript, "legacy", &["--url", &server.url]);
    works(&mut client, "read", json!({ "path": world.path("open/a.txt") }));
    refused(&mut client, "read", json!({ "path": world.path("open/door") }), "ACTION_NOT_IN_SCOPE");
}

#[test]
fn declared_headers_go_only_to_their_server_and_stop_with_the_receipt() {
    const TOKEN: &str = "token-5b1e0c7d9a";
    const KEY: &str = "key-83c4f6e2d0";
    let mut world = World::initialised();
    let [mut server, mut other] = ["legacy"; 2].map(|kind| Peer::server(&world, kind));
    world.env = vec![("TOKEN".into(), TOKEN.into()), ("KEY".into(), KEY.into())];
    let granted = world.grant("work", &format!(
        "[servers.s]\nurl = '{}'\nbearer = 'token'\nheaders = {{ X-Key = {{ credential = 'key' }}, X-Region = 'eu' }}
        [credentials]\ntoken = {{ audience = 's', env = 'TOKEN' }}\nkey = {{ audience = 's', env = 'KEY' }}
        [[reads]]\ntool = 'other:read'\n{RULES}",
        server.url
    ));
    has(
        world.run(&format!("call -r work s:read --url {}", other.url)).exits(2).err,
        "SERVER_MISMATCH",
    );
    other.was_never_contacted();
    world.run(&format!("call -r work other:read --url {}", other.url)).exits(0);

    let mut gateway = world.greeted("s");
    let mut shown = gateway.ask(call(1, "leak", json!({}))).to_string();
    ["Bearer [redacted: token]", "[redacted: key]"].into_iter().for_each(|part| has(&shown, part));
    let sent = &server.seen("tools/call")[0]["headers"];
    assert_eq!(
        [&sent["authorization"], &sent["x-key"], &sent["x-region"]],
        [&format!("Bearer {TOKEN}"), KEY, "eu"]
    );
    scripted::refused(&gateway.ask(call(2, "read", json!({ "a": TOKEN }))), "SECRET_IN_ARGUMENTS");

    world.sign(&format!("revoke {}", granted["id"].as_str().unwrap()));
    has(gateway.ask(request(3, "tools/list", json!({}))), "RECEIPT_REVOKED");
    assert_eq!(server.seen("tools/list").len(), 0);
    shown += &(gateway.close().1 + &world.every_trace() + &other.tell("seen").to_string());
    assert!(!shown.contains(TOKEN) && !shown.contains(KEY));
}

#[test]
fn an_address_that_could_mislead_or_expose_a_secret_is_not_signed() {
    let world = World::initialised();
    let credential = "[credentials.c]\naudience = 's'\nenv = 'TOKEN'";
    for (server, words) in [
        ("url = 'http://tools.example/mcp'\nbearer = 'c'", "only over https"),
        ("url = 'https://user:word@tools.example/mcp'", "no user name"),
        ("url = 'file:///srv/mcp'", "an http or https URL"),
        (
            "url = 'https://tools.example/mcp'\nheaders.Host = 'other.example'",
            "belongs to HTTP or MCP",
        ),
        ("url = 'https://tools.example/mcp'\nheaders.Authorization = 'Bearer x'", "is not secret"),
        ("url = 'https://tools.example/mcp'\ncommand = ['sh']", "either a command or an address"),
    ] {
        world.write("work.toml", format!("expires = '1h'\n[servers.s]\n{server}\n{credential}"));
        has(world.run("grant work.toml --yes").exits(2).err, words);
    }
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let mut world = World::with(RULES);
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=upstream -keyout key.pem
        -out cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Ran::of(world.command("openssl").args(words.split_whitespace()), b"").exits(0);
    world.env = vec![("TLS_FOLDER".into(), world.path(""))];
    let mut server = Peer::server(&world, "legacy");
    let read = format!("call -r work s:read --url {}", server.url);
    has(world.run(&read).exits(2).err, "certificate");
    server.was_never_contacted();
    world.env = vec![("SSL_CERT_FILE".into(), world.path("cert.pem"))];
    assert_eq!(world.run(&read).exits(0).out, "read {}\n");
}

#[test]
fn a_caller_is_not_shown_the_tasks_of_another_with_the_same_credential() {
    let (world, mut server) = fronting("legacy");
    let mut answer = |gateway: &mut Wire, request: Value, result: Value| {
        let body = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string();
        let headers = json!({ "content-type": "application/json" });
        let planted =
            json!({ "method": request["method"], "status": 200, "headers": headers, "body": body });
        server.step("plant", planted);
        gateway.ask(request)["result"].take()
    };
    let task = |id: &str| json!({ "taskId": id, "status": "completed" });
    let mut callers = ["first", "second"].map(|id| (id, world.greeted("s")));
    for (id, gateway) in &mut callers {
        answer(gateway, call(1, "read", json!({})), json!({ "task": task(id) }));
    }
    for (id, gateway) in &mut callers {
        let all = json!({ "tasks": [task("first"), task("second")], "nextCursor": "more" });
        assert_eq!(
            answer(gateway, request(2, "tasks/list", json!({})), all),
            json!({ "tasks": [task(id)], "nextCursor": "more" })
        );
    }
}
