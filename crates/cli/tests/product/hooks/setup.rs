//! `remit setup` adds hooks that work, and leaves the rest of a file alone.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use remit_hooks::Host::{self, ClaudeCode, Codex, Cursor, Gemini};
use serde_json::{Value, json};

use super::{OUT, SHELL, after, verdict};
use crate::has;
use crate::world::{REMIT, Ran, World};

const CLAUDE: &str = ".claude/settings.local.json";

/// A host's handler for the event before a call, and for the one after.
fn handlers(world: &World, host: Host) -> [Value; 2] {
    let (file, events) = match host {
        ClaudeCode => (CLAUDE, ["PreToolUse", "PostToolUse"]),
        Codex => (".codex/hooks.json", ["PreToolUse", "PostToolUse"]),
        Cursor => (".cursor/hooks.json", ["preToolUse", "postToolUse"]),
        Gemini => (".gemini/settings.json", ["BeforeTool", "AfterTool"]),
    };
    let settings: Value = world.text(file).parse().unwrap();
    events.map(|event| {
        let entry = settings["hooks"][event].as_array().unwrap().last().unwrap();
        if host == Cursor { entry.clone() } else { entry["hooks"][0].clone() }
    })
}

/// Runs a handler as a host does: by a shell, anywhere, and without remit's variables.
fn fire(handler: &Value, event: &Value) -> Ran {
    let mut shell = std::process::Command::new("/bin/sh");
    shell.env_clear().current_dir("/").args(["-c", handler["command"].as_str().unwrap()]);
    Ran::of(&mut shell, event.to_string().as_bytes())
}

#[test]
fn the_hooks_that_it_writes_decide_calls_and_end_before_the_host_gives_up() {
    let world = World::with(&format!("instructions = 'Be brief.'\n{SHELL}"));
    world.write("rules.md", "Be brief.");
    for host in Host::ALL {
        world.sign(&format!(
            "setup {} -r work --wait 100 --instructions-file rules.md",
            host.name()
        ));
        let ([first, last], listed) = (handlers(&world, host), world.shell(host, "ls"));
        assert_eq!(verdict(host, &fire(&first, &world.shell(host, "date")).exits(0)), OUT);
        assert_eq!(verdict(host, &fire(&first, &listed).exits(0)), "allow");
        assert_eq!(fire(&last, &after(host, &listed)).exits(0).err, "");
        has(&first["command"], "--wait 100");
        assert_eq!(first["timeout"], if host == Gemini { 130_000 } else { 130 });
    }
    assert_eq!(world.outcomes(), ["succeeded"; 4]);
    assert_eq!(handlers(&world, ClaudeCode)[0]["onFailure"], "block");
    assert_eq!(handlers(&world, Cursor)[0]["failClosed"], true);
    let cursor: Value = world.text(".cursor/hooks.json").parse().unwrap();
    assert_eq!(cursor["version"], 1);
    assert_eq!(cursor["hooks"]["beforeMCPExecution"], cursor["hooks"]["preToolUse"]);
}

#[test]
fn cursors_hook_takes_a_here_document_and_holds_nothing_like_a_comment() {
    let world = World::with(&format!("instructions = 'Be brief.'\n{SHELL}"));
    world.write("it's/*a", "Be brief.");
    let file = world.path("it's//*a");
    let setup = ["setup", "cursor", "-r", "work", "--yes", "--instructions-file", &file];
    Ran::of(world.command(REMIT).args(setup), b"").exits(0);
    let written = handlers(&world, Cursor)[0]["command"].as_str().unwrap().to_owned();
    for (line, expected) in [("ls", "allow"), ("date", OUT)] {
        let command = format!("{written} <<'END'\n{}\nEND", world.shell(Cursor, line));
        let ran = fire(&json!({ "command": command }), &Value::Null).exits(0);
        assert_eq!(verdict(Cursor, &ran), expected);
    }
    let mut remote = world.command(REMIT);
    let served = world.serve("");
    Ran::of(remote.env("REMIT_GATE", &served.url).args(setup), b"").exits(0);
    let text = world.text(".cursor/hooks.json");
    assert!(
        text.contains("REMIT_GATE=http:/") && !text.contains("//") && !text.contains("/*"),
        "{text}"
    );
}

#[test]
fn a_program_that_is_gone_or_killed_still_blocks() {
    let world = World::with(SHELL);
    world.sign("setup codex -r work");
    let written = handlers(&world, Codex)[0]["command"].as_str().unwrap().to_owned();
    for program in ["/nowhere/remit", "sh -c 'kill -9 $$'", "false"] {
        let handler =
            json!({ "command": written.replace(&*shlex::try_quote(REMIT).unwrap(), program) });
        has(fire(&handler, &world.shell(Codex, "ls")).exits(2).err, "remit: blocked");
    }
}

#[test]
fn it_shows_the_change_and_makes_it_only_when_agreed() {
    let world = World::with(SHELL);
    has(world.run("setup claude-code -r work --dry-run").exits(0).err, "+ PreToolUse: ");
    has(world.run("setup claude-code -r work").exits(2).err, "pass --yes");
    has(world.feed("setup claude-code -r work", b"n\n").exits(1).err, CLAUDE);
    has(world.run("setup claude-code -r wrok --yes").exits(2).err, "wrok");
    assert!(!fs::exists(world.path(".claude")).unwrap());
    world.feed("setup claude-code -r work", b"y\n").exits(0);
    assert_eq!(world.sign("setup claude-code -r work")["changed"], false);
    assert_eq!(world.sign("setup claude-code --undo")["changed"], true);
    assert!(!fs::exists(world.path(".claude")).unwrap());
    assert_eq!(world.sign("setup claude-code --undo")["changed"], false);

    world.grant("shop", "[[reads]]\ntool = 'shop:*'");
    has(world.run("setup codex -r shop --dry-run").exits(0).err, "no rule of \"shop\" lets Codex");
}

#[test]
fn a_file_keeps_its_layout_and_is_restored_to_the_byte() {
    let world = World::with(SHELL);
    let own = r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}"#;
    let plain = format!(
        "{{\n\t// mine\n\t\"big\": 12345678901234567890.10,\n\t\"hooks\": {{\"PreToolUse\": [{own}]}},\n}}\n"
    );
    for text in [
        plain.clone(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        String::new(),
        "{}".into(),
    ] {
        world.write(CLAUDE, &text);
        world.sign("setup claude-code -r work");
        let changed = world.text(CLAUDE);
        has(&changed, "hook claude-code");
        for part in ["\u{feff}", "\t// mine", "12345678901234567890.10", own] {
            assert_eq!(changed.contains(part), text.contains(part), "{changed}");
        }
        assert_eq!(changed.replace("\r\n", "").contains('\n'), !text.contains('\r'), "{changed:?}");
        world.sign("setup claude-code -r work");
        assert_eq!(world.text(CLAUDE), changed);
        world.sign("setup claude-code -r work --wait 5");
        assert_eq!(world.text(CLAUDE).matches("hook claude-code").count(), 3);
        world.sign("setup claude-code --undo");
        assert_eq!(world.text(CLAUDE), text);
    }
}

#[test]
fn undoing_keeps_what_was_changed_in_between() {
    let world = World::with(SHELL);
    world.sign("setup claude-code -r work");
    let mut settings: Value = world.text(CLAUDE).parse().unwrap();
    let own = json!({ "type": "command", "command": "lint" });
    settings["model"] = "small".into();
    settings["hooks"]["PreToolUse"][0]["hooks"].as_array_mut().unwrap().push(own.clone());
    world.write(CLAUDE, settings.to_string());
    world.sign("setup claude-code --undo");
    assert_eq!(
        world.text(CLAUDE).parse::<Value>().unwrap(),
        json!({ "model": "small", "hooks": { "PreToolUse": [{ "matcher": "*", "hooks": [own] }] } })
    );
}

#[test]
fn a_users_file_is_written_through_its_link_and_keeps_its_mode() {
    let mut world = World::with(SHELL);
    world.write("dotfiles/claude.json", r#"{"disableAllHooks": true}"#);
    fs::set_permissions(world.path("dotfiles/claude.json"), PermissionsExt::from_mode(0o640))
        .unwrap();
    fs::create_dir(world.path("moved")).unwrap();
    symlink("../dotfiles/claude.json", world.path("moved/settings.json")).unwrap();
    world.env.push(("CLAUDE_CONFIG_DIR".into(), world.path("moved")));
    has(
        world.sign("setup claude-code -r work --user"),
        "no hook runs while `disableAllHooks` is true",
    );
    has(world.text("dotfiles/claude.json"), "hook claude-code");
    assert_eq!(
        fs::metadata(world.path("dotfiles/claude.json")).unwrap().permissions().mode() & 0o777,
        0o640
    );
    assert!(fs::symlink_metadata(world.path("moved/settings.json")).unwrap().is_symlink());
}

#[test]
fn a_file_that_cannot_be_read_stops_every_change() {
    let world = World::with(SHELL);
    for (text, cause) in [
        (&b"{\"mcpServers\": {"[..], "line 1"),
        (b"[]", "not a JSON object"),
        (b"{\"mcpServers\": []}", "not a table of servers"),
        (b"{\"mcpServers\": {}, \"mcpServers\": {}}", "twice"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
    ] {
        world.write(".mcp.json", text);
        let error = world.run("setup claude-code -r work --yes").exits(2).err;
        [".mcp.json", cause].into_iter().for_each(|part| has(&error, part));
        assert!(!fs::exists(world.path(CLAUDE)).unwrap());
    }
    world.write(".mcp.json", "{}");
    for text in [r#"{"hooks": []}"#, r#"{"hooks": {"PreToolUse": {}}}"#, &"[".repeat(100_000)] {
        world.write(CLAUDE, text);
        has(world.run("setup claude-code -r work --yes").exits(2).err, CLAUDE);
        assert_eq!(world.text(CLAUDE), text);
    }
}
