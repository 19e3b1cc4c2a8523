//! `remit run --observe`, and `remit discover` with a command.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{ENV, Site, Who, both};
use crate::world::Ran;
use crate::{component, has};

impl Site {
    fn rehearse(&self, words: &str, script: &str) -> Ran {
        let words = Vec::from_iter(
            ["remit"].into_iter().chain(words.split(' ')).chain(["--", "sh", "-ec", script]),
        );
        Ran::of(&mut self.command(&words), b"")
    }

    fn recorded(&self) -> Vec<Value> {
        self.read("calls.jsonl").lines().map(|line| line.parse().unwrap()).collect()
    }
}

const OBSERVE: &str = "run --observe ../calls.jsonl";

#[test]
fn changes_seem_to_work_and_none_is_kept() {
    both(|site| {
        site.world.write("work/old/c.txt", "old\n");
        site.world.write("user/settings.json", "{}\n");
        let settings = site.world.path("user/settings.json");
        let script = format!(
            "echo new >a.txt; mkdir made; echo b >made/b.txt; rm -r old; echo more >>'{settings}'; cat a.txt made/b.txt '{settings}'; ls; \
             ! cat ../outside/b.txt; ! ls ../home"
        );
        let log = site.remit("log --json").out;
        let ran =
            site.rehearse(&format!("{OBSERVE} --write ../user/settings.json"), &script).exits(0);
        assert_eq!(ran.out, "new\nb\n{}\nmore\na.txt\nmade\n");
        assert_eq!(
            ["work/a.txt", "work/old/c.txt", "user/settings.json"].map(|name| site.read(name)),
            ["inside\n", "old\n", "{}\n"]
        );
        assert!(!site.has("work/made"));
        assert_eq!(site.remit("log --json").out, log);
    });
}

#[test]
fn a_receipt_lends_its_files_and_boundaries_but_not_its_hosts() {
    let site = Site::new(Who::Ordinary);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    site.world.write("work/.env", "private\n");
    site.grant(&format!("read = ['outside']\nconnect = ['{address}']\n{ENV}"));
    let connect = format!("bash -c 'echo >/dev/tcp/127.0.0.1/{}'", address.port());
    let script = format!("cat ../outside/b.txt; rm a.txt; ! cat .env; ! {connect}");
    assert_eq!(
        site.rehearse(&format!("{OBSERVE} --receipt work"), &script).exits(0).out,
        "private\n"
    );
    assert!(site.has("work/a.txt"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let waits = format!("{connect}; sleep 600");
    site.rehearse(&format!("{OBSERVE} --connect {address} --timeout 3"), &waits).exits(1);
    listener.accept().unwrap();
    assert_eq!(site.recorded()[0]["arguments"]["port"], address.port());
}

#[test]
fn hooks_and_gateways_observe_with_their_configuration_unchanged() {
    let site = Site::new(Who::Ordinary);
    site.world.write("server.py", fs::read(component("catalogue_server.py")).unwrap());
    site.world.write(
        "tools.json",
        json!({ "tools": [{ "name": "close", "inputSchema": { "type": "object" } }] }).to_string(),
    );
    site.world.write("work/server.py", site.read("server.py"));
    site.world.write("work/tools.json", site.read("tools.json"));
    site.grant("[servers.desk]\ncommand = ['python3', 'server.py', 'tools.json']");
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": { "protocolVersion": "2025-11-25", "capabilities": {} } });
    let close = json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "close", "arguments": { "id": 7 } } });
    let event = |tool: &str, input: Value| json!({ "hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": tool, "cwd": "/srv/app", "tool_name": tool, "tool_input": input });
    let (bash, hooked) = (
        event("Bash", json!({ "command": "git status" })),
        event("mcp__desk__close", json!({ "id": 7 })),
    );
    let script = format!(
        "for event in '{bash}' '{hooked}'; do echo \"$event\" | remit hook claude-code --receipt work; done
         talk() {{ printf '%s\\n' '{hello}' '{close}' | remit mcp --receipt work \"$@\"; }}
         talk --name desk; talk --name own -- python3 server.py tools.json; ! grep tools/call seen.jsonl"
    );
    let ran = site.rehearse("discover --receipt work --out ../new.toml --json", &script).exits(0);
    assert_eq!(ran.err.matches("Done.").count(), 2, "{}", ran.err);
    assert!(
        site.read("seen.jsonl").contains("tools/list")
            && !site.read("seen.jsonl").contains("tools/call")
    );
    let used = Vec::from_iter(
        ran.json()["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| format!("{} {}", own["tool"], own["calls"])),
    );
    assert_eq!(used, [r#""desk:close" 1"#, r#""own:close" 1"#, r#""claude:Bash" 1"#]);
}

#[test]
fn one_command_rehearses_drafts_and_signs_a_receipt_under_which_the_agent_then_runs() {
    let site = Site::new(Who::Ordinary);
    let agent = r#"echo '{"tool": "shop:refund", "arguments": {"amount": 20}}' | remit check --receipt work; echo done >report.txt"#;
    let guided = "discover --out ../work.toml --guided --yes";
    has(site.rehearse(guided, "exit 3").exits(2).err, "before it made a call");
    site.rehearse(guided, agent).exits(0);
    assert!(!site.has("work/report.txt"));
    site.sh(agent).exits(0);
    assert_eq!(site.read("work/report.txt"), "done\n");
    site.sh(&agent.replace("20", "20000")).exits(1);

    site.rehearse(guided, &format!("{agent}; exit 3")).exits(0);
    has(site.remit("show work").out, "1 call in a rehearsal, which was cut short");
}

#[test]
fn a_command_is_not_taken_for_the_name_of_the_recording() {
    let site = Site::new(Who::Root);
    has(site.remit("run --observe echo hi").exits(2).err, "put `--` before the command");
    assert!(!site.has("work/echo"));
}
