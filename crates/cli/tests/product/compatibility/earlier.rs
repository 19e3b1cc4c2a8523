//! The folders in `tests/compatibility`, each written once by the release that it is named after.
//!
//! A failure here means that people's logs would no longer open or audit. Mend the code, not the folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use remit_core::Time;
use serde_json::{Value, json};

use crate::has;
use crate::served::Sender;
use crate::stores::Cluster;
use crate::wire::Wire;
use crate::world::{REMIT, Ran, World, clock};

const YEAR: i64 = 365 * 24 * 3600;

/// A copy of each release's folder, on a clock that reads a minute after it was written.
fn releases() -> Vec<World> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/compatibility");
    let folders = fs::read_dir(all).unwrap().map(|entry| entry.unwrap().path());
    let copy = |folder: std::path::PathBuf| {
        let mut world = World::empty();
        Ran::of(world.command("cp").arg("-R").arg(folder.join(".")).arg("."), b"").exits(0);
        // Git keeps no permissions.
        Ran::of(world.command("chmod").args(["-R", "go-rwx", "."]), b"").exits(0);
        set_clock(&mut world, 60);
        world
    };
    let worlds = Vec::from_iter(folders.filter(|folder| folder.join("home").is_dir()).map(copy));
    assert!(!worlds.is_empty());
    worlds
}

fn set_clock(world: &mut World, seconds_later: i64) {
    let head = lines(world, "all.jsonl").pop().unwrap();
    let written: Time = serde_json::from_value(head["body"]["issuedAt"].clone()).unwrap();
    let offset = (written.millis() - remit_gate::now().millis()) / 1000 + seconds_later;
    world.env = clock(&format!("{offset:+}")).into();
}

fn read(world: &World, name: &str) -> String {
    fs::read_to_string(world.path(name)).unwrap()
}

fn lines(world: &World, name: &str) -> Vec<Value> {
    read(world, name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each of these calls has its verdict only if some part of the old state was understood.
fn go_on(world: &World) {
    let before = world.audited()["entries"].as_u64().unwrap();
    let next = lines(world, "next.jsonl");
    for line in &next {
        let words = format!("check {}", line["options"].as_str().unwrap());
        let ran = world.feed(&words, line["call"].to_string().as_bytes());
        assert_eq!(json!(ran.verdicts()), json!([line["verdict"]]), "{line}: {}", ran.err);
    }
    assert!(next.len() > 10);
    assert_eq!(world.audited()["entries"], before + next.len() as u64);
}

#[test]
fn the_evidence_audits_whole_on_any_date() {
    for mut world in releases() {
        let then: Value = serde_json::from_str(&read(&world, "audit.json")).unwrap();
        fs::remove_dir_all(world.path("home")).unwrap();
        for years in [-5, 0, 50] {
            set_clock(&mut world, years * YEAR);
            let now = world.run("audit all.jsonl --trust trust.json --json").exits(0).json();
            for figure in ["entries", "root", "decisions", "approvalsUsed", "launches", "outside"] {
                assert!(!then[figure].is_null() && now[figure] == then[figure], "{figure}: {now}");
            }
            for file in ["one.jsonl", "entry.tlog-proof", "chain-proof.json", "data-flow.json"] {
                world.run(&format!("verify {file} --trust trust.json")).exits(0);
            }
        }
    }
}

#[test]
fn the_evidence_holds_each_kind_of_record_but_the_kernels() {
    let kind = |line: Value| {
        let record = &line["record"];
        record.get("body").unwrap_or(record)["kind"].as_str().map(str::to_owned)
    };
    let worlds = releases();
    let found = worlds.iter().flat_map(|world| lines(world, "all.jsonl")).filter_map(kind);
    let found = BTreeSet::from_iter(found);
    let wanted = "anchor-confirmation approval attestation decision enrolment erasure manifest \
                  model-commitment model-reauthorization outcome policy reading receipt \
                  reconciliation refused-delegation reinstatement revocation tool-drift verification";
    let missing = Vec::from_iter(wanted.split(' ').filter(|kind| !found.contains(*kind)));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_home_goes_on_where_it_stopped() {
    for mut world in releases() {
        world.run("checkpoint --against entry.tlog-proof").exits(0);
        let [waiting] = &world.pending()[..] else { panic!("one request waits") };
        world.sign(&format!("approve {waiting} --as stores --passphrase-file passphrase"));
        let call = json!({ "tool": "shop:cancel", "arguments": { "order": "waiting" } });
        world.feed("check -r asking", call.to_string().as_bytes()).exits(0);
        go_on(&world);
        has(world.run("key").exits(0).out, "away.pem");
        world.serve("").get(&Sender::Token(read(&world, "token")), "/v1/receipts").is(200);

        set_clock(&mut world, 50 * YEAR);
        let call = json!({ "tool": "shop:list" });
        let lapsed = world.feed("check -r passkey", call.to_string().as_bytes());
        assert_eq!(lapsed.verdicts(), ["RECEIPT_EXPIRED"]);
        world.grant("work", "[[reads]]\ntool = 'shop:list'");
        assert_eq!(world.check(&[call]), ["allow"]);
        world.audited();
    }
}

#[test]
fn a_hooks_open_call_and_a_sealed_token_are_still_there() {
    for mut world in releases() {
        let ended = world.feed("hook claude-code -r hooked", read(&world, "after.json").as_bytes());
        assert_eq!(ended.exits(0).err, "");
        // The token is stored, so nobody is asked.
        world.env.push(("KEY".into(), "only-for-this-fixture".into()));
        assert_eq!(
            world.run("login docs --json").exits(0).json()["granted"],
            json!(["more", "read"])
        );
    }
}

#[test]
fn what_setup_did_can_be_undone() {
    for world in releases() {
        world.write(".mcp.json", read(&world, "wrapped.json"));
        world.sign("setup claude-code --undo");
        assert_eq!(read(&world, ".mcp.json"), r#"{"mcpServers": {"notes": {"command": "cat"}}}"#);
    }
}

#[test]
fn the_home_goes_on_in_postgres() {
    for world in releases() {
        let cluster = Cluster::start();
        world.run(&format!("store move {}", cluster.url())).exits(0);
        go_on(&world);
    }
}

/// These two name places on one machine, so they stand here as the first release wrote them.
#[test]
fn the_files_that_point_elsewhere_are_followed() {
    let (cluster, world) = (Cluster::start(), releases().remove(0));
    world.run(&format!("store move {}", cluster.url())).exits(0);
    world.run("transparency keep kept").exits(0);
    fs::rename(world.path("kept"), world.path("moved")).unwrap();
    let before = read(&world, "moved");
    for (name, pointer) in [
        ("store", json!({ "kind": "store", "version": 1, "url": cluster.url() })),
        ("keep", json!({ "kind": "kept-checkpoint", "version": 1, "file": world.path("moved") })),
    ] {
        world.write(&format!("home/{name}.json"), pointer.to_string());
    }
    go_on(&world);
    assert_ne!(read(&world, "moved"), before);
}

#[test]
fn every_entry_can_be_shown() {
    for world in releases() {
        for words in ["log", "receipts", "policy history", "denials", "report --out report.html"] {
            world.run(words).exits(0);
        }
        let entries = world.run("log --json").exits(0).lines();
        let decisions = Vec::from_iter(entries.iter().filter(|entry| entry["kind"] == "decision"));
        assert!(decisions.len() > 20);
        for decision in decisions {
            world.run(&format!("why {}", decision["entry"])).exits(0);
        }
    }
}

#[test]
fn the_witness_and_the_monitor_remember() {
    for world in releases() {
        let trust: Value = serde_json::from_str(&read(&world, "trust.json")).unwrap();
        let size = lines(&world, "audit.json")[0]["logSize"].as_u64().unwrap();
        let log = world.run("transparency --json").exits(0).json()["key"].take();
        let mut witness = world.command(REMIT);
        witness.args("witness --json --listen 0 --name witness.example --state witness".split(' '));
        let mut witness = Wire::to(witness.args(["--log", log.as_str().unwrap()]));
        let started = witness.next();
        assert_eq!(started["key"], trust["transparency"]["witnesses"][0]["key"]);
        let [key, url] = ["key", "url"].map(|name| started[name].as_str().unwrap());
        let origin = remit_core::Digest::of(trust["log"]["origin"].as_str().unwrap().as_bytes());
        let last = format!("{url}/{}/checkpoint", origin.hex());
        let client =
            remit_web::blocking(&last.parse().unwrap(), std::time::Duration::from_secs(60));
        let last = crate::served::Reply::to(client.build().unwrap().get(last)).is(200).text;
        assert!(last.lines().nth(1).unwrap().parse::<u64>().unwrap() >= size);
        world.sign(&format!("transparency add-witness {key} {url}"));
        world.run("checkpoint").exits(0);

        world.run("tiles tiles").exits(0);
        let seen =
            world.run("monitor tiles --trust trust.json --state monitor --json").exits(0).json();
        assert_eq!(seen["added"], seen["size"].as_u64().unwrap() - size);
    }
}
