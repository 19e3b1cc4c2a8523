//! `remit setup` on settings as people save them, and on those under which a host would skip the hooks.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::SHELL;
use crate::has;
use crate::world::World;

const CLAUDE: &str = ".claude/settings.local.json";
const CODEX: &str = ".codex/hooks.json";
const CURSOR: &str = ".cursor/hooks.json";
const GEMINI: &str = ".gemini/settings.json";

/// Why no hook would run, after a setup in which one file holds some text.
fn obstacles(world: &World, host: &str, file: &str, text: &str) -> String {
    world.write(file, text);
    let ran = world.run(&format!("setup {host} -r work --yes")).exits(0);
    let said = world.sign(&format!("setup {host} -r work"))["obstacles"].take();
    let said: String = said.as_array().unwrap().iter().filter_map(Value::as_str).collect();
    assert_eq!(ran.out.contains("Done."), said.is_empty(), "{}", ran.out);
    has(&ran.err, &said);
    world.sign(&format!("setup {host} --undo"));
    assert_eq!(world.text(file), text);
    fs::remove_file(world.path(file)).unwrap();
    said
}

#[test]
fn a_file_that_its_host_would_skip_is_named_with_the_cause() {
    let world = World::with(SHELL);
    let (comment, comma) = ("{\n// mine\n}\n", "{\n\"description\": [\"mine\",]\n}\n");
    for (host, file, text, cause) in [
        ("claude-code", CLAUDE, comment, "Comments are not allowed on line 2"),
        ("claude-code", CLAUDE, comma, "Trailing commas"),
        ("codex", CODEX, comment, "Comments"),
        ("codex", CODEX, comma, "Trailing commas"),
        ("codex", CODEX, "\u{feff}{}", "byte order mark"),
        ("codex", CODEX, r#"{"version": 1}"#, "`version` beside `hooks`"),
        ("cursor", CURSOR, comma, "Trailing commas"),
        ("cursor", CURSOR, "\u{feff}{}", "byte order mark"),
        ("cursor", CURSOR, r#"{"see": "https://a.example"}"#, "even in a string"),
        ("cursor", CURSOR, r#"{"a": "src/*.ts", "hooks": {}, "b": "**/x.ts"}"#, "even in a string"),
        ("gemini", GEMINI, comma, "Trailing commas"),
        ("gemini", GEMINI, "\u{feff}{}", "byte order mark"),
    ] {
        let said = obstacles(&world, host, file, text);
        [file, cause].into_iter().for_each(|part| has(&said, part));
    }
    for (host, file, text) in [
        ("claude-code", CLAUDE, "\u{feff}{\r\n}\r\n"),
        ("codex", CODEX, " \n"),
        ("codex", CODEX, r#"{"description": "mine"}"#),
        ("cursor", CURSOR, comment),
        ("cursor", CURSOR, r#"{"a": "src/**/x.ts"}"#),
        ("cursor", CURSOR, r#"{"see": "https:\/\/a.example"}"#),
        ("gemini", GEMINI, comment),
    ] {
        assert_eq!(obstacles(&world, host, file, text), "");
    }
    world.write("elsewhere.json", "");
    std::os::unix::fs::symlink(world.path("elsewhere.json"), world.path(CURSOR)).unwrap();
    has(obstacles(&world, "cursor", CURSOR, "{}"), "symbolic link");
}

#[test]
fn a_switch_that_turns_hooks_off_is_found_in_whichever_file_decides() {
    let world = World::with(SHELL);
    let (off, user) = (r#"{"disableAllHooks": true}"#, "user/.claude/settings.json");
    for (host, file, text, switch) in [
        ("claude-code", ".claude/settings.json", off, "disableAllHooks"),
        ("claude-code", user, off, "disableAllHooks"),
        ("claude-code", user, r#"{"env": {"CLAUDE_CODE_SIMPLE": "1"}}"#, "env.CLAUDE_CODE_SIMPLE"),
        ("codex", "user/.codex/config.toml", "[features]\nhooks = false", "features.hooks"),
        ("codex", ".codex/config.toml", "features.codex_hooks = false", "features.codex_hooks"),
        ("gemini", GEMINI, r#"{"hooksConfig": {"enabled": false}}"#, "hooksConfig.enabled"),
        (
            "gemini",
            "user/.gemini/settings.json",
            r#"{"hooksConfig": {"disabled": ["remit"]}}"#,
            "hooksConfig.disabled",
        ),
    ] {
        let said = obstacles(&world, host, file, text);
        [file, switch].into_iter().for_each(|part| has(&said, part));
    }
    world.write(user, off);
    assert_eq!(obstacles(&world, "claude-code", CLAUDE, r#"{"disableAllHooks": false}"#), "");
}

#[test]
fn a_rule_that_a_hosts_spelling_would_miss_is_named() {
    let world = World::with(&format!(
        "{SHELL}[[reads]]\ntool = ['s:*', 's:resources/read', 't:get-sum', 't:get_sum']
        [[boundaries]]\ntool = ['s:drop-*', 's:files.remove']"
    ));
    let warned = |host| world.run(&format!("setup {host} -r work --dry-run")).exits(0).err;
    has(warned("codex"), "s:drop-* as s:drop_*, s:files.remove as s:files_remove;");
    has(warned("claude-code"), "spell s:files.remove as s:files_remove;");
    assert!(!warned("gemini").contains("spell"));
}

#[test]
fn what_is_no_settings_file_is_refused_by_its_cause() {
    let world = World::with(SHELL);
    let refused = |cause| has(world.run("setup cursor -r work --yes").exits(2).err, cause);
    world.write(".cursor/mcp.json", b"{\0}\0");
    refused("not saved as UTF-8");
    world.write(".cursor/mcp.json", r#"{"port": 0x50}"#);
    refused("Hexadecimal");
    fs::File::create(world.path(".cursor/mcp.json")).unwrap().set_len((32 << 20) + 1).unwrap();
    refused("larger than 32 MiB");
    assert!(!fs::exists(world.path(".cursor/hooks.json")).unwrap());

    let servers = json!({ "mcpServers": { "s": { "command": "sh", "args": ["--port", 80] } } });
    world.write(".cursor/mcp.json", servers.to_string());
    has(world.sign("setup cursor -r work"), "`args` that are not all texts");
}

#[test]
fn a_link_to_a_file_that_is_not_there_yet_is_written_through() {
    let world = World::with(SHELL);
    ["dotfiles", ".codex"].into_iter().for_each(|name| fs::create_dir(world.path(name)).unwrap());
    symlink("../dotfiles/hooks.json", world.path(CODEX)).unwrap();
    world.sign("setup codex -r work");
    has(world.text("dotfiles/hooks.json"), "hook codex");
    world.sign("setup codex --undo");
    assert!(fs::symlink_metadata(world.path(CODEX)).unwrap().is_symlink());
    assert!(!fs::exists(world.path("dotfiles/hooks.json")).unwrap());
}
