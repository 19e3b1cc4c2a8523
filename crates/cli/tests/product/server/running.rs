//! Starting, TLS, limits, metrics, logs and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::{SHOP, hex, refund};
use crate::has;
use crate::served::{Reply, Sender};
use crate::world::{Ran, World};

#[test]
fn one_connection_too_many_waits_for_a_seat() {
    let world = World::with(SHOP);
    let served = world.serve("");
    let mut crowd = world.command("python3");
    Ran::of(crowd.arg(crate::component("crowd.py")).args([&served.url, "768"]), b"").exits(0);
}

#[test]
fn sigterm_answers_whoever_waits_and_ends_with_status_0() {
    let world = World::with(SHOP);
    let (mut served, agent) = (world.serve("--listen unix:gate.sock"), world.agent("agent", None));
    let asked = world.feed("check --receipt work", refund(99).to_string().as_bytes()).json();
    assert_eq!(asked["link"], format!("{}/requests/{}", served.url, hex(&asked["request"])));
    let store = rusqlite::Connection::open(world.path("home/store.sqlite3")).unwrap();
    let memos = || store.query_row("SELECT count(*) FROM memos", [], |row| row.get::<_, u32>(0));
    let before = memos();
    thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            served.get(&agent, &format!("/v1/requests/{}?wait=50", hex(&asked["request"])))
        });
        // Its proof is stored just before it starts to wait.
        while memos() == before {
            thread::sleep(Duration::from_millis(20));
        }
        served.terminate();
        assert_eq!(waiting.join().unwrap().is(200).json()["status"], "pending");
    });
    assert_eq!(served.stop(), Some(0));
    assert!(!std::fs::exists(world.path("gate.sock")).unwrap());
    let log: Vec<Value> =
        served.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let request = log.iter().find(|line| line["message"] == "request").unwrap();
    assert_eq!([&request["route"], &request["caller"]], ["/v1/requests/{id}", "agent:agent"]);
    assert_eq!(log.last().unwrap()["message"], "stopped");
    assert_eq!(
        world
            .feed("check --receipt work", br#"{"tool":"shop:refund","arguments":{"amount":99}}"#)
            .json()["link"],
        Value::Null
    );
}

#[test]
fn metrics_count_decisions_and_hold_nothing_that_a_caller_chose() {
    let world = World::with(SHOP);
    let (served, agent) = (world.serve(""), world.agent("agent", None));
    for amount in [1, 2, 3] {
        served.post(&agent, "/v1/check", &refund(amount)).is(200);
    }
    served.get(&agent, "/chosen-by-the-caller").is(404);
    let metrics =
        served.get(&Sender::Token(world.token("scraper --role monitor")), "/metrics").is(200).text;
    has(&metrics, "remit_decisions_total{decision=\"allow\",reason=\"\"} 2\n");
    has(&metrics, "remit_decisions_total{decision=\"deny\",reason=\"BUDGET_EXHAUSTED\"} 1\n");
    has(&metrics, "remit_http_requests_total{route=\"/v1/check\",status=\"200\"} 3\n");
    assert!(!metrics.contains("chosen") && !metrics.contains("shop"));
}

#[test]
fn requests_past_a_limit_are_refused_and_others_go_on() {
    let world = World::with(SHOP);
    let (served, token) = (world.serve("--rate 1"), world.token("app --role operator"));
    // The answer comes although none of the body is sent.
    let mut stream = TcpStream::connect(&served.listen[0]).unwrap();
    let head = format!(
        "POST /v1/proposals HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {token}\r\nConnection: close\r\nContent-Length: 999999999\r\n\r\n",
        served.listen[0]
    );
    let mut answer = String::new();
    stream.write_all(head.as_bytes()).and_then(|()| stream.read_to_string(&mut answer)).unwrap();
    has(answer, "413 Payload Too Large");

    let operator = Sender::Token(token);
    let refused =
        (0..200).map(|_| served.get(&operator, "/v1/receipts")).find(|reply| reply.status != 200);
    assert_eq!(refused.unwrap().is(429).header("retry-after"), "1");
    served.get(&world.agent("agent", None), "/v1/receipts").is(200);
    served.get(&Sender::Nobody, "/healthz").is(200);
}

#[test]
fn a_client_that_stops_reading_loses_its_connection() {
    let world = World::with(SHOP);
    let _served = world.serve("--listen unix:gate.sock");
    let mut stream = UnixStream::connect(world.path("gate.sock")).unwrap();
    // These answers are more than the socket's buffers hold.
    stream
        .write_all(&b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(100))
        .unwrap();
    let is_closed = |_| {
        thread::sleep(Duration::from_secs(1));
        stream.write_all(b"\n").is_err()
    };
    assert!((0..60).any(is_closed));
}

#[test]
fn it_serves_tls_and_agents_check_the_certificate() {
    let mut world = World::with(SHOP);
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost -keyout key.pem -out cert.pem \
                -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
    Ran::of(world.command("openssl").args(make.split_whitespace()), b"").exits(0);
    has(
        world.run("serve --listen 0 --tls-cert cert.pem --tls-key cert.pem").exits(2).err,
        "no private key",
    );
    let served = world.serve("--tls-cert cert.pem --tls-key key.pem");
    assert!(served.url.starts_with("https://localhost:"));
    world.env.push(("REMIT_GATE".into(), served.url.clone()));
    has(world.run("receipts").exits(2).err, "certificate");
    world.env.push(("SSL_CERT_FILE".into(), world.path("cert.pem")));
    assert_eq!(world.run("receipts --json").exits(0).json()["name"], "work");
}

#[test]
fn behind_a_proxy_links_and_cookies_are_for_the_public_url() {
    let world = World::with(SHOP);
    // Each of these is refused before any socket is opened.
    has(world.run("serve --listen 0.0.0.0:0").exits(2).err, "--url https://HOST");
    has(
        world.run("serve --listen 0 --url http://gate.example").exits(2).err,
        "passkeys need https",
    );
    has(world.run("serve --listen 0 --url https://gate.example/remit").exits(2).err, "no path");

    let mut served = world.serve("--url https://gate.example");
    has(world.run(&format!("serve --listen {}", served.listen[0])).exits(2).err, "cannot listen");
    served.url = format!("http://{}", served.listen[0]);
    let mut person = super::passkey::Person::new(&served);
    (person.page, person.origin, person.rp_id) =
        ("https://gate.example".into(), "https://gate.example".into(), "gate.example");
    has(world.run("invite customer --yes").exits(0).out, "https://gate.example/enrol#key=");
    has(world.run("policy").exits(0).out, "(invited)");
    let found = Reply::to(
        served
            .request(&Sender::Nobody, "GET", "/.well-known/authzen-configuration", "")
            .header("host", "gate.example"),
    )
    .is(200);
    assert_eq!(found.json()["policy_decision_point"], "https://gate.example");
    has(found.header("strict-transport-security"), "max-age");
    has(
        served.post(&world.agent("agent", None), "/v1/check", &refund(99)).text,
        "https://gate.example/requests/",
    );
    let cookie = person.enrol(&super::passkey::invitation(&world, "customer")).is(200);
    assert!(
        cookie.header("set-cookie").starts_with("__Host-")
            && cookie.header("set-cookie").ends_with("; Secure")
    );
}
