//! A store that fails gives a denial and a clear error, and loses nothing.

use std::fs;

use serde_json::json;

use crate::has;
use crate::scripted::{RULES, call, refused};
use crate::world::{REMIT, Ran, World};

const CALL: &[u8] = b"{\"tool\":\"s:echo\"}\n";

fn sql(world: &World, statement: &str) {
    rusqlite::Connection::open(world.path("home/store.sqlite3"))
        .unwrap()
        .execute_batch(statement)
        .unwrap();
}

#[track_caller]
fn denies(world: &World, error: &str) {
    let ran = world.feed("check --receipt work", CALL).exits(2);
    assert_eq!(
        (&ran.json()["decision"], &ran.json()["reason"]),
        (&json!("deny"), &json!("GATE_UNAVAILABLE"))
    );
    has(ran.err, error);
}

#[test]
fn a_full_disk_denies_and_all_that_was_allowed_is_in_the_log() {
    let world = World::with(RULES);
    world.write(
        "calls",
        format!("{}\n", json!({ "tool": "s:echo", "arguments": { "a": "x".repeat(20_000) } }))
            .repeat(100),
    );
    world.write("small/.keep", "");
    // A file system of one megabyte, which only this script can see.
    let script = r#"set -e; mount -t tmpfs -o size=1m tmpfs small; cp -a home/. small; rm -r home
        REMIT_HOME=small "$0" check --receipt work < calls || status=$?; cp -a small home; exit $status"#;
    let ran = Ran::of(
        world.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", script, REMIT]),
        b"",
    )
    .exits(2);
    has(&ran.err, "the disk is full");
    let verdicts = ran.verdicts();
    let allowed = verdicts.iter().filter(|verdict| *verdict == "allow").count();
    assert!(allowed > 0 && verdicts.len() == 100 && verdicts[99] == "GATE_UNAVAILABLE");

    assert_eq!(world.audited()["decisions"]["allow"], allowed);
    world.feed("check --receipt work", CALL).exits(0);
}

#[test]
fn a_limit_on_file_size_denies_and_spends_nothing() {
    let world = World::with("[[writes]]\ntool = 's:echo'\nmax_calls = 1");
    let large = json!({ "tool": "s:echo", "arguments": { "a": "x".repeat(1 << 20) } });
    let mut limited = world.command("sh");
    limited.args(["-c", "ulimit -f 400; exec \"$0\" check --receipt work", REMIT]);
    let ran =
        Ran::of(&mut limited, &[format!("{large}\n").as_bytes(), CALL, CALL].concat()).exits(2);
    assert_eq!(ran.verdicts(), ["GATE_UNAVAILABLE", "allow", "BUDGET_EXHAUSTED"]);
    assert_eq!(world.audited()["entries"], 4);
}

#[test]
fn a_locked_store_denies_until_it_is_free() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    let lock = world.lock_store();
    gateway.send(call(1, "echo", json!({})));
    denies(&world, "the store is locked");
    refused(&gateway.next(), "GATE_UNAVAILABLE");
    assert_eq!(world.run("log --json").exits(0).lines().len(), 2);
    drop(lock);
    assert_eq!(gateway.ask(call(2, "echo", json!({})))["result"]["got"]["name"], "echo");
    has(gateway.close().1, "the store is locked");
    assert_eq!(world.seen().len(), 1);
}

#[test]
fn a_damaged_file_denies_and_is_left_as_it_is() {
    let world = World::with(RULES);
    let path = world.path("home/store.sqlite3");
    let whole = fs::read(&path).unwrap();
    let scrambled = [&whole[..4096], &vec![0xab; whole.len() - 4096]].concat();
    for damaged in [
        &b"not a database, though long enough to hold the header of one".repeat(9)[..],
        &whole[..5000],
        &scrambled,
        b"",
    ] {
        fs::write(&path, damaged).unwrap();
        denies(&world, "the store is damaged");
        has(world.run("log").exits(2).err, "the store is damaged");
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
    fs::remove_file(&path).unwrap();
    denies(&world, "its file is missing");
    fs::write(&path, whole).unwrap();
    world.feed("check --receipt work", CALL).exits(0);
}

#[test]
fn an_edited_store_denies() {
    for (edit, error) in [
        (
            "UPDATE entries SET record = replace(record, 's:hold', 's:gold')",
            "entry 1 does not match its hash",
        ),
        ("UPDATE entries SET signature = zeroblob(64)", "not signed by the log's key"),
        ("DELETE FROM entries WHERE idx = 0", "damaged"),
        ("UPDATE receipts SET anchor = 0", "is not in the log"),
        ("DROP TABLE spent", "damaged"),
        ("PRAGMA user_version = 99", "the store has format 99"),
    ] {
        let world = World::with(RULES);
        sql(&world, edit);
        denies(&world, error);
    }
}

#[test]
fn an_edited_entry_is_not_exported_and_the_last_export_is_kept() {
    let world = World::with(RULES);
    world.feed("check --receipt work", CALL).exits(0);
    world.audited();
    sql(&world, "UPDATE entries SET time = time + 1 WHERE idx = 2");
    has(world.run("export --out all.jsonl").exits(2).err, "entry 2 does not match its hash");
    world.run("audit all.jsonl --trust trust.json").exits(0);
    has(world.run("export --out home/store.sqlite3").exits(2).err, "remit's own files");
}

#[test]
fn a_revocation_undone_in_the_store_is_caught_by_the_audit() {
    let world = World::with(RULES);
    world.run("revoke work --yes").exits(0);
    world.audited();
    sql(&world, "UPDATE receipts SET revoked = NULL, cascades = 0");
    world.feed("check --receipt work", CALL).exits(0);
    world.run("export --out all.jsonl").exits(0);
    has(
        world.run("audit all.jsonl --trust trust.json").exits(1).out,
        "line 5: the gate recorded allow for s:echo, but the receipt gives deny (RECEIPT_REVOKED)",
    );
}

#[test]
fn a_running_gateway_notices_a_store_that_is_cut_back_or_replaced() {
    let world = World::with(RULES);
    let mut gateway = world.gateway("");
    gateway.ask(call(1, "hold", json!({})));
    sql(&world, "DELETE FROM entries WHERE idx = 2");
    refused(&gateway.ask(call(2, "echo", json!({}))), "GATE_UNAVAILABLE");
    fs::remove_dir_all(world.path("home")).unwrap();
    refused(&gateway.ask(call(3, "echo", json!({}))), "GATE_UNAVAILABLE");
    let (_, errors, _) = gateway.close();
    has(&errors, "entries that it held before are gone");
    has(&errors, "deleted or replaced");
}

#[test]
fn a_gate_killed_in_mid_flow_loses_no_answer_that_it_gave() {
    let world = World::with("[[writes]]\ntool = 's:echo'\nmax_calls = 100000");
    let mut answered = 0;
    for round in 1..=5 {
        let mut check =
            crate::wire::Wire::to(world.command(REMIT).args(["check", "--receipt", "work"]));
        check.send("{\"tool\":\"s:echo\"}\n".repeat(1000));
        (0..round * 7).for_each(|_| drop(check.line()));
        check.child.kill().unwrap();
        answered += round * 7 + check.close().2.len() as u64;
    }
    let logged = world.audited()["decisions"]["allow"].as_u64().unwrap();
    assert!((answered..=answered + 5).contains(&logged), "{answered} answered, {logged} logged");
    has(world.run("show work").out, &format!("used so far: {logged} of"));
}

/// The kernel drops a process's locks on a file when it closes any descriptor of that file.
#[cfg(target_os = "linux")]
#[test]
fn a_pinned_path_that_leads_to_the_store_does_not_cost_the_gate_its_locks() {
    let world = World::with("");
    world.write("pinned.txt", "left==1\n");
    world.grant("work", "dependencies = ['pinned.txt']\n[[writes]]\ntool = 's:echo'");
    let mut gate = crate::wire::Wire::to(world.command(REMIT).args(["check", "-r", "work"]));
    assert_eq!(gate.ask(json!({ "tool": "s:echo" }))["decision"], "allow");
    let descriptors = format!("/proc/{}/fdinfo", gate.child.id());
    let locked_files = || {
        let about = fs::read_dir(&descriptors).unwrap().flatten();
        let about = about.filter_map(|entry| fs::read_to_string(entry.path()).ok());
        about.filter(|about| about.contains("POSIX")).count()
    };
    assert_eq!(locked_files(), 2);
    for file in ["store.sqlite3", "store.sqlite3-shm"] {
        fs::remove_file(world.path("pinned.txt")).unwrap();
        std::os::unix::fs::symlink(format!("home/{file}"), world.path("pinned.txt")).unwrap();
        assert_eq!(gate.ask(json!({ "tool": "s:echo" }))["reason"], "DEPENDENCY_DRIFT");
        assert_eq!(locked_files(), 2, "{file}");
    }
}

#[test]
fn hooks_leave_a_short_journal_which_holds_every_decision() {
    let (world, host) = (World::with(RULES), remit_hooks::Host::ClaudeCode);
    for _ in 0..60 {
        assert_eq!(world.hook(host, &world.before_mcp(host, "echo", json!({}))), "allow");
    }
    assert!(fs::metadata(world.path("home/store.sqlite3-wal")).unwrap().len() < 512 << 10);
    assert_eq!(world.audited()["entries"], 62);
}
