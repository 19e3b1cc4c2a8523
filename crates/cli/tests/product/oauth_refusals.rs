//! Where an upstream token never goes, and whom the gate never asks for one.

use std::fs;

use serde_json::{Value, json};

use crate::has;
use crate::oauth_upstream::{Estate, PERSON, READS, ROBOT, WRITES, ended};
use crate::remote::{Peer, hello, text};
use crate::scripted::{call, refused};
use crate::wire::eventually;
use crate::world::clock;

#[test]
fn a_manuals_token_is_refused_at_inventory() {
    let rule =
        |server: &str| format!("[[reads]]\ntool = '{server}:read'\noauth_scopes = ['read']\n");
    let mut estate = Estate::new("legacy", ROBOT, &(rule("manuals") + &rule("inventory")));
    let mut inventory =
        Peer::start(&estate.world, "node", "upstream-server.js", &["legacy", &estate.issuer.url]);
    let manuals = estate.server.url.clone();
    let sealed = |estate: &Estate| {
        let files = fs::read_dir(estate.world.path("home/tokens")).unwrap();
        Vec::from_iter(
            files
                .map(|file| file.unwrap().path())
                .filter(|path| path.extension().unwrap() == "json"),
        )
    };
    estate.declare("manuals", &manuals, ROBOT).exits(0);
    estate.world.run("call -r work manuals:read").exits(0);
    let manuals_file = sealed(&estate).remove(0);
    let token = estate.exchanges()[0]["answer"]["access_token"].as_str().unwrap().to_owned();

    // The owner cannot declare it for inventory.
    let borrowed =
        estate.declare("inventory", &inventory.url, &format!("{ROBOT}, resource = '{manuals}'"));
    has(borrowed.exits(2).err, "AUDIENCE_MISMATCH");
    // Inventory gets a token of its own, and would not take the other.
    estate.declare("inventory", &inventory.url, ROBOT).exits(0);
    estate.world.run("call -r work inventory:read").exits(0);
    assert_eq!(inventory.seen("tools/call")[0]["claims"]["aud"], inventory.url);
    let probe = json!({ "token": token });
    assert_eq!(
        [&mut estate.server, &mut inventory].map(|server| server.step("probe", probe.clone())),
        [200, 401]
    );
    // The agent cannot carry it there.
    has(
        estate.world.run(&format!("call -r work inventory:read note={token}")).exits(1).out,
        "SECRET_IN_ARGUMENTS",
    );
    // Nor does its sealed file open in the place of inventory's.
    let inventory_file = sealed(&estate).into_iter().find(|path| *path != manuals_file).unwrap();
    fs::copy(manuals_file, inventory_file).unwrap();
    has(estate.world.run("call -r work inventory:read").exits(2).err, "sealed for another account");
    assert!(!inventory.tell("seen").to_string().contains(&token));

    estate.world.run("login inventory --forget").exits(0);
    estate.world.run("call -r work inventory:read").exits(0);
}

#[test]
fn no_challenge_redirect_or_argument_chooses_an_endpoint() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    let mut elsewhere = Peer::server(&estate.world, "legacy");
    let (mut gateway, lure) = (estate.world.greeted("s"), elsewhere.url.clone());
    let challenge = format!("Bearer resource_metadata=\"{lure}\", scope=\"admin\"");
    for (status, headers) in [
        (401, json!({ "www-authenticate": challenge })),
        (403, json!({ "www-authenticate": format!("{challenge}, error=\"insufficient_scope\"") })),
        (307, json!({ "location": lure })),
    ] {
        estate
            .server
            .step("plant", json!({ "method": "tools/call", "status": status, "headers": headers }));
        has(gateway.ask(call(1, "read", json!({}))), &format!("status {status}"));
    }
    refused(
        &gateway.ask(call(1, "read", json!({ "token_endpoint": lure }))),
        "UNTRUSTED_AUTHORITY_METADATA",
    );
    gateway.close();
    assert_eq!(
        Vec::from_iter(estate.exchanges().iter().map(|exchange| &exchange["form"]["scope"])),
        ["read"; 2]
    );

    estate.world.run("login s --forget").exits(0);
    for (change, words) in [
        (json!({ "redirect": lure }), "never followed"),
        (
            json!({ "redirect": null, "metadata": { "token_endpoint": lure } }),
            "puts an endpoint at",
        ),
        (json!({ "metadata": { "issuer": lure } }), "does not name the declared issuer"),
    ] {
        estate.issuer.step("set", change);
        has(estate.world.run("login s").exits(2).err, words);
        has(estate.world.run("call -r work s:read").exits(2).err, words);
    }
    elsewhere.was_never_contacted();
}

#[test]
fn a_login_that_is_declined_misaddressed_or_without_pkce_stores_nothing() {
    let mut estate = Estate::new("legacy", PERSON, READS);
    let (mut login, page) = estate.begin("s");
    let back = estate.issuer.step("browse", json!({ "page": page, "declines": true }));
    login.send(back.as_str().unwrap());
    has(ended(login, 1), "access_denied");

    for other in ["iss=x", "unnamed="] {
        let (mut login, page) = estate.begin("s");
        login.send(estate.browse(&page, "first").replace("iss=", other));
        has(ended(login, 2), "does not name the declared issuer");
    }
    assert_eq!(estate.exchanges().len(), 0);

    // A code that was got for another login lacks this one's verifier.
    let (mut login, page) = estate.begin("s");
    let (start, _) = page.split_once("code_challenge=").unwrap();
    let other = format!("{start}code_challenge={}&code_challenge_method=S256", "A".repeat(43));
    login.send(estate.browse(&other, "second"));
    has(ended(login, 1), "invalid_grant");

    has(estate.world.run("login s --no-browser --timeout 0").exits(2).err, "not finished in time");
    estate
        .issuer
        .step("set", json!({ "metadata": { "code_challenge_methods_supported": ["plain"] } }));
    has(estate.world.run("login s --no-browser").exits(2).err, "PKCE");
    has(estate.world.run("call -r work s:read").exits(2).err, "remit login s");
    estate.server.was_never_contacted();
}

#[test]
fn no_token_is_got_for_a_scope_that_the_owner_withholds_or_for_a_caller_who_could_not_use_it() {
    let mut estate = Estate::new(
        "legacy",
        &format!("{ROBOT}, allowed_scopes = ['read']"),
        &[READS, WRITES].concat(),
    );
    for words in ["login s", "call -r work s:read"] {
        has(estate.world.run(words).exits(2).err, "not among its `allowed_scopes`");
    }
    estate.world.grant("work", READS);
    estate.world.sign("enrol agent stranger");
    has(
        estate.world.run("call -r work s:read --agent stranger").exits(1).out,
        "MISSING_DELEGATION",
    );
    has(estate.world.run("login other").exits(2).err, "no receipt in force");
    estate.world.sign("revoke --credential s-token");
    has(estate.world.run("login s").exits(1).err, "CREDENTIAL_REVOKED");
    has(estate.world.ungreeted("s").ask(hello()), "CREDENTIAL_REVOKED");
    assert_eq!(estate.exchanges().len(), 0);
    estate.server.was_never_contacted();
}

#[test]
fn an_issuer_that_is_busy_or_says_too_much_is_named_as_that() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    let busy = json!({ "status": 429, "body": { "error": "too_many_requests" } });
    let long = json!({ "status": 200, "body": "a".repeat(256 << 10) });
    for (path, answer, words) in [
        ("/.well-known/oauth-authorization-server", &busy, "status 429"),
        ("/token", &busy, "status 429"),
        ("/token", &long, "larger than 256 KiB"),
    ] {
        estate.issuer.step("set", json!({ "planted": { path: answer } }));
        has(estate.world.run("login s").exits(2).err, words);
    }
}

#[test]
fn an_issuer_is_left_alone_for_as_long_as_it_asks_but_not_for_a_day() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    let busy = json!({ "status": 429, "headers": { "retry-after": "86400" }, "body": {} });
    estate.issuer.step("set", json!({ "planted": { "/token": busy } }));
    has(estate.world.run("call -r work s:read").exits(2).err, "try again in 300 seconds");
    estate.issuer.step("set", json!({ "planted": {} }));
    has(estate.world.run("call -r work s:read").exits(2).err, "the issuer is busy");
    assert_eq!(estate.exchanges().len(), 0);
    estate.world.env.extend(clock("+301"));
    estate.world.run("call -r work s:read").exits(0);
}

#[test]
fn a_lifetime_counts_however_its_number_is_written() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    for life in [json!(0), json!("0"), json!(0.0)] {
        let body =
            json!({ "access_token": "already-over", "token_type": "Bearer", "expires_in": life });
        estate
            .issuer
            .step("set", json!({ "planted": { "/token": { "status": 200, "body": body } } }));
        estate.world.run("login s").exits(0);
        estate.issuer.step("set", json!({ "planted": {} }));
        estate.world.run("call -r work s:read").exits(0);
        estate.world.run("login s --forget").exits(0);
    }
    assert!(!estate.server.tell("seen").to_string().contains("already-over"));
}

#[test]
fn a_refresh_token_that_is_refused_in_githubs_words_needs_a_new_login() {
    let mut estate = Estate::new("legacy", PERSON, READS);
    estate.issuer.step("set", json!({ "seconds": 1 }));
    estate.login("s", "first");
    let refusal = json!({ "status": 200, "body": { "error": "bad_refresh_token" } });
    estate.issuer.step("set", json!({ "planted": { "/token": refusal } }));
    eventually("a login is needed", || {
        estate.world.run("call -r work s:read").err.contains("remit login s")
    });
}

#[test]
fn a_child_whose_issuer_will_not_narrow_the_token_needs_a_login_of_its_own() {
    let mut estate = Estate::new("legacy", PERSON, &[READS, WRITES].concat());
    estate.login("s", "first");
    estate.world.write("child.toml", "expires = '10m'\n[[reads]]\ntool = 's:read'");
    estate.world.sign("delegate --parent work child.toml");
    let wide =
        |scope| json!({ "access_token": "much-too-wide", "token_type": "Bearer", "scope": scope });
    for answer in [
        json!({ "status": 200, "body": wide("read write") }),
        json!({ "status": 200, "body": wide("read,write") }),
        json!({ "status": 400, "body": { "error": "invalid_scope" } }),
        json!({ "status": 400, "body": { "error": "invalid_target" } }),
    ] {
        estate.issuer.step("set", json!({ "planted": { "/token": answer } }));
        has(estate.world.run("call -r child s:read").exits(2).err, "remit login s");
    }
    estate.server.was_never_contacted();
    estate.issuer.step("set", json!({ "planted": {} }));
    estate.login("s --receipt child", "first");
    for (receipt, scope) in [("child", "read"), ("work", "read write")] {
        estate.world.run(&format!("call -r {receipt} s:read")).exits(0);
        assert_eq!(estate.claim("scope"), scope);
    }
}

#[test]
fn client_credentials_report_the_scopes_that_were_really_granted() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    let body = json!({ "access_token": "much-too-wide", "token_type": "Bearer", "scope": "admin" });
    estate.issuer.step("set", json!({ "planted": { "/token": { "status": 200, "body": body } } }));
    let warnings = estate.world.run("login s").exits(0).err;
    for words in ["not grant the scope read", "also granted the scope admin"] {
        has(warnings.replace('"', ""), words);
    }
}

#[test]
fn a_token_is_used_to_its_end_while_no_other_can_be_had() {
    for (client, cause) in [(ROBOT, "status 503"), (PERSON, "remit login s")] {
        let mut estate = Estate::new("legacy", client, READS);
        estate.issuer.step("set", json!({ "refreshes": false, "seconds": 600 }));
        match client {
            ROBOT => drop(estate.world.run("login s").exits(0)),
            _ => drop(estate.login("s", "first")),
        }
        let down = json!({ "/token": { "status": 503, "body": {} } });
        estate.issuer.step("set", json!({ "planted": down }));
        let mut call_after = |seconds: u32| {
            estate.world.env.truncate(1);
            estate.world.env.extend(clock(&format!("+{seconds}")));
            estate.world.run("call -r work s:read")
        };
        call_after(541).exits(0);
        has(call_after(601).exits(2).err, cause);
    }
}

#[test]
fn revocation_authenticates_as_its_own_endpoint_asks() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    estate.world.run("login s").exits(0);
    let methods = json!({ "revocation_endpoint_auth_methods_supported": ["client_secret_post"] });
    estate.issuer.step("set", json!({ "metadata": methods }));
    estate.world.run("login s --forget").exits(0);
    let has_secret = |exchange: &Value| exchange["form"]["client_secret"].is_string();
    assert_eq!(Vec::from_iter(estate.exchanges().iter().map(has_secret)), [false, true]);
}

#[test]
fn a_server_that_refuses_every_listening_stream_costs_no_token() {
    let mut estate = Estate::new("legacy", ROBOT, READS);
    estate.server.step("plant", json!({ "method": "GET", "status": 401 }));
    let mut gateway = estate.world.greeted("s");
    eventually("it has tried to listen", || !estate.server.seen("GET").is_empty());
    for id in 0..3 {
        assert_eq!(text(&gateway.ask(call(id, "read", json!({})))), "read {}");
    }
    gateway.close();
    assert_eq!((estate.exchanges().len(), estate.server.seen("GET").len()), (1, 1));
}
