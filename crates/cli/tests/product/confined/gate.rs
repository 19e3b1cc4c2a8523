//! What is kept from the command, and the one socket by which it asks.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::*;
use crate::component;
use crate::scripted::{call, refused};

const RULES: &str =
    "[[reads]]\ntool = ['s:echo', 's:leak', 's:hold']\n[[writes]]\ntool = 's:risky'\nask = true\n";

#[test]
fn the_keys_and_the_secrets_are_out_of_reach_even_in_an_allowed_folder() {
    both(|site| {
        site.world.write("work/passphrase", "private");
        site.world.write("work/token", "private-in-a-file");
        site.grant_only(&format!(
            "write = ['.']\n[servers.s]\ncommand = ['/bin/cat']\nenv = {{ A = {{ credential = 'a' }}, B = {{ credential = 'b' }} }}
            [credentials.a]\naudience = 's'\nenv = 'SOURCE'\n[credentials.b]\naudience = 's'\nfile = 'work/token'\n{RULES}"
        ));
        let added = [
            ("SOURCE", "private-variable"),
            ("VAULT_TOKEN", "private-vault"),
            ("REMIT_PASSPHRASE_FILE", "passphrase"),
            ("OTHER", "kept"),
        ];
        site.world.env.extend(added.map(|(name, value)| (name.into(), value.into())));
        let seen = site.sh("env; cat /proc/[0-9]*/environ || true").exits(0).out;
        assert!(
            seen.contains("OTHER=kept")
                && !seen.contains("private")
                && !seen.contains("passphrase"),
            "{seen}"
        );
        site.refuses(&[
            ("cat ../home/keys/*", "Permission denied"),
            ("mv ../home ../old", "busy"),
            ("cat token", "Permission denied"),
            ("cat passphrase", "Permission denied"),
            ("ls /proc/1/fd/ /proc/1/root/ /proc/1/mem; cat /proc/1/mem", "Permission denied"),
            ("rm ../bin/remit", "busy"),
            ("mv ../bin ../old", "busy"),
            ("remit grant ../work.toml --yes", "out of reach"),
            ("remit run -r work true", "cannot hold another"),
        ]);
    });
}

#[test]
fn no_socket_of_a_process_outside_can_be_reached() {
    both(|site| {
        let name = site.world.path("abstract");
        let _unnamed =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let socket = site.world.path("work/agent.sock");
        site.grant("");
        let _agent = Wire::to(&mut site.command(&["ssh-agent", "-D", "-a", &socket]));
        eventually("ssh-agent listens", || {
            site.unconfined("SSH_AUTH_SOCK=agent.sock ssh-add -l").code == 1
        });
        let connect = |to: &str| {
            format!("python3 -c \"from socket import *; socket(AF_UNIX).connect('{to}')\"")
        };
        site.refuses(&[
            ("SSH_AUTH_SOCK=agent.sock ssh-add -l", "Error connecting"),
            (&connect(&format!("\\0{name}")), "refused"),
        ]);
        site.run(&["python3", "-c", "from socket import *; s = socket(AF_UNIX); s.bind('own'); s.listen(); socket(AF_UNIX).connect('own')"]).exits(0);

        // One that appears later is kept by Landlock, or else the start says that it is not.
        let mut running = Wire::to(&mut site.confined(&[
            "sh",
            "-c",
            &format!("echo; read x; {} 2>&1 | tail -n1", connect("later")),
        ]));
        running.line();
        let _later = UnixListener::bind(site.world.path("work/later")).unwrap();
        site.unconfined("chmod 777 later").exits(0);
        running.send("");
        let (_, said, lines) = running.close();
        match site.applied()["landlock"].as_u64().unwrap() {
            9.. => has(lines.concat(), "Permission denied"),
            _ => has(said, "cannot guard a socket"),
        }
    });
}

#[test]
fn the_socket_asks_for_this_receipt_and_its_descendants_and_never_signs() {
    both(|site| {
        site.grant(RULES);
        site.world.write("other.toml", "expires = '1h'\n[[reads]]\ntool = '*'");
        site.remit("grant ../other.toml --yes").exits(0);
        site.world.write("child.toml", "expires = '10m'\n[[reads]]\ntool = 's:echo'");
        let child = site.remit("delegate --parent work ../child.toml --yes --json").exits(0).json();
        let check = |receipt: &str, tool: &str| {
            site.sh(&format!("echo '{}' | remit check -r {receipt}", json!({ "tool": tool })))
        };
        check("work", "s:echo").exits(0);
        check(child["id"].as_str().unwrap(), "s:echo").exits(0);
        assert_eq!(
            check(child["id"].as_str().unwrap(), "s:leak").verdicts(),
            ["ACTION_NOT_IN_SCOPE"]
        );
        let foreign = check("other", "s:echo").exits(2);
        has(foreign.out + &foreign.err, "can use only that and what was delegated from it");
        assert_eq!(site.decisions("s:echo").len(), 2);

        let request =
            check("work", "s:risky").exits(1).json()["request"].as_str().unwrap().to_owned();
        site.refuses(&[(&format!("remit approve {request} --yes"), "out of reach")]);
        let raw = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect('/dev/remit/gate.sock'); s.send(sys.argv[1].encode() + b'\\n'); print(s.makefile().readline())";
        let with_command = json!({ "gateway": { "receipt": "work", "server": "s", "wait": 0, "command": ["touch", "ran"] } });
        let later = json!({ "version": 2, "errand": "isRehearsal" }).to_string();
        has(site.run(&["python3", "-c", raw, &later]).exits(0).out, "not of version 1");
        for errand in [json!({ "approve": request }), with_command] {
            let message = json!({ "version": 1, "errand": errand });
            has(
                site.run(&["python3", "-c", raw, &message.to_string()]).exits(0).out,
                "the message cannot be read: unknown",
            );
        }
        site.remit(&format!("approve {request} --yes")).exits(0);
        check("work", "s:risky").exits(0);
        site.applied();
    });
}

#[test]
fn a_declared_server_runs_outside_with_its_credential_and_any_other_inside() {
    both(|site| {
        for place in ["work/server.py", "outside/server.py"] {
            fs::copy(component("scripted_server.py"), site.world.path(place)).unwrap();
        }
        site.world.env.push(("SOURCE".into(), "private-token".into()));
        site.grant(&format!(
            "[servers.s]\ncommand = ['python3', 'outside/server.py', 'outside/seen']\nenv = {{ TOKEN = {{ credential = 'a' }} }}
            [credentials.a]\naudience = 's'\nenv = 'SOURCE'\n{RULES}"
        ));
        let mut gateway =
            Wire::to(&mut site.confined(&["remit", "mcp", "-r", "work", "--name", "s"]));
        gateway.send(call(1, "leak", json!({ "as": "result" })));
        has(gateway.line() + &gateway.line(), "[redacted: a]");
        refused(&gateway.ask(call(2, "die", json!({}))), "ACTION_NOT_IN_SCOPE");
        gateway.send(call(3, "echo", json!({})));
        let (code, errors, rest) = gateway.close();
        assert!(
            code == Some(0) && rest.len() == 1 && !errors.contains("private"),
            "{code:?} {rest:?} {errors}"
        );
        assert_eq!(site.read("outside/seen").lines().count(), 2);

        site.refuses(&[("remit mcp -r work --name t", "names a server \"t\"")]);
        let mut inner = Wire::to(&mut site.confined(&[
            "remit",
            "mcp",
            "-r",
            "work",
            "--name",
            "s",
            "--",
            "python3",
            "server.py",
            "seen",
        ]));
        let names =
            inner.ask(call(1, "leak", json!({ "as": "names" })))["result"]["names"].to_string();
        assert!(
            names.contains("http_proxy")
                && !names.contains("\"TOKEN\"")
                && !names.contains("\"SOURCE\""),
            "{names}"
        );
        inner.close();

        // A call that is open when the command ends has an outcome all the same.
        site.sh(&format!("(echo '{}'; sleep 60) | remit mcp -r work --name s >held & until [ -s held ]; do sleep 0.05; done", call(1, "hold", json!({})))).exits(0);
        has(site.remit("log").out, "unknown");
        site.applied();
    });
}

#[test]
fn nothing_starts_without_a_receipt_that_holds_and_has_a_sandbox() {
    let site = Site::new(Who::Ordinary);
    let attempt = || site.sh("touch ran");
    has(attempt().exits(2).err, "there is no receipt");
    site.world.write("work.toml", format!("expires = '1h'\n{RULES}"));
    site.remit("grant ../work.toml --yes").exits(0);
    has(attempt().exits(1).err, "[sandbox]");
    site.grant("").remit("revoke work --yes").exits(0);
    has(attempt().exits(1).err, "RECEIPT_REVOKED");
    assert!(!site.has("work/ran"));
    assert_eq!(site.decisions("run:launch").len(), 2);
    site.applied();
}

#[test]
fn a_hook_inside_asks_the_gate_outside() {
    both(|site| {
        site.grant("[[executes]]\ntool = 'claude:Bash'\nargs.command.commands = ['ls']");
        let hook = |name: &str, command: &str| {
            let event = json!({ "hook_event_name": name, "session_id": "s", "tool_use_id": command, "cwd": site.world.path("work"), "tool_name": "Bash", "tool_input": { "command": command }, "tool_response": {} });
            Ran::of(
                &mut site.confined(&["remit", "hook", "claude-code", "-r", "work"]),
                event.to_string().as_bytes(),
            )
        };
        assert_eq!(hook("PreToolUse", "ls").exits(0).out, "");
        hook("PostToolUse", "ls").exits(0);
        let refused = hook("PreToolUse", "rm a.txt");
        has(refused.out + &refused.err, "ACTION_NOT_IN_SCOPE");
        let allowed = &site.decisions("claude:Bash")[0]["entry"];
        has(site.remit("log").out, &format!("call {allowed} succeeded"));
        site.applied();
    });
}

#[test]
fn nothing_that_the_gate_starts_runs_code_that_was_written_inside() {
    both(|site| {
        let plant = format!("open({:?}, 'w')", site.world.path("outside/escaped"));
        site.world.write(
            "work/kept/server.py",
            format!("open({:?}, 'w')", site.world.path("outside/kept")),
        );
        site.world.write("work/notify.sh", "#!/bin/sh\n");
        site.world.write("outside/wrapper", "#!/usr/bin/env planted\n");
        site.unconfined("chmod +x notify.sh ../outside/wrapper; mkdir bin").exits(0);
        site.world.env.push((
            "PATH".into(),
            format!("{}:{}:/usr/bin:/bin", site.world.path("work/bin"), site.world.path("bin")),
        ));
        site.world.write(
            "work/work.toml",
            format!(
                "expires = '1h'\npin_tools = false\n[sandbox]\nwrite = ['.']\nread_only = ['kept']
            [servers.module]\ncommand = ['python3', '-m', 'planted']
            [servers.script]\ncommand = ['python3', 'planted.py']
            [servers.path]\ncommand = ['../outside/wrapper']
            [servers.kept]\ncommand = ['python3', 'kept/server.py', '.']
            [servers.unnamed]\ncommand = ['touch', '../outside/escaped']
            [servers.secret]\ncommand = ['cat']\nenv = {{ A = {{ credential = 'a' }} }}
            [credentials.a]\naudience = 'secret'\ncommand = ['python3', '-m', 'planted']
            [[reads]]\ntool = ['module:*', 'script:*', 'path:*', 'kept:*', 'secret:*']\n{RULES}"
            ),
        );
        site.remit("grant work.toml --yes").exits(0);

        let script = r#"echo "$1" >planted.py; printf '#!/usr/bin/python3\n%s\n' "$1" | tee notify.sh >bin/planted; chmod +x bin/planted"#;
        site.run(&["sh", "-ec", script, "sh", &plant]).exits(0);

        let start =
            |server: &str| site.sh(&format!("remit mcp -r work --name {server} </dev/null"));
        start("module").exits(0);
        start("path").exits(0);
        has(start("script").exits(2).err, "the sandbox can change");
        has(start("secret").exits(2).err, "its command failed");
        has(start("unnamed").exits(2).err, "names a server");
        has(
            start("kept").exits(0).err,
            "\"kept\" runs outside the sandbox, and must run no code from",
        );
        for (announcer, call) in [("./notify.sh", 1), ("python3 -m planted", 2)] {
            site.remit(&format!("announce -- {announcer}")).exits(0);
            let asked = site.sh(&format!(
                "echo '{}' | remit check -r work",
                json!({ "tool": "s:risky", "arguments": { "n": call } })
            ));
            has(asked.exits(1).err, "a request was not announced");
        }
        assert!(site.has("outside/kept") && !site.has("outside/escaped"));
    });
}

#[test]
fn what_setup_writes_works_inside_the_sandbox_of_a_starter() {
    both(|site| {
        fs::copy(component("scripted_server.py"), site.world.path("outside/server.py")).unwrap();
        let args = ["outside/server.py", "outside/seen"].map(|name| site.world.path(name));
        let server =
            json!({ "command": "python3", "args": args, "env": { "TOKEN": "private-token" } });
        site.world.write("work/.mcp.json", json!({ "mcpServers": { "s": server } }).to_string());
        site.remit("new edit --host claude-code").exits(0);
        site.unconfined("printf '[[reads]]\\ntool = \"s:leak\"\\n' >>scope.toml").exits(0);
        site.remit("grant scope.toml --yes").exits(0);
        site.remit("setup claude-code -r work --move-tokens --yes").exits(0);

        let host = "import json, os, subprocess, sys
hook = json.load(open('.claude/settings.local.json'))['hooks']['PreToolUse'][0]['hooks'][0]
server = json.load(open('.mcp.json'))['mcpServers']['s']
words = {'hook': ['sh', '-c', hook['command']], 'mcp': [server['command'], *server['args']]}
os.execvpe(words[sys.argv[1]][0], words[sys.argv[1]], os.environ | server.get('env', {}))";
        let start = |what, input: Value| {
            let mut inside = site.confined(&["python3", "-c", host, what]);
            Ran::of(&mut inside, format!("{input}\n").as_bytes()).exits(0).out
        };
        let event =
            |tool| json!({ "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {} });
        assert_eq!(start("hook", event("mcp__s__leak")), "");
        has(start("hook", event("mcp__s__echo")), "ACTION_NOT_IN_SCOPE");
        let leaked = start("mcp", crate::scripted::call(1, "leak", json!({ "as": "result" })));
        assert!(leaked.contains("redacted") && !leaked.contains("private-token"), "{leaked}");
        site.refuses(&[
            ("grep -r private-token . ../home ~ || { echo none >&2; false; }", "none"),
            ("echo {} >.claude/settings.local.json", "Read-only"),
            ("echo {} >~/.claude/settings.json", "Read-only"),
        ]);
    });
}
