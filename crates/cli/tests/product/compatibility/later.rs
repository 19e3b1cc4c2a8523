//! Each stored format, with its version raised.

use std::fs;

use serde_json::json;

use crate::wire::Wire;
use crate::world::{REMIT, World};
use crate::{component, has};

const ECHO: &str = "[[writes]]\ntool = 's:echo'\n";

/// With the version of one kind raised in a file, a command says so, and leaves the file as it is.
#[track_caller]
fn refuses(world: &World, (file, kind): (&str, &str), words: &str, status: i32) {
    let old = fs::read_to_string(world.path(file)).unwrap();
    let (start, rest) = old.split_at(old.find(&format!("\"{kind}\"")).unwrap());
    let (between, rest) = rest.split_once("\"version\":").unwrap();
    let new = format!("{start}{between}\"version\":{}", rest.replacen('1', "2", 1));
    world.write(file, &new);
    let (code, errors, lines) = Wire::to(world.command(REMIT).args(words.split(' '))).close();
    assert_eq!(code, Some(status), "{errors}");
    has(lines.concat() + &errors, &format!("this {kind} has version 2, which this release"));
    assert_eq!(fs::read_to_string(world.path(file)).unwrap(), new);
    world.write(file, old);
}

fn only_json_in(world: &World, folder: &str) -> String {
    let names = fs::read_dir(world.path(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    let name = names.map(|name| name.into_string().unwrap()).find(|name| name.ends_with(".json"));
    format!("{folder}/{}", name.unwrap())
}

#[test]
fn the_homes_files() {
    let world = World::with(&format!("{ECHO}ask = true"));
    refuses(&world, ("home/trust.json", "trust"), "receipts", 2);

    world.write("home/store.json", r#"{"kind":"store","version":1}"#);
    refuses(&world, ("home/store.json", "store"), "receipts", 2);

    world.run("key new away.pem --no-passphrase").exits(0);
    world.sign("enrol reviewer away --key away.pem");
    refuses(&world, (&only_json_in(&world, "home/keys"), "key-reference"), "doctor --json", 1);

    world.run("transparency keep kept").exits(0);
    refuses(&world, ("home/keep.json", "kept-checkpoint"), "receipts", 2);

    world.run("setup claude-code --receipt work --yes").exits(0);
    let record = only_json_in(&world, "home/setup");
    refuses(&world, (&record, "setup"), "setup claude-code --undo --yes", 2);

    drop(world.serve(""));
    refuses(&world, ("home/console.json", "console"), "serve --listen 0", 2);
    #[cfg(target_os = "linux")]
    refuses(&world, ("home/console.json", "console"), "run -r work -- true", 2);

    // No announcement changes a verdict.
    world.run("announce -- true").exits(0);
    world.write("server.py", fs::read(component("catalogue_server.py")).unwrap());
    world.write("tools.json", r#"{"tools":[{"name":"echo"}]}"#);
    let call = "call -r work s:echo -- python3 server.py tools.json";
    refuses(&world, ("home/announce.json", "announcer"), call, 1);
}

#[test]
fn a_memo_is_not_taken_for_damage() {
    let world = World::with(ECHO);
    world.token("app --role operator");
    let raise = r#"UPDATE memos SET value = replace(value, '"version":1', '"version":2'); COMMIT"#;
    world.lock_store().execute_batch(raise).unwrap();
    let refusal = world.run("token list").exits(2).err;
    has(&refusal, "this token has version 2");
    assert!(!refusal.contains("damaged"), "{refusal}");
}

#[test]
fn an_export_and_its_trust_file() {
    let world = World::with(ECHO);
    world.check(&[json!({ "tool": "s:echo" })]);
    world.audited();
    let audit = "audit all.jsonl --trust trust.json";
    refuses(&world, ("trust.json", "trust"), audit, 2);
    for kind in ["export", "export-head"] {
        refuses(&world, ("all.jsonl", kind), audit, 1);
    }
}

#[test]
fn a_witnesss_folder_and_a_monitors() {
    let world = World::with(ECHO);
    let log = world.run("transparency --json").exits(0).json()["key"].take();
    let log = log.as_str().unwrap();
    let witness = format!("witness --json --listen 0 --name w --state w --log {log}");
    Wire::to(world.command(REMIT).args(witness.split(' '))).next();
    refuses(&world, ("w/state.json", "witness-state"), &witness, 2);

    let monitor = format!("monitor tiles --log {log} --state m");
    world.run("tiles tiles").exits(0);
    world.run(&monitor).exits(0);
    refuses(&world, ("m/state.json", "monitor-state"), &monitor, 2);
}
