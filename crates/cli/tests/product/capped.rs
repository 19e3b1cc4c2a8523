//! Large input, with little memory and processor time. A process that passes either cap is killed, which
//! fails its test.

use serde_json::json;

use crate::has;
use crate::world::{REMIT, Ran, World};

const RULES: &str = "[[reads]]\ntool = 's:t'
[[executes]]\ntool = 's:sh'\nargs.command = { commands = ['ls', 'cat', 'echo'] }";

impl World {
    /// Runs a line of shell in which `$0` is remit, with 512 MiB and a minute of processor time.
    fn capped(&self, line: &str) -> Ran {
        let line = format!("ulimit -d 524288 && ulimit -t 60 && {line}");
        Ran::of(self.command("bash").args(["-c", &line, REMIT]), b"")
    }

    fn given(&self, words: &str, file: impl AsRef<[u8]>) -> Ran {
        self.write("input", file);
        self.capped(&format!("\"$0\" {words} <input"))
    }
}

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn an_endless_file_is_refused_at_its_limit() {
    let world = World::with("");
    world.write("trust.json", world.run("trust").out);
    for (words, code, cause) in [
        ("grant --yes", 2, "larger than 4 MiB"),
        ("script hash", 2, "larger than 4 MiB"),
        ("verify --any-signer", 2, "larger than 128 MiB"),
        ("audit --trust trust.json", 1, "longer than 128 MiB"),
    ] {
        let ran = world.capped(&format!("\"$0\" {words} /dev/zero")).exits(code);
        has(ran.out + &ran.err, cause);
    }
}

#[test]
fn a_scope_past_a_limit_is_refused_with_the_limit() {
    let world = World::with("");
    let rule = |condition: &str| format!("[[reads]]\ntool = 's:t'\nargs.a = {{ {condition} }}\n");
    for (rules, cause) in [
        (rule("max = 1").repeat(10_001), "more than 10000 rules"),
        (rule(r"regex = '\w{1,100}'").repeat(5000), "would take over 128 MiB"),
        (rule(&format!("glob = [{}]", "'a',".repeat(100_000))), "would take over 128 MiB"),
        (rule(&format!("regex = '{}'", r"\w".repeat(1 << 20))), "longer than 32 KiB"),
        (rule(r"regex = '(\w{999}){999}'"), "size limit"),
        (rule(&format!("equals = {}1{}", "[".repeat(17), "]".repeat(17))), "more than 16 deep"),
        (format!("a = {}", "[".repeat(1 << 20)), "nested too deeply"),
        (format!("{}a = 1", "a.".repeat(1 << 20)), "nested too deeply"),
    ] {
        has(
            world.given("grant input --yes", format!("expires = '1h'\n{rules}")).exits(2).err,
            cause,
        );
    }
}

#[test]
fn a_large_scope_is_granted_and_holds() {
    let world = World::with("");
    let rules = each(1000, |n| {
        format!(
            "[[reads]]\ntool = 's:t{n}'\nargs.path = {{ under = '/a/{n}', glob = '**.md' }}
            [[boundaries]]\ntool = '*'\nargs.path = {{ under = '/a/{n}/x' }}\n"
        )
    });
    world.given("grant input --yes", format!("name = 'work'\nexpires = '1h'\n{rules}")).exits(0);
    let call = |path| format!("{}\n", json!({ "tool": "s:t999", "arguments": { "path": path } }));
    let ran = world.given("check -r work", ["/a/999/b.md", "/a/999/x/b.md"].map(call).concat());
    assert_eq!(ran.verdicts(), ["allow", "ACTION_EXPLICITLY_DENIED"]);
}

#[test]
fn a_call_past_a_limit_is_denied_and_the_next_is_read() {
    let world = World::with(RULES);
    let call = |value: &str| format!("{{\"tool\":\"s:t\",\"arguments\":{{\"a\":{value}}}}}\n");
    let wide = |count| call(&format!("[{}0]", "0,".repeat(count)));
    world.write("calls", [call(&"[".repeat(1 << 22)), wide(1 << 22), wide(20_000)].concat());
    let ran = world.capped("{ head -c 1G /dev/zero; echo; cat calls; } | \"$0\" check -r work");
    let lines = ran.exits(1).lines();
    assert_eq!((lines.len(), &lines[3]["decision"]), (4, &json!("allow")));
    for (line, cause) in lines.iter().zip(["16 MiB", "64 levels", "250000 values"]) {
        has(&line["message"], cause);
    }
}

#[test]
fn a_shell_line_is_read_up_to_its_limits_and_denied_past_them() {
    let world = World::with(RULES);
    let nested = |open: &str, close: &str, n| format!("{}ls{}", open.repeat(n), close.repeat(n));
    for (line, cause) in [
        ("ls a b && ".repeat(2000) + "ls", None),
        (format!("cat <<E\n{}E", "a line of text\n".repeat(50_000)), None),
        (nested("{ ", "; }", 48), None),
        ("ls;".repeat(10_000), Some("too many words")),
        ("x".repeat((1 << 20) + 1), Some("too many bytes")),
        (nested("{ ", "; }", 10_000), Some("too many compound commands")),
        (nested("echo $(", ")", 50_000), Some("too many levels of substitution")),
    ] {
        let call = json!({ "tool": "s:sh", "arguments": { "command": line } });
        world.given("check -r work", call.to_string()).exits(cause.is_some().into());
        cause.into_iter().for_each(|cause| has(world.capped("\"$0\" why").exits(0).out, cause));
    }
}

#[test]
fn a_long_export_is_audited_and_a_line_past_a_limit_is_named() {
    let world = World::with(RULES);
    world.given("check -r work", "{\"tool\":\"s:t\"}\n".repeat(300)).exits(0);
    world.audited();
    let report = world.capped("\"$0\" audit all.jsonl --trust trust.json --json").exits(0).json();
    assert_eq!(report["decisions"]["allow"], 300);
    for (line, cause) in [
        ("[".repeat(1 << 22), "80 levels"),
        (format!("[{}0]", "0,".repeat(5_000_000)), "4000000 values"),
        (format!("[{}0]", "[[[[[[[[0]]]]]]]],".repeat(500_000)), "4000000 values"),
    ] {
        has(world.given("audit input --trust trust.json", line + "\n").exits(1).out, cause);
    }
}

#[test]
fn a_program_runs_up_to_its_limits_and_is_stopped_past_them() {
    let world = World::with("");
    let main = |body: String| format!("main = () => {{\n{body}\nreturn a }}");
    let long = main(format!("a = 0\n{}", each(10_000, |n| format!("a = a + {}\n", n % 2))));
    assert_eq!(world.given("script run input", long).exits(0).out, "5000\n");
    let doubling = each(50, |n| format!("f{} = () => {{ return f{n}() + f{n}() }}\n", n + 1));
    for (program, cause) in [
        (" ".repeat(1 << 20), "larger than 256 KiB"),
        (main(format!("a = {}1{}", "(".repeat(100_000), ")".repeat(100_000))), "more than 64 deep"),
        (main(format!("a = \"x\"\n{}", "a = a + a\n".repeat(60))), "larger than 16 MiB"),
        (format!("f0 = () => {{ return 1 }}\n{doubling}"), "more than 10000000 steps"),
    ] {
        has(world.given("script run input", program).exits(1).err, cause);
    }
}

#[test]
fn a_call_file_that_was_saved_wrongly_names_the_cause() {
    let (world, call) = (World::with(RULES), json!({ "tool": "s:t" }));
    let utf16 = format!("\u{feff}{call}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (file, cause) in [
        (utf16, "save the file as UTF-8"),
        (b"{\"tool\":\"s:caf\xe9\"}".to_vec(), "save the file as UTF-8"),
        (format!("{call:#}").into(), "one call on each line"),
        (format!("```json\n{call}\n```").into(), "and nothing else"),
        (format!("{call}\r{call}\r").into(), "LF or CRLF"),
        (format!("[{call}]").into(), "one call on each line"),
    ] {
        has(&world.given("check -r work", file).exits(1).lines()[0]["message"], cause);
    }
}

#[test]
fn evidence_and_trust_files_that_were_saved_as_utf16_name_the_cause() {
    let world = World::with(RULES);
    world.audited();
    for (file, words, status) in [
        ("all.jsonl", "audit input --trust trust.json", 1),
        ("trust.json", "audit all.jsonl --trust input", 2),
    ] {
        let text = format!("\u{feff}{}", std::fs::read_to_string(world.path(file)).unwrap());
        let ran =
            world.given(words, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
        let ran = ran.exits(status);
        has(ran.out + &ran.err, "it is UTF-16; save it as UTF-8");
    }
}

#[test]
fn an_mcp_message_past_a_limit_is_refused_and_the_next_is_read() {
    let world = World::with(RULES);
    let ping = |params: &str| format!("{{\"id\":1,\"method\":\"ping\",\"params\":{params}}}\n");
    world.write(
        "lines",
        [ping(&"[".repeat(1 << 22)), ping(&format!("[{}0]", "0,".repeat(1 << 22)))].concat(),
    );
    let ran = world.capped(
        "{ head -c 600M /dev/zero; echo; cat lines; } | \"$0\" mcp -r work --name s -- cat",
    );
    let lines = ran.exits(0).lines();
    assert_eq!(lines.len(), 3);
    for (line, cause) in lines.iter().zip(["64 MiB", "64 levels", "250000 values"]) {
        has(line, cause);
    }
}

#[test]
fn a_hooks_event_past_a_limit_blocks_its_call() {
    let world = World::with(RULES);
    let event = |input: &str| {
        format!(
            r#"{{"hook_event_name":"PreToolUse","tool_name":"mcp__s__t","tool_input":{{"a":{input}}}}}"#
        )
    };
    let hook = "hook claude-code -r work";
    assert_eq!(world.given(hook, event(&format!("[{}0]", "0,".repeat(20_000)))).exits(0).out, "");
    for (ran, cause) in [
        (world.capped(&format!("\"$0\" {hook} </dev/zero")), "longer than 16 MiB"),
        (world.given(hook, event(&"[".repeat(1 << 22))), "80 levels"),
        (world.given(hook, event(&format!("[{}0]", "0,".repeat(300_000)))), "250000 values"),
    ] {
        let said = ran.exits(0).out;
        has(&said, r#""deny""#);
        has(&said, cause);
    }
}

#[test]
fn a_large_settings_file_is_edited_and_one_past_the_limit_is_named() {
    let (world, project) =
        (World::with(RULES), json!({ "history": vec![json!({ "said": "a" }); 20] }));
    let projects =
        serde_json::Value::from_iter((0..1000).map(|n| (format!("/p{n}"), project.clone())));
    let settings = json!({ "projects": projects, "mcpServers": { "s": { "command": "cat" } } });
    let setup = || world.capped("\"$0\" setup claude-code -r work --yes");
    world.write(".mcp.json", format!("{settings:#}"));
    has(setup().exits(0).out, "+ server");
    world.write(".mcp.json", " ".repeat((32 << 20) + 1));
    has(setup().exits(2).err, "larger than 32 MiB");
    world.write(".mcp.json", "[".repeat(1 << 22));
    has(setup().exits(2).err, "depth");
}

#[test]
fn a_request_past_a_limit_is_refused_and_the_server_goes_on() {
    let world = World::with(RULES);
    let token = world.token("caller --role operator");
    let post = format!("curl -s -H 'Authorization: Bearer {token}' --unix-socket gate.sock --json");
    world.write("deep", "[".repeat(1 << 20));
    world.write("long", " ".repeat(40 << 20));
    let ran = world.capped(&format!(
        "{{ \"$0\" serve --listen unix:gate.sock >served 2>&1 & }}; trap 'kill $!' EXIT
        until [ -S gate.sock ]; do kill -0 $! || exit; sleep .1; done
        for body in @long @deep; do {post} $body localhost/v1/proposals; echo; done"
    ));
    has(&ran.out, "larger than 4096 KiB");
    has(&ran.out, "64 levels");
}
