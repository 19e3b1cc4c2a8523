//! `remit setup` puts the gateway before configured MCP servers, and can take their tokens.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::scripted::{RULES, call, refused};
use crate::wire::Wire;
use crate::world::{REMIT, Ran, World};
use crate::{component, has};

const TOKEN: &str = "made-up-for-this-test";

/// The scripted server, which first writes down the token that it got.
fn server(env: Value) -> Value {
    let script = r#"printenv SHOP_TOKEN REGION >got; exec "$@""#;
    let [python, file] = [".venv/bin/python", "scripted_server.py"].map(component);
    json!({ "command": "sh", "args": ["-c", script, "sh", python, file, "seen.jsonl"], "env": env })
}

fn setup_in(world: &World, folder: &str, words: &str) -> Ran {
    let mut command = world.command(REMIT);
    command.current_dir(world.path(folder)).args(["setup", "claude-code", "--yes"]);
    Ran::of(command.args(words.split(' ')), b"")
}

fn with_token() -> Value {
    json!({ "mcpServers": { "s": server(json!({ "SHOP_TOKEN": TOKEN, "REGION": "eu" })) } })
}

fn entry(world: &World, file: &str) -> Value {
    match file.ends_with(".toml") {
        true => {
            toml_edit::de::from_str::<Value>(&world.text(file)).unwrap()["mcp_servers"]["s"].take()
        }
        false => world.text(file).parse::<Value>().unwrap()["mcpServers"]["s"].take(),
    }
}

/// Starts an entry as a host does, and sees that the gate stands before a server with its settings.
#[track_caller]
fn is_gated(world: &World, entry: &Value) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = world.command(&text(&entry["command"]));
    command.env_remove("REMIT_HOME").args(entry["args"].as_array().unwrap().iter().map(text));
    command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    let mut gateway = Wire::to(&mut command);
    assert_eq!(gateway.ask(call(1, "echo", json!({})))["result"]["isError"], Value::Null);
    refused(&gateway.ask(call(2, "secret", json!({}))), "ACTION_NOT_IN_SCOPE");
    gateway.close();
    assert_eq!(world.text("got"), format!("{TOKEN}\neu\n"));
    std::fs::remove_file(world.path("got")).unwrap();
}

#[test]
fn each_hosts_servers_are_wrapped_once_and_then_moved_and_restored() {
    let codex = format!(
        "# mine\r\nmodel = 'small'\r\n\r\n[mcp_servers.s]\r\ncommand = 'sh' # a shell\r\nargs = {}\r\n\r\n[mcp_servers.s.env]\r\nSHOP_TOKEN = '{TOKEN}'\r\nREGION = 'eu'\r\n",
        server(json!({}))["args"]
    );
    let pretty = format!("{:#}\n", with_token());
    for (host, file, text) in [
        ("claude-code", ".mcp.json", &pretty),
        ("codex", ".codex/config.toml", &codex),
        ("cursor", ".cursor/mcp.json", &with_token().to_string()),
        ("gemini", ".gemini/settings.json", &pretty),
    ] {
        let world = World::with(RULES);
        world.write(file, text);
        let setup = |options: &str| {
            let ran = world.run(&format!("setup {host} -r work --yes --json {options}")).exits(0);
            assert!(!format!("{ran:?}").contains(TOKEN));
            ran.json()
        };
        has(setup(""), "--move-tokens");
        assert_eq!(setup("")["changed"], false);
        is_gated(&world, &entry(&world, file));

        assert_eq!(setup("--move-tokens")["declared"], json!(["s"]));
        assert_eq!(setup("--move-tokens")["changed"], false);
        assert!(!world.text(file).contains(TOKEN));
        assert_eq!(world.text(file).contains("'small'\r\n"), host == "codex");
        is_gated(&world, &entry(&world, file));
        let stored = std::fs::metadata(world.path("home/secrets/s.SHOP_TOKEN")).unwrap();
        assert_eq!(stored.permissions().mode() & 0o077, 0);
        world.audited();
        assert!(!world.text("all.jsonl").contains(TOKEN));

        setup("--undo");
        assert_eq!(&world.text(file), text);
        // The server is still declared, and a gateway that was given its command would be refused.
        has(setup(""), "--move-tokens");
        assert_eq!(entry(&world, file)["env"]["SHOP_TOKEN"], TOKEN);
        assert_eq!(setup("--move-tokens")["declared"], json!([]));
        is_gated(&world, &entry(&world, file));
    }
}

#[test]
fn moving_tokens_is_offered_and_nothing_is_signed_or_stored_before_the_last_yes() {
    let world = World::with(RULES);
    world.write(".mcp.json", with_token().to_string());
    let declined = world.feed("setup claude-code -r work", b"y\nn\n").exits(1);
    has(&declined.err, "SHOP_TOKEN of the server \"s\"");
    has(&declined.err, "Change to the policy");
    world.run("setup claude-code -r work --move-tokens --dry-run").exits(0);
    assert_eq!(world.entries().len(), 2);
    assert!(!std::fs::exists(world.path("home/secrets")).unwrap());

    world.feed("setup claude-code -r work", b"n\ny\n").exits(0);
    assert_eq!(entry(&world, ".mcp.json")["env"]["SHOP_TOKEN"], TOKEN);
    world.feed("setup claude-code -r work", b"y\ny\n").exits(0);
    assert_eq!(entry(&world, ".mcp.json")["env"], json!({ "REMIT_HOME": world.path("home") }));
}

#[test]
fn undoing_gives_a_token_back_to_a_file_that_has_changed_since() {
    let world = World::with(RULES);
    let mut state = json!({ "projects": { world.root.to_str().unwrap(): with_token(), "/other": with_token() } });
    world.write("user/.claude.json", state.to_string());
    world.sign("setup claude-code -r work --move-tokens");
    let mut changed: Value = world.text("user/.claude.json").parse().unwrap();
    assert_eq!(changed.to_string().matches(TOKEN).count(), 1);
    (changed["starts"], state["starts"]) = (2.into(), 2.into());
    world.write("user/.claude.json", changed.to_string());
    has(world.sign("setup claude-code --undo"), "stays declared");
    assert_eq!(world.text("user/.claude.json").parse::<Value>().unwrap(), state);
}

#[test]
fn what_cannot_be_wrapped_or_moved_stays_and_the_reason_is_given() {
    let world = World::with(&format!("{RULES}\n[servers.taken]\ncommand = ['sh']"));
    let secret = json!({ "SHOP_TOKEN": TOKEN });
    let servers = json!({
        "web": { "type": "http", "url": "https://shop.example/mcp", "headers": {
            "Authorization": format!("Bearer {TOKEN}"), "X-Api-Key": "${KEY}", "Accept": "text/plain",
        } },
        "claude": server(json!({})),
        "taken": server(secret.clone()),
        "filled": server(json!({ "SHOP_TOKEN": TOKEN, "REGION": "${REGION}" })),
        "short": server(json!({ "SHOP_TOKEN": "abc" })),
        "lost": { "command": "no-such-program", "env": secret },
        "told": { "command": "sh", "args": ["--api-key", TOKEN], "env": secret },
    });
    world.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    let shown = world.run("setup claude-code -r work --yes --move-tokens").exits(0).out;
    for reason in [
        "\"web\" has no command to wrap",
        "headers.Authorization of the server \"web\"",
        "\"claude\" has a name that no scope can use",
        "\"taken\" is left as it is",
        "\"filled\" keeps its tokens, since the host fills in",
        "\"short\" keeps its tokens, since SHOP_TOKEN is shorter",
        "\"lost\" keeps its tokens, since there is no program",
        "\"told\" keeps its tokens, since its command line",
    ] {
        has(&shown, reason);
    }
    assert!(!shown.contains(TOKEN), "{shown}");
    assert_eq!(shown.matches("the agent can read").count(), 1);
    let now: Value = world.text(".mcp.json").parse().unwrap();
    for name in ["web", "claude", "taken"] {
        assert_eq!(now["mcpServers"][name], servers[name]);
    }
    assert_eq!(world.run("declare --json").json()["servers"], json!({}));
}

#[test]
fn another_hosts_token_of_the_same_name_never_replaces_a_stored_one() {
    let world = World::with(RULES);
    world.write(".mcp.json", with_token().to_string());
    world.write(".cursor/mcp.json", with_token().to_string().replace(TOKEN, "someone-else-s"));
    world.sign("setup claude-code -r work --move-tokens");
    has(world.sign("setup cursor -r work --move-tokens"), "is left as it is");
    assert_eq!(world.text("home/secrets/s.SHOP_TOKEN"), TOKEN);
}

#[test]
fn setting_up_again_replaces_the_receipt_and_the_variables_of_the_last_time() {
    let mut world = World::with(RULES);
    world.grant("old", "");
    world.write(".mcp.json", with_token().to_string());
    world.env.push(("REMIT_AGENT".into(), "retired".into()));
    world.sign("setup claude-code -r old");
    assert_eq!(entry(&world, ".mcp.json")["env"]["REMIT_AGENT"], "retired");
    world.env.clear();
    world.sign("setup claude-code -r work");
    is_gated(&world, &entry(&world, ".mcp.json"));
    assert!(!world.text(".claude/settings.local.json").contains("retired"));
}

#[test]
fn the_review_lists_only_the_credentials_that_are_moved_now() {
    let world = World::with(RULES);
    world.write(".mcp.json", with_token().to_string());
    world.sign("setup claude-code -r work --move-tokens");
    world.write(".cursor/mcp.json", with_token().to_string().replace("\"s\":", "\"t\":"));
    let shown = world.run("setup cursor -r work --yes --move-tokens").exits(0).out;
    has(&shown, "t.SHOP_TOKEN");
    assert!(!shown.contains("s.SHOP_TOKEN"), "{shown}");
}

#[test]
fn claude_codes_servers_are_found_under_the_top_of_the_repository() {
    let world = World::with(crate::scripted::RULES);
    world.write("project/part/a", "");
    Ran::of(world.command("git").args(["init", "project"]), b"").exits(0);
    let (state, top) = ("user/.claude.json", world.path("project"));
    world.write(state, json!({ "projects": { &top: with_token() } }).to_string());
    let mut setup = world.command(REMIT);
    setup.current_dir(world.path("project/part")).args([
        "setup",
        "claude-code",
        "-r",
        "work",
        "--yes",
    ]);
    Ran::of(&mut setup, b"").exits(0);
    let state: Value = world.text(state).parse().unwrap();
    is_gated(&world, &state["projects"][top]["mcpServers"]["s"]);
}

#[test]
fn undoing_follows_a_project_that_was_moved_or_says_what_it_left() {
    let world = World::with("");
    let original = with_token().to_string();
    world.write("first/.mcp.json", &original);
    setup_in(&world, "first", "-r work --move-tokens").exits(0);
    world.write("copy/.mcp.json", world.text("first/.mcp.json"));
    has(setup_in(&world, "copy", "--undo").exits(1).out, "Not all is undone");

    std::fs::rename(world.path("first"), world.path("second")).unwrap();
    has(setup_in(&world, "second", "--undo").exits(0).out, "Undone");
    assert_eq!(world.text("second/.mcp.json"), original);
    assert_eq!(std::fs::read_dir(world.path("home/setup")).unwrap().count(), 0);
}

#[test]
fn a_server_whose_code_the_sandbox_can_change_is_named_before_it_is_declared() {
    let world = World::with("[sandbox]\nwrite = ['code']");
    world.write("code/server.py", "");
    let server = json!({ "command": "cat", "args": ["code/server.py"], "env": { "TOKEN": "made-up-token" } });
    world.write(".mcp.json", json!({ "mcpServers": { "s": server } }).to_string());
    let said = world.run("setup claude-code -r work --move-tokens --dry-run").exits(0).err;
    has(said, "`remit run` will not start the server \"s\"");
}

#[test]
fn a_second_time_keeps_the_variables_that_a_person_set_for_the_gateway() {
    let (world, env) = (World::with(""), json!({ "REMIT_RUN": "night", "REMIT_AGENT": "other" }));
    world.write(".mcp.json", json!({ "mcpServers": { "s": server(env.clone()) } }).to_string());
    assert_eq!(world.sign("setup claude-code -r work")["changed"], true);
    assert_eq!(world.sign("setup claude-code -r work")["changed"], false);
    let wired = json!({ "REMIT_RUN": "night", "REMIT_HOME": world.path("home") });
    assert_eq!(entry(&world, ".mcp.json")["env"], wired);
    world.write(".mcp.json", world.text(".mcp.json") + "\n");
    world.sign("setup claude-code --undo");
    assert_eq!(entry(&world, ".mcp.json")["env"], env);
}

#[test]
fn undoing_leaves_what_a_person_wrote_and_names_what_a_moved_project_left() {
    let world = World::with("");
    let own = json!({ "command": "remit", "args": ["mcp", "--receipt", "work", "--name", "own"] });
    let mut file = json!({ "mcpServers": { "own": own, "s": server(json!({ "REMIT_AGENT": "other", "TOKEN": TOKEN })) } });
    world.write("first/.mcp.json", file.to_string());
    let local = json!({ "mcpServers": { "local": server(json!({})) } });
    world.write(
        "user/.claude.json",
        json!({ "projects": { world.path("first"): local } }).to_string(),
    );
    setup_in(&world, "first", "-r work").exits(0);
    setup_in(&world, "first", "-r work --move-tokens").exits(0);
    let mut edited: Value = world.text("first/.mcp.json").parse().unwrap();
    for file in [&mut edited, &mut file] {
        file["mcpServers"]["s"]["env"]["REMIT_RUN"] = "night".into();
    }
    world.write("first/.mcp.json", edited.to_string());

    std::fs::rename(world.path("first"), world.path("second")).unwrap();
    has(setup_in(&world, "second", "--undo --dry-run").exits(1).out, "make that folder again");
    std::fs::rename(world.path("second"), world.path("first")).unwrap();
    for _ in 0..2 {
        setup_in(&world, "first", "--undo").exits(0);
        assert_eq!(world.text("first/.mcp.json").parse::<Value>().unwrap(), file);
    }
}
