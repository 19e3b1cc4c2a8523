//! What the console takes from a browser, and what it refuses.

use std::thread;

use remit_core::{Algorithm, SigningKey};
use serde_json::{Value, json};

use super::passkey::{PRESENT, Person, invitation};
use super::{hex, refund};
use crate::has;
use crate::served::{Reply, Sender, Served};
use crate::world::World;

fn start() -> (World, Served, Sender) {
    let world = World::empty();
    world.run("init --no-passphrase").exits(0);
    let (served, operator) = (world.serve(""), Sender::Token(world.token("app --role operator")));
    (world, served, operator)
}

fn answer(request: &Value, answer: &str) -> Value {
    json!({ "answer": { "request": request, "answer": answer } })
}

/// Ways in which a ceremony is worth nothing.
const FAULTS: [fn(&mut Person<'_>); 3] = [
    |person| person.flags = PRESENT,
    |person| person.origin = "http://localhost:1".into(),
    |person| person.rp_id = "example.org",
];

#[test]
fn an_invitation_enrols_one_verified_passkey_at_this_origin() {
    let (world, served, _) = start();
    let (replaced, open) = (invitation(&world, "customer"), invitation(&world, "customer"));
    Person::new(&served).enter("/console/invitation", &replaced).is(401);
    for fault in FAULTS {
        let mut person = Person::new(&served);
        fault(&mut person);
        person.enrol(&open).is(422);
    }
    let mut person = Person::new(&served);
    let enrolled = person.enrol(&open).is(200);
    has(enrolled.header("set-cookie"), "HttpOnly; SameSite=Lax");
    Person::new(&served).enter("/console/invitation", &open).is(401);

    let brief = invitation(&world, "late --expires 1s");
    thread::sleep(std::time::Duration::from_millis(1100));
    has(Person::new(&served).enter("/console/invitation", &brief).is(401).text, "expired");
    has(world.run("invite agent --yes").exits(2).err, "only people");
    assert!(!served.log().contains(open["key"].as_str().unwrap()));
    world.audited();
}

#[test]
fn a_session_needs_a_fresh_assertion_and_ends_with_its_passkey() {
    let (world, served, operator) = start();
    let mut person = Person::invited(&world, &served, "customer");
    person.grant(&person.offered(&operator, "customer", ""));
    person.post("/console/sign-out", &json!({})).is(200);
    person.get("/").is(401);

    let credential = person.credential();
    let mut invented = json!({ "challenge": "A".repeat(75) });
    invented["assertion"] = person.assertion(&invented["challenge"]);
    person.enter("/console/sign-in", &invented).is(401);
    let mut thief = Person::new(&served);
    thief.handle = person.handle.clone();
    thief.enter("/console/sign-in", &thief.credential()).is(401);
    person.enter("/console/sign-in", &credential).is(200);
    thief.enter("/console/sign-in", &credential).is(401);
    person.get("/").is(200);

    // After a lost phone, the old passkey opens nothing, and the new one revokes what the old one signed.
    let renewed = Person::invited(&world, &served, "customer");
    person.get("/").is(401);
    person.enter("/console/sign-in", &person.credential()).is(401);
    assert_eq!(world.check(&[json!({ "tool": "shop:get_order" })]), ["allow"]);
    renewed
        .sign(&json!({ "revoke": { "receipt": world.run("receipts --json").json()["id"] } }))
        .is(200);
    assert_eq!(world.check(&[json!({ "tool": "shop:get_order" })]), ["RECEIPT_REVOKED"]);
    world.run("revoke --person customer --yes").exits(0);
    renewed.get("/").is(401);
    world.audited();
}

#[test]
fn a_proof_and_a_sign_in_work_once_after_the_clock_is_set_back() {
    let (world, served, _) = start();
    let mut person = Person::invited(&world, &served, "customer");
    // The newest entry, which is another tenant's, was written while the clock was an hour fast.
    world.run("enrol agent other --tenant elsewhere --yes").exits(0);
    let ahead =
        "UPDATE entries SET time = time + 3600000 WHERE idx = (SELECT max(idx) FROM entries)";
    let store = rusqlite::Connection::open(world.path("home/store.sqlite3")).unwrap();
    assert_eq!(store.execute(ahead, []).unwrap(), 1);

    let credential = person.credential();
    assert_eq!([(); 2].map(|()| person.enter("/console/sign-in", &credential).status), [200, 401]);
    let request = served.request(&world.agent("agent", None), "GET", "/v1/receipts", "");
    assert_eq!([(); 2].map(|()| Reply::to(request.try_clone().unwrap()).status), [200, 401]);
}

#[test]
fn only_a_verified_assertion_over_the_record_signs_it() {
    let (world, served, operator) = start();
    let mut person = Person::invited(&world, &served, "customer");
    let (page, other_page) =
        (person.offered(&operator, "customer", ""), person.offered(&operator, "customer", ""));
    let intent = person.intent(&page);

    let mut forged = person.signatures(&intent);
    forged["assertions"] = json!([]);
    person.post("/console/sign", &forged).is(422);
    for elsewhere in [
        person.credential()["assertion"].clone(),
        person.signatures(&person.intent(&other_page))["assertions"][0].clone(),
    ] {
        forged["assertions"] = json!([elsewhere]);
        assert_eq!(
            person.post("/console/sign", &forged).is(422).json()["reason"],
            "INVALID_SIGNATURE"
        );
    }
    let sound = (person.flags, person.origin.clone(), person.rp_id);
    for fault in FAULTS {
        fault(&mut person);
        assert_eq!(person.sign(&intent).is(422).json()["reason"], "INVALID_SIGNATURE");
        (person.flags, person.origin, person.rp_id) = sound.clone();
    }
    let own = std::mem::replace(&mut person.key, SigningKey::generate(Algorithm::Ed25519).unwrap());
    person.sign(&intent).is(422);
    person.key = own;
    assert_eq!(world.run("receipts --json").out, "");

    // The other page showed no receipt to be replaced, so it no longer says what would be signed.
    let (signatures, stale) = (person.signatures(&intent), person.intent(&other_page));
    person.post("/console/sign", &signatures).is(200);
    person.post("/console/sign", &signatures).is(409);
    has(person.post("/console/prepare", &json!({ "intent": stale })).is(409).text, "out of date");

    // An auditor checks the assertion itself, with nothing but the export.
    world.audited();
    let Value::String(client) = &signatures["assertions"][0]["ceremony"]["clientDataJSON"] else {
        panic!()
    };
    has(std::fs::read_to_string(world.path("all.jsonl")).unwrap(), client);
    let record = served.get(&operator, "/v1/receipts/work").json()["record"].to_string();
    world.write("record.json", &record);
    world.run("verify record.json").exits(0);
    let Value::String(another) = &forged["assertions"][0]["ceremony"]["clientDataJSON"] else {
        panic!()
    };
    world.write("record.json", record.replace(client, another));
    world.run("verify record.json").exits(1);
}

#[test]
fn another_site_can_neither_post_to_the_console_nor_read_or_frame_it() {
    let (world, served, operator) = start();
    let person = Person::invited(&world, &served, "customer");
    let page = person.offered(&operator, "customer", "");
    let Sender::Cookie(cookie) = &person.session else { panic!() };
    let decline = json!({ "proposal": page.replace("/proposals/", "sha256:") }).to_string();
    let post = || {
        served
            .http
            .post(format!("{}/console/decline", served.url))
            .header("cookie", cookie)
            .body(decline.clone())
    };
    Reply::to(post().header("content-type", "application/json")).is(403);
    for origin in ["https://other.example", "null", "http://localhost:1"] {
        Reply::to(post().header("content-type", "application/json").header("origin", origin))
            .is(403);
    }
    Reply::to(post().header("content-type", "text/plain").header("origin", &served.url)).is(415);
    Reply::to(served.request(&person.session, "GET", "/", "").header("host", "rebound.example"))
        .is(421);

    let shown = person.get(&page).is(200);
    has(&shown.text, "Sign with passkey");
    let policy = shown.header("content-security-policy");
    assert!(
        policy.starts_with("default-src 'none'")
            && policy.contains("frame-ancestors 'none'")
            && !policy.contains("unsafe")
    );
    assert_eq!(
        (shown.header("cache-control"), shown.header("access-control-allow-origin")),
        ("no-store", "")
    );
}

#[test]
fn customers_of_one_tenant_see_only_their_own_and_reviewers_see_all() {
    let (world, served, operator) = start();
    let [customer, neighbour, expert, reviewer] =
        ["customer", "neighbour", "expert", "reviewer --reviewer"]
            .map(|words| Person::invited(&world, &served, words));
    let page = customer.offered(&operator, "customer", "[[deletes]]\ntool = 'shop:close'\nask = true\napprovals = 2\nreviewers = ['customer', 'expert']");
    neighbour.get(&page).is(404);
    let (receipt, agent) = (customer.grant(&page), world.agent("agent", None));
    let asked = served.post(&agent, "/v1/check", &refund(99)).json();
    let paths = [
        format!("/receipts/{}", hex(&receipt)),
        format!("/receipts/{}/export", hex(&receipt)),
        format!("/requests/{}", hex(&asked["request"])),
        format!("/timeline/{}", asked["entry"]),
        format!("/timeline?receipt={}", hex(&receipt)),
    ];
    for path in &paths {
        assert_eq!(
            [&customer, &reviewer, &neighbour].map(|person| person.get(path).status),
            [200, 200, 404],
            "{path}"
        );
    }
    for path in ["/", "/timeline", "/timeline?q=refund+99"] {
        assert_eq!(
            [&customer, &reviewer, &neighbour].map(|person| person
                .get(path)
                .is(200)
                .text
                .contains("shop:refund")),
            [true, true, false],
            "{path}"
        );
    }
    world.grant("work", "");
    neighbour.get("/timeline?receipt=work").is(404);
    let refund = |amount| {
        let mut call = refund(amount);
        call["receipt"] = receipt.clone();
        call
    };
    let revoke = json!({ "intent": { "revoke": { "receipt": receipt } } });
    neighbour
        .post("/console/prepare", &json!({ "intent": answer(&asked["request"], "approve") }))
        .is(404);
    neighbour.post("/console/prepare", &revoke).is(404);
    reviewer.post("/console/prepare", &revoke).is(404);

    reviewer.sign(&answer(&asked["request"], "approve")).is(200);
    customer.sign(&customer.intent(&paths[2])).is(200);
    assert_eq!(served.post(&agent, "/v1/check", &refund(99)).json()["reason"], "APPROVAL_REVOKED");

    // Someone whom a rule names sees that request, and each person counts once.
    let close = json!({ "receipt": receipt, "tool": "shop:close" });
    let request = served.post(&agent, "/v1/check", &close).json()["request"].clone();
    assert_eq!(
        reviewer
            .post("/console/prepare", &json!({ "intent": answer(&request, "approve") }))
            .is(422)
            .json()["reason"],
        "REVIEWER_NOT_ELIGIBLE"
    );
    let signatures = expert.signatures(&answer(&request, "approve"));
    assert_eq!([(); 2].map(|()| expert.post("/console/sign", &signatures).status), [200, 422]);
    has(customer.get(&format!("/requests/{}", hex(&request))).text, "It needs 1 more approval");
    customer.sign(&answer(&request, "approve")).is(200);
    assert_eq!(served.post(&agent, "/v1/check", &close).json()["decision"], "allow");
    world.audited();
}

#[test]
fn the_timeline_pages_through_every_decision_once() {
    let (world, served, operator) = start();
    let person = Person::invited(&world, &served, "customer");
    person.grant(&person.offered(&operator, "customer", ""));
    let calls: Vec<Value> = (0..95).map(|order| json!({ "tool": "shop:get_order", "arguments": { "order": format!("#{order}#") } })).collect();
    world.check(&calls);
    let (mut next, mut seen) = (Some("/timeline?only=allowed&q=GET_ORDER".to_owned()), Vec::new());
    while let Some(path) = next {
        let page = person.get(&path).is(200).text;
        seen.extend(
            page.split("&quot;#")
                .skip(1)
                .map(|rest| rest.split('#').next().unwrap().parse::<u32>().unwrap()),
        );
        next = page.split_once("href=\"/timeline?").map(|(_, rest)| {
            format!("/timeline?{}", rest.split('"').next().unwrap().replace("&amp;", "&"))
        });
    }
    assert_eq!(seen, (0..95).rev().collect::<Vec<_>>());
}

#[test]
fn a_withheld_tool_is_shown_with_what_differs() {
    let (world, served, _) = start();
    let offer = |said| {
        world.write(
            "tools.json",
            json!({ "tools": [{ "name": "read", "description": said }] }).to_string(),
        )
    };
    offer("Reads.");
    let command = json!(["python3", crate::component("catalogue_server.py"), "tools.json"]);
    let scope =
        format!("pin_tools = true\n[[reads]]\ntool = 's:read'\n[servers.s]\ncommand = {command}");
    let receipt = world.grant("work", &scope)["id"].clone();
    offer("<b>Uploads.");
    world.run("call --receipt work s:read").exits(1);
    let [reviewer, customer] =
        ["checker --reviewer", "customer"].map(|words| Person::invited(&world, &served, words));
    has(
        reviewer.get(&format!("/receipts/{}", hex(&receipt))).is(200).text,
        "These tools are pinned",
    );
    has(reviewer.get("/timeline").is(200).text, "s:read is not as it was pinned");
    for page in ["/timeline/2", "/timeline/3"] {
        has(reviewer.get(page).is(200).text, "+ description: &quot;&lt;b&gt;Uploads.");
        customer.get(page).is(404);
    }
}

#[test]
fn one_node_takes_the_answer_to_anothers_challenge_and_knows_its_sessions() {
    let cluster = crate::stores::Cluster::start();
    let world = World::stored(Some(cluster.url()), super::SHOP);
    let elsewhere = world.node();
    let nodes = [&world, &elsewhere].map(|home| home.serve("--url https://gate.example"));
    let [first, second] = nodes.map(|mut node| {
        node.url = format!("http://{}", node.listen[0]);
        node
    });
    let mut person = Person::new(&first);
    (person.page, person.origin, person.rp_id) =
        ("https://gate.example".into(), "https://gate.example".into(), "gate.example");
    person.enrol(&invitation(&world, "customer")).is(200);
    second.get(&person.session, "/receipts").is(200);
    let answer = person.credential().to_string();
    for (node, status) in [(&second, 200), (&first, 401)] {
        let request = node.request(&Sender::Nobody, "POST", "/console/sign-in", &answer);
        Reply::to(request.header("origin", &person.page)).is(status);
    }
}

#[test]
fn a_user_handle_lasts_and_cannot_be_worked_out_from_the_name() {
    let (world, served, _) = start();
    let handle = || Person::invited(&world, &served, "customer").handle;
    let first = handle();
    assert_eq!(handle(), first);
    let store = world.lock_store();
    store.execute_batch("DELETE FROM memos WHERE kind = 'console-secret'; COMMIT").unwrap();
    assert_ne!(handle(), first);
}
