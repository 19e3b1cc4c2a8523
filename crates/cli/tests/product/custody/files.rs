//! Key files outside the home, and members whose private key the gate never sees.

use std::fs;

use serde_json::json;

use super::*;

#[test]
fn every_key_can_be_a_file_of_ones_own() {
    let world = World::empty();
    secret_file(&world, "pass", "open sesame 7f3a");
    world.run("key new owner.pem --algorithm es256 --new-passphrase-file pass").exits(0);
    world.run("key new agent.pem --no-passphrase").exits(0);
    tool(&world, "openssl genpkey -algorithm ed25519 -out log.pem");
    world.run("init --owner-key owner.pem --log-key log.pem --passphrase-file pass").exits(0);
    let shown = whole_journey(&world, "agent.pem", "--passphrase-file pass");
    is_nowhere(&world, &shown, "open sesame 7f3a");

    // A person's key may be away, and is found again wherever it has moved.
    fs::rename(world.path("owner.pem"), world.path("moved.pem")).unwrap();
    has(finding(&world.run("doctor --json").exits(0).json(), "signing", "owner"), "unknown");
    has(world.run("grant work.toml --yes --passphrase-file pass").exits(2).err, "owner.pem");
    world.run("key link moved.pem --passphrase-file pass").exits(0);
    world.sign("grant work.toml --passphrase-file pass");
}

#[test]
fn an_agent_is_enrolled_by_its_public_half_and_calls_with_the_key_in_its_environment() {
    let (mut gate, mut agent) = (World::with(""), World::empty());
    let public = agent.run("key new agent.pem --no-passphrase").exits(0).out;
    has(agent.run("key new agent.pem --no-passphrase").exits(2).err, "overwrites nothing");
    let file = agent.path("agent.pem");
    set(&mut agent, "REMIT_AGENT_KEY", &file);
    assert_eq!(agent.run("key public").exits(0).out, public);
    has(
        finding(&agent.run("doctor --json").exits(0).json(), "signing", "REMIT_AGENT_KEY"),
        "exposed",
    );
    assert!(!fs::exists(agent.path("home")).unwrap());

    gate.write("worker.json", public);
    gate.sign("enrol agent worker --public-key worker.json");
    gate.grant("work", "holder = 'worker'\n[[reads]]\ntool = ['s:echo', 's:say']");
    let call = json!({ "tool": "s:echo" });
    let by_name = gate.feed("check --receipt work --agent worker", call.to_string().as_bytes());
    assert_eq!(by_name.verdicts(), ["GATE_UNAVAILABLE"]);
    has(by_name.err, "not on this machine");

    set(&mut gate, "REMIT_AGENT_KEY", &file);
    assert_eq!(gate.check(std::slice::from_ref(&call)), ["allow"]);
    gate.write("part.toml", "expires = '5m'\nholder = 'agent'\n[[reads]]\ntool = 's:say'");
    gate.sign("delegate --parent work part.toml");
    gate.run("key new stranger.pem --no-passphrase").exits(0);
    set(&mut gate, "REMIT_AGENT_KEY", "stranger.pem");
    assert_eq!(gate.check(&[call]), ["UNTRUSTED_AGENT"]);
    gate.audited();
}

#[test]
fn a_member_rotates_to_a_public_key_in_any_usual_form() {
    let world = World::with("");
    world.sign("enrol reviewer ann --no-passphrase");
    tool(&world, "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out ann.pem");
    tool(&world, "openssl pkey -in ann.pem -pubout -out ann.pub");
    world.sign("rotate ann --public-key ann.pub");
    let listed = world.run("key --json").exits(0).lines().remove(2);
    assert_eq!(listed["publicKey"], world.run("key public ann.pem").exits(0).json());
    assert_eq!(listed["reference"], Value::Null);
    assert_eq!(fs::read_dir(world.path("home/keys")).unwrap().count(), 3);

    tool(&world, "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out wide.pem");
    tool(&world, "openssl pkey -in wide.pem -pubout -out wide.pub");
    world.write("log.json", world.run("trust").json()["log"]["publicKey"].to_string());
    let mut disguised = world.run("trust").json()["log"]["publicKey"].take();
    disguised["passkey"] =
        json!({ "credentialId": "AQ", "rpId": "localhost", "origin": "http://localhost" });
    world.write("disguised.json", disguised.to_string());
    world.write("junk", b"\xff\0{");
    for (file, words) in [
        ("ann.pem", "holds a private key"),
        ("wide.pub", "takes no other"),
        ("log.json", "in use here already"),
        ("disguised.json", "in use here already"),
        ("junk", "not one public key"),
    ] {
        has(world.run(&format!("enrol agent new --public-key {file} --yes")).exits(2).err, words);
    }
    has(
        world.run("enrol reviewer twin --public-key ann.pub --yes").exits(2).err,
        "is, or once was, ann's",
    );
    has(world.run("key link ann.pub").exits(2).err, "not an Ed25519 or P-256 private key");
    has(world.run("rotate ann --no-passphrase --yes").exits(0).out, "a new key file here");
    world.audited();
}

#[test]
fn a_key_that_cannot_serve_is_refused_before_anything_is_made() {
    let world = World::empty();
    secret_file(&world, "pass", "open sesame");
    world.run("key new locked.pem --new-passphrase-file pass").exits(0);
    world.run("key new plain.pem --no-passphrase").exits(0);
    world.run("key new p256.pem --no-passphrase --algorithm es256").exits(0);
    init_refuses(&world, "--no-passphrase --log-key locked.pem", "nobody to type it");
    init_refuses(&world, "--no-passphrase --log-key p256.pem", "must be Ed25519");
    init_refuses(&world, "--owner-key plain.pem --log-key plain.pem", "must differ");
    init_refuses(&world, "--owner-key missing.pem", "missing.pem");
    init_refuses(&world, "--owner-key pass", "PKCS#8");
    tool(&world, "openssl ecparam -name prime256v1 -genkey -out sec1.pem");
    init_refuses(&world, "--owner-key sec1.pem", "openssl pkcs8 -topk8");
    tool(&world, "ssh-keygen -q -t ed25519 -N sesame -f id_ed25519");
    init_refuses(&world, "--owner-key id_ed25519", "ssh-add");
    tool(&world, "openssl genpkey -algorithm ed448 -aes256 -pass file:pass -out ed448.pem");
    init_refuses(&world, "--owner-key ed448.pem --passphrase-file pass", "not an Ed25519 or P-256");
    let pin = "--owner-key pkcs11:object=k?module-path=m.so&pin-value=7f3a9c";
    assert!(!init_refuses(&world, pin, "pin-source").contains("7f3a9c"));

    world.run("init --no-passphrase").exits(0);
    has(world.run("key link plain.pem").exits(2).err, "neither the log's nor a member's");
    let locked = "enrol agent a --key locked.pem --new-passphrase-file pass --yes";
    has(world.run(locked).exits(2).err, "nobody to type it");
}

#[test]
fn a_stored_reference_is_versioned_private_and_pinned() {
    let world = World::empty();
    world.run("key new log.pem --no-passphrase").exits(0);
    world.run("init --no-passphrase --log-key log.pem").exits(0);
    let stored = fs::read_to_string(world.path("home/keys/log.json")).unwrap();
    let mut later: Value = serde_json::from_str(&stored).unwrap();
    assert_eq!(
        later,
        json!({ "kind": "key-reference", "version": 1, "reference": world.path("log.pem") })
    );
    later["version"] = 2.into();
    world.write("home/keys/log.json", later.to_string());
    has(world.run("log").exits(2).err, "not a key reference");
    world.run("key link log.pem").exits(0);

    tool(&world, "chmod 666 home/keys/log.json");
    has(world.run("log").exits(2).err, "chmod 600");
    tool(&world, "chmod 600 home/keys/log.json");
    tool(&world, "openssl genpkey -algorithm ed25519 -out log.pem");
    has(world.run("log").exits(2).err, "in the place of key");
}

#[test]
fn a_key_file_that_went_through_an_editor_is_the_same_key() {
    let world = World::empty();
    let public = world.run("key new key.pem --no-passphrase").exits(0).out;
    let pem = fs::read_to_string(world.path("key.pem")).unwrap();
    for saved in [format!("\u{feff}{}", pem.replace('\n', "\r\n")), format!("\n{pem}\n \n")] {
        world.write("key.pem", saved);
        assert_eq!(world.run("key public key.pem").exits(0).out, public);
    }
}
