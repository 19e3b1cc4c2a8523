//! Any change to an export fails its audit, and is named.

use std::fs;

use remit_core::Trust;
use serde_json::{Value, json};

use crate::has;
use crate::world::World;

/// A log in which two receipts' entries are mixed, with its trust and its two kinds of export.
fn evidence() -> (World, Trust, [Vec<String>; 2]) {
    let world = World::with("[[writes]]\ntool = 's:t'\nargs.n = { total = 5 }");
    world.grant("other", "[[reads]]\ntool = 'theirs:t'");
    for n in [2, 3, 4] {
        world.check(&[json!({ "tool": "s:t", "arguments": { "n": n, "note": "é\u{2028}" } })]);
        world.feed("check --receipt other", br#"{"tool":"theirs:t"}"#).exits(0);
    }
    world.run("revoke work --yes").exits(0);
    world.audited();
    world.run("export --receipt work --out one.jsonl").exits(0);
    let lines =
        |name| fs::read_to_string(world.path(name)).unwrap().lines().map(str::to_owned).collect();
    let (trust, exports) = (
        remit_gate::Home::read_trust(world.path("trust.json").as_ref()).unwrap(),
        ["all.jsonl", "one.jsonl"].map(lines),
    );
    (world, trust, exports)
}

/// The line that an audit blames, from 1.
#[track_caller]
fn blamed(lines: &[String], trust: &Trust) -> usize {
    let report = remit_audit::audit(
        lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes(),
        trust,
        remit_audit::Terms::default(),
    )
    .unwrap();
    assert!(!report.valid && !report.intact, "{lines:#?}");
    report.findings[0].line as usize
}

#[test]
fn every_changed_byte_fails_on_its_own_line() {
    let (_world, trust, exports) = evidence();
    for lines in exports {
        for (position, line) in lines.iter().enumerate() {
            for (at, byte) in
                line.bytes().enumerate().filter(|(_, byte)| byte.is_ascii()).step_by(3)
            {
                let mut changed = lines.clone();
                changed[position].replace_range(at..=at, if byte == b'1' { "2" } else { "1" });
                assert_eq!(blamed(&changed, &trust), position + 1, "{}", changed[position]);
            }
        }
    }
}

#[test]
fn every_dropped_added_or_moved_line_fails_at_the_place() {
    let (_world, trust, exports) = evidence();
    for lines in exports {
        let changed = |change: &dyn Fn(&mut Vec<String>)| {
            let mut lines = lines.clone();
            change(&mut lines);
            blamed(&lines, &trust)
        };
        for at in 0..lines.len() {
            assert_eq!(changed(&|lines| drop(lines.remove(at))), at + 1, "dropped {at}");
            assert_eq!(
                changed(&|lines| lines.insert(at, lines[at].clone())),
                at + 2,
                "repeated {at}"
            );
            assert_eq!(changed(&|lines| lines.truncate(at)), at + 1, "cut at {at}");
            assert_eq!(changed(&|lines| lines.insert(at, "{}".into())), at + 1, "added at {at}");
            if at > 0 {
                assert_eq!(changed(&|lines| lines.swap(at - 1, at)), at, "swapped {at}");
            }
        }
    }
}

#[test]
fn an_edit_with_its_hash_redone_is_still_named() {
    let (_world, trust, exports) = evidence();
    for lines in exports {
        for at in 1..lines.len() - 1 {
            let mut line: remit_audit::export::Line<Value> =
                serde_json::from_str(&lines[at]).unwrap();
            line.record["added"] = true.into();
            line.leaf =
                line.header().leaf(&line.salt, &remit_core::canonical::to_string(&line.record));
            let mut changed = lines.clone();
            changed[at] = json!(line).to_string();
            assert_eq!(blamed(&changed, &trust), at + 1);
        }
    }
}

#[test]
fn an_earlier_exports_head_does_not_close_a_later_one() {
    let (world, trust, [_, earlier]) = evidence();
    world.check(&[json!({ "tool": "s:t" })]);
    let mut later: Vec<String> =
        world.run("export --receipt work --out -").out.lines().map(str::to_owned).collect();
    later.truncate(later.len() - 2);
    later.push(earlier.last().unwrap().clone());
    assert_eq!(blamed(&later, &trust), 1);
}

#[test]
fn one_receipts_export_shows_nothing_of_another() {
    let (world, _, [all, one]) = evidence();
    let other = world.run("show other --json").json()["id"].as_str().unwrap().to_owned();
    assert!(
        all.concat().contains("theirs")
            && !one.concat().contains("theirs")
            && !one.concat().contains(&other)
    );
    let report = world.run("audit one.jsonl --trust trust.json --json").exits(0).json();
    assert_eq!((&report["entries"], &report["logSize"]), (&json!(6), &json!(10)));
    assert_eq!(report["decisions"], json!({ "allow": 2, "ask": 0, "deny": 1 }));
}

#[test]
fn an_export_passes_as_people_save_it_and_only_under_its_own_keys() {
    let (world, _, [all, _]) = evidence();
    world.write("saved.jsonl", format!("\u{feff}{}\r\n\r\n", all.join("\r\n")));
    world.write("saved.json", format!("\u{feff}{}", world.run("trust").out.replace('\n', "\r\n")));
    world.run("audit saved.jsonl --trust saved.json").exits(0);
    world.feed("audit - --trust trust.json", all.join("\n").as_bytes()).exits(0);

    let whole = all.join("\n");
    has(
        world.feed("audit - --trust trust.json", &whole.as_bytes()[..whole.len() - 9]).exits(1).out,
        "line 12: the export is cut off",
    );
    let theirs = World::with("").run("trust").json();
    world.write("theirs.json", theirs.to_string());
    has(world.run("audit all.jsonl --trust theirs.json").exits(1).out, "another log");
    let mut mixed = world.run("trust").json();
    mixed["owner"] = theirs["owner"].clone();
    world.write("mixed.json", mixed.to_string());
    has(
        world.run("audit all.jsonl --trust mixed.json").exits(1).out,
        "line 2: this policy should not have been logged",
    );
    has(world.run("audit all.jsonl --trust all.jsonl").exits(2).err, "not a trust file");
    has(world.run("audit missing --trust trust.json").exits(2).err, "cannot read missing");
}

#[test]
fn a_line_has_no_second_spelling() {
    let (_world, trust, [all, _]) = evidence();
    let signature = all.last().unwrap().parse::<Value>().unwrap()["signature"].take();
    let as_list = json!([signature["algorithm"], signature["value"]]);
    for (at, member, value) in [
        (0, "receipt", Value::Null),
        (3, "proof", Value::Null),
        (all.len() - 1, "signature", as_list),
    ] {
        let (mut changed, mut line) = (all.clone(), all[at].parse::<Value>().unwrap());
        line[member] = value;
        changed[at] = line.to_string();
        assert_eq!(blamed(&changed, &trust), at + 1);
    }
}

#[test]
fn an_export_that_was_printed_prettily_is_named_as_that() {
    let world = World::with("");
    let pretty =
        world.run("export --out -").exits(0).lines().into_iter().map(|line| format!("{line:#}\n"));
    world.write("pretty.json", String::from_iter(pretty));
    world.write("trust.json", world.run("trust").exits(0).out);
    has(
        world.run("audit pretty.json --trust trust.json").exits(1).out,
        "spread over several lines",
    );
}
