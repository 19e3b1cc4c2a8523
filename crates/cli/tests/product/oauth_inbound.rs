//! Access tokens that callers bring, from a real authorization server.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::has;
use crate::http_endpoint::callers::{add_tenant, world};
use crate::http_endpoint::talk::Talk;
use crate::real_clients::{Sdk, direct, refused, works};
use crate::remote::Peer;
use crate::served::{Reply, Sender, Served};
use crate::wire::eventually;
use crate::world::World;

const METADATA: &str = "/.well-known/oauth-protected-resource";

fn issuer(world: &World) -> Peer {
    Peer::start(world, "node", "endpoint-issuer.js", &[])
}

/// A gate at which the issuer's client `robot` works under `work`.
fn trusting() -> (World, Peer, Served) {
    let world = world();
    let (issuer, served) = (issuer(&world), world.serve(""));
    world.sign(&format!("issuer add {} --client robot -r work", issuer.url));
    (world, issuer, served)
}

#[track_caller]
fn issued(issuer: &mut Peer, client: &str, resource: &str, scope: &str) -> String {
    let token =
        issuer.step("token", json!({ "client": client, "resource": resource, "scope": scope }));
    token.as_str().unwrap_or_else(|| panic!("{token}")).into()
}

fn token(issuer: &mut Peer, served: &Served, client: &str) -> String {
    issued(issuer, client, &format!("{}/mcp/s", served.url), "mcp")
}

/// A token with the issuer's signature, which is good but for the changes. A null removes a claim.
fn signed(issuer: &mut Peer, served: &Served, header: Value, changes: Value) -> String {
    let audience = format!("{}/mcp/s", served.url);
    let mut claims = json!({ "iss": issuer.url, "aud": audience, "exp": seconds() + 3600, "client_id": "robot", "scope": "mcp" });
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    issuer.step("sign", json!({ "header": header, "claims": claims })).as_str().unwrap().into()
}

fn seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn echo(served: &Served, token: &str) -> Reply {
    Talk::new(served, token, "/mcp/s").echo()
}

#[track_caller]
fn invalid(reply: Reply, why: &str) {
    let reply = reply.is(401);
    has(&reply.json()["detail"], why);
    has(reply.header("www-authenticate"), r#"Bearer error="invalid_token", resource_metadata="#);
}

#[test]
fn the_official_clients_get_a_token_that_goes_no_further() {
    let mut world = World::initialised();
    let (mut issuer, mut far) = (issuer(&world), Peer::server(&world, "stateless"));
    world.grant(
        "work",
        &format!("[[reads]]\ntool = 'far:read'\n[servers.far]\nurl = '{}'", far.url),
    );
    world.sign(&format!("issuer add {} --client robot -r work --run nightly", issuer.url));
    let mut served = world.serve("");
    world.env = vec![("ISSUER".into(), issuer.url.clone()), ("CLIENT".into(), "robot".into())];
    for sdk in [Sdk::TypeScript, Sdk::Python] {
        for era in ["legacy", "modern"] {
            let client = &mut direct(&world, sdk, era, &[&format!("{}/mcp/far", served.url)]);
            assert_eq!(works(client, "read", json!({})), "read {}");
            refused(client, "write", json!({}), "ACTION_NOT_IN_SCOPE");
        }
    }
    served.stop();
    assert_eq!(far.seen("tools/call").len(), 4);
    let (seen, traces) = (far.tell("seen").to_string(), world.every_trace());
    assert!(!seen.contains("authorization"), "{seen}");
    let any_token = BASE64.encode(r#"{"alg":"ES256","#);
    assert!(token(&mut issuer, &served, "robot").starts_with(&any_token));
    assert!(!(seen + &traces).contains(&any_token));
    has(&traces, &format!("OAuth token from {}, subject robot, client robot", issuer.url));
    has(std::fs::read_to_string(world.path("all.jsonl")).unwrap(), r#""run":"nightly""#);
    has(served.log(), "oauth:agent");
}

#[test]
fn a_stranger_is_told_where_to_get_a_token_and_nothing_else() {
    let (_world, issuer, served) = trusting();
    let challenged = Talk::new(&served, "", "/mcp/s").by(Sender::Nobody).echo().is(401);
    assert_eq!(
        challenged.header("www-authenticate"),
        format!(r#"Bearer resource_metadata="{}{METADATA}/mcp/s", scope="mcp""#, served.url)
    );
    let metadata =
        |path: &str| served.get(&Sender::Nobody, &format!("{METADATA}{path}")).is(200).json();
    for path in ["/mcp/s", "/mcp/undeclared", "/mcp/caf%C3%A9%20noir"] {
        let resource = format!("{}{path}", served.url);
        assert_eq!(
            metadata(path),
            json!({ "resource": resource, "authorization_servers": [issuer.url], "scopes_supported": ["mcp"], "bearer_methods_supported": ["header"] })
        );
    }
    assert_eq!(metadata("/t/nobody/mcp/s").get("authorization_servers"), None);
}

#[test]
fn a_stranger_is_told_only_of_the_scopes_that_every_issuer_needs() {
    let (world, _first, served) = trusting();
    let second = issuer(&world);
    world
        .sign(&format!("issuer add {} --client robot --scope mcp --scope own -r work", second.url));
    let challenged = Talk::new(&served, "", "/mcp/s").by(Sender::Nobody).echo().is(401);
    has(challenged.header("www-authenticate"), r#"scope="mcp""#);
    let metadata = served.get(&Sender::Nobody, &format!("{METADATA}/mcp/s")).json();
    assert_eq!(metadata["scopes_supported"], json!(["mcp"]));
}

#[test]
fn every_algorithm_that_the_issuer_signs_with_is_checked() {
    let (world, mut issuer, served) = trusting();
    for algorithm in ["ES256", "RS256", "PS256", "EdDSA"] {
        world.sign(&format!("issuer add {} --client {algorithm} -r work", issuer.url));
        let [good, other] = [(); 2].map(|()| token(&mut issuer, &served, algorithm));
        has(
            String::from_utf8(BASE64.decode(good.split('.').next().unwrap()).unwrap()).unwrap(),
            algorithm,
        );
        has(echo(&served, &good).is(200).text, "got");
        let spliced =
            format!("{}.{}", good.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
        invalid(echo(&served, &spliced), "not signed by a key of its issuer");
    }
}

#[test]
fn issuer_audience_time_and_scope_are_each_checked() {
    let (world, mut issuer, served) = trusting();
    let mut stranger = self::issuer(&world);
    let resource = format!("{}/mcp/s", served.url);
    invalid(echo(&served, &token(&mut stranger, &served, "robot")), "issuer is not trusted");
    let posing = json!({ "iss": issuer.url });
    let pointing = json!({ "jku": format!("{}/jwks", stranger.url) });
    invalid(
        echo(&served, &signed(&mut stranger, &served, pointing, posing)),
        "not signed by a key",
    );
    assert_eq!(stranger.tell("requests"), json!(["/token"]));

    for other in
        [served.url.clone(), format!("{resource}2"), format!("{}/t/acme/mcp/s", served.url)]
    {
        invalid(echo(&served, &issued(&mut issuer, "robot", &other, "mcp")), "another resource");
    }
    for (header, changes, why) in [
        (json!({}), json!({ "aud": null }), "another resource"),
        (json!({}), json!({ "exp": seconds() - 1 }), "has expired"),
        (json!({}), json!({ "exp": null }), "no expiry"),
        (json!({}), json!({ "nbf": seconds() + 1800 }), "not valid yet"),
        (json!({}), json!({ "cnf": { "jkt": "a" } }), "bound to a key"),
        (json!({}), json!({ "groups": "a".repeat(13 << 10) }), "longer than 16 KiB"),
        (json!({}), json!({ "sub": "a".repeat(513) }), "longer than 512 bytes"),
        (json!({ "typ": "application/application/jwt" }), json!({}), "not an access token"),
        (json!({ "typ": "logout+jwt" }), json!({}), "not an access token"),
        (json!({ "crit": ["unheard"], "unheard": 1 }), json!({}), "extension"),
    ] {
        invalid(echo(&served, &signed(&mut issuer, &served, header, changes)), why);
    }
    for (claim, why) in [("nbf", "not a signed JWT"), ("cnf", "bound to a key")] {
        let claims =
            json!({ "iss": issuer.url, "aud": resource, "exp": seconds() + 3600, claim: null });
        invalid(
            echo(&served, issuer.step("sign", json!({ "claims": claims })).as_str().unwrap()),
            why,
        );
    }
    let good = signed(&mut issuer, &served, json!({}), json!({ "aud": ["other", resource] }));
    for algorithm in ["none", "HS256"] {
        let header = BASE64.encode(json!({ "alg": algorithm }).to_string());
        invalid(
            echo(&served, &format!("{header}.{}", good.split_once('.').unwrap().1)),
            "algorithm",
        );
    }
    let lacking = echo(&served, &issued(&mut issuer, "robot", &resource, "extra")).is(403);
    has(lacking.header("www-authenticate"), r#"error="insufficient_scope""#);
    has(lacking.header("www-authenticate"), r#"scope="mcp""#);
    let unmapped = echo(&served, &token(&mut issuer, &served, "other")).is(403);
    has(unmapped.header("www-authenticate"), "Bearer resource_metadata=");
    has(unmapped.text, "stand for no agent");
    let elsewhere = served.get(&Sender::Token(good.clone()), "/metrics").is(401);
    assert_eq!(elsewhere.header("www-authenticate"), r#"Bearer realm="remit""#);

    assert_eq!(world.started().len(), 0);
    has(echo(&served, &good).is(200).text, "got");
}

#[test]
fn a_token_stands_for_its_own_receipt_tenant_and_sessions() {
    let (world, mut issuer, served) = trusting();
    world.write("servers.toml", crate::http_endpoint::talk::scripted("s"));
    world.sign("declare servers.toml");
    world.grant("narrow", "[[reads]]\ntool = 's:hold'");
    world.sign(&format!("issuer add {} --subject guest -r narrow", issuer.url));
    let mut of = |subject: &str| signed(&mut issuer, &served, json!({}), json!({ "sub": subject }));
    has(echo(&served, &of("guest")).text, "ACTION_NOT_IN_SCOPE");
    let talk = Talk::new(&served, &of("first"), "/mcp/s").greeted();
    talk.by(Sender::Token(of("second"))).echo().is(404);
    has(talk.by(Sender::Token(of("first"))).echo().is(200).text, "got");

    add_tenant(&world, "acme");
    let theirs = issued(&mut issuer, "robot", &format!("{}/t/acme/mcp/s", served.url), "mcp");
    let there = |token: &str| Talk::new(&served, token, "/t/acme/mcp/s").echo();
    invalid(there(&theirs), "issuer is not trusted");
    world.sign(&format!("issuer add {} --client robot -r work --tenant acme", issuer.url));
    has(there(&theirs).is(200).text, "got");
    invalid(there(&token(&mut issuer, &served, "robot")), "another resource");
    invalid(echo(&served, &theirs), "another resource");
}

#[test]
fn expiry_ends_a_stream_and_removal_ends_the_session() {
    let (world, mut issuer, served) = trusting();
    let talk = Talk::new(&served, &token(&mut issuer, &served, "robot"), "/mcp/s").greeted();
    let brief = json!({ "sub": "robot", "exp": seconds() + 6 });
    let brief = talk.by(Sender::Token(signed(&mut issuer, &served, json!({}), brief)));
    assert_eq!(brief.listen().count(), 0);
    eventually("it is refused", || brief.echo().text.contains("has expired"));
    has(talk.echo().is(200).text, "got");

    let listener = talk.listen();
    world.sign(&format!("issuer remove {}", issuer.url));
    invalid(talk.echo(), "issuer is not trusted");
    assert_eq!(listener.count(), 0);
    eventually("the server ends", || world.running() == 0);
}

#[test]
fn new_keys_are_found_and_bad_tokens_cannot_flood_the_issuer() {
    let (_world, mut issuer, served) = trusting();
    let old = token(&mut issuer, &served, "robot");
    echo(&served, &old).is(200);
    issuer.tell("rotate");
    let new = token(&mut issuer, &served, "robot");
    eventually("the new key is known", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        echo(&served, &new).status == 200
    });
    let mut fetches = || issuer.tell("requests").to_string().matches("/jwks").count() as u64;
    let (before, start) = (fetches(), seconds());
    (0..40).for_each(|_| invalid(echo(&served, &old), "not signed by a key"));
    assert!(fetches() - before <= 1 + (seconds() - start + 1) / 5);
}

#[test]
fn keys_come_only_from_where_the_owner_said() {
    let world = world();
    let (mut issuer, mut elsewhere) = (issuer(&world), issuer(&world));
    world.sign(&format!("issuer add {} --client robot -r work", issuer.url));
    let keys = format!("{}/jwks", elsewhere.url);
    let metadata = |planted: Value| json!({ "/.well-known/oauth-authorization-server": planted, "/.well-known/openid-configuration": planted });
    let posing = json!({ "iss": issuer.url });
    let any_key = json!({ "kty": "RSA", "n": "AQAB", "e": "AQAB" });
    for (paths, cause) in [
        (
            metadata(json!({ "body": { "issuer": issuer.url, "jwks_uri": keys } })),
            "not on its own origin",
        ),
        (
            metadata(json!({ "body": { "issuer": elsewhere.url, "jwks_uri": keys } })),
            "another issuer",
        ),
        (json!({ "/jwks": { "status": 302, "headers": { "location": keys } } }), "302"),
        (json!({ "/jwks": { "body": { "keys": vec![any_key; 65] } } }), "more than 64 keys"),
    ] {
        issuer.step("plant", json!({ "paths": paths }));
        let served = world.serve("");
        echo(&served, &signed(&mut elsewhere, &served, json!({}), posing.clone())).is(503);
        has(served.log(), cause);
    }
    assert_eq!((elsewhere.tell("requests"), world.started().len()), (json!([]), 0));

    world.sign(&format!("issuer add {} --client robot -r work --jwks-uri {keys}", issuer.url));
    let served = world.serve("");
    echo(&served, &signed(&mut elsewhere, &served, json!({}), posing)).is(200);
}

#[test]
fn a_change_of_issuers_is_not_taken_for_the_reversal_before_it() {
    let world = world();
    world.write("more.toml", "[[boundaries]]\ntool = 's:die'");
    let change = world.sign("policy change --add more.toml --reason trial");
    world.sign(&format!("policy revert {} --reason over", change["id"].as_str().unwrap()));
    world.sign("issuer add https://login.example --client robot -r work");
    world.audited();
    assert_eq!(world.text("all.jsonl").matches(r#""reverts":"sha256:"#).count(), 1);
}

#[test]
fn an_issuer_that_asks_for_a_pause_gets_it() {
    let (_world, mut issuer, served) = trusting();
    let (token, place) =
        (token(&mut issuer, &served, "robot"), "/.well-known/oauth-authorization-server");
    let busy = json!({ "status": 429, "headers": { "retry-after": "300" } });
    issuer.step("plant", json!({ "paths": { place: busy } }));
    echo(&served, &token).is(503);
    // Longer than the usual pause.
    std::thread::sleep(std::time::Duration::from_secs(6));
    echo(&served, &token).is(503);
    assert_eq!(issuer.tell("requests"), json!(["/token", place]));
}
