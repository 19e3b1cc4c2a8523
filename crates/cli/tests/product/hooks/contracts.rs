//! Each host's events, and the answers that it honours.

use remit_hooks::Host::{self, ClaudeCode, Codex, Cursor, Gemini};
use serde_json::{Value, json};

use super::{MALFORMED, OUT, SHELL, after, refusal, verdict, with};
use crate::has;
use crate::scripted::{call, refused};
use crate::world::World;

const ECHO: &str = "[[writes]]\ntool = 's:echo'\nmax_calls = 2";

#[test]
fn every_part_of_a_line_is_judged_and_logged_for_each_host() {
    let world = World::with(SHELL);
    for host in Host::ALL {
        for line in ["cd /path && git status", "ls | grep x", "CC=gcc make", "# look\ngit status"] {
            assert_eq!(world.hook(host, &world.shell(host, line)), "allow", "{host}: {line}");
        }
        let ran = world.hook_with(host, "-r work", world.shell(host, "ls /some/dir && date +%s%N"));
        let (reason, logged) = (refusal(host, &ran.exits(0).out).unwrap(), world.decisions());
        let logged = logged.last().unwrap();
        assert_eq!([&logged["reason"], &logged["surface"]], [OUT, "hook"]);
        has(&logged["tool"], &format!("\"{}:", host.server()));
        has(&reason, &format!("remit why {}", logged["entry"]));
        assert!(!reason.contains("date"), "the model is told no rule and no value");
    }
    assert_eq!(world.audited()["decisions"], json!({ "allow": 16, "ask": 0, "deny": 4 }));
}

#[test]
fn the_host_keeps_its_own_prompt_unless_told_to_skip_it() {
    let world = World::with(SHELL);
    let skipping = |host, line| {
        world.hook_with(host, "-r work --skip-prompts", world.shell(host, line)).exits(0)
    };
    assert_eq!(
        skipping(ClaudeCode, "ls").json()["hookSpecificOutput"]["permissionDecision"],
        "allow"
    );
    assert_eq!(verdict(ClaudeCode, &skipping(ClaudeCode, "date")), OUT);
    // To Codex, a bare `allow` is an error.
    assert_eq!(skipping(Codex, "ls").out, "");
}

#[test]
fn the_hook_after_a_call_logs_its_outcome_once() {
    let world = World::with(SHELL);
    let failure = |event: &str| json!({ "hook_event_name": event, "error": "Exit code 1" });
    let cases = [
        (ClaudeCode, json!({}), "succeeded"),
        (ClaudeCode, failure("PostToolUseFailure"), "failed"),
        (
            ClaudeCode,
            with(failure("PostToolUseFailure"), json!({ "is_interrupt": true })),
            "unknown",
        ),
        (Codex, json!({}), "succeeded"),
        (Codex, json!({ "tool_response": { "isError": true } }), "failed"),
        (Cursor, json!({}), "succeeded"),
        (Cursor, failure("postToolUseFailure"), "failed"),
        (Cursor, json!({ "tool_output": r#"{"isError":true}"# }), "failed"),
        (Gemini, json!({ "tool_response": { "error": null } }), "succeeded"),
        (Gemini, json!({ "tool_response": { "error": { "message": "no" } } }), "failed"),
    ];
    for (host, members, _) in &cases {
        let before = world.shell(*host, "ls");
        assert_eq!(world.hook(*host, &before), "allow");
        for complains in [false, true] {
            let event = with(after(*host, &before), members.clone());
            let ran = world.hook_with(*host, "-r work", event).exits(0);
            assert_eq!(ran.out, if [Cursor, Gemini].contains(host) { "{}\n" } else { "" });
            assert_eq!(ran.err.contains("outcome is not logged"), complains, "{}", ran.err);
        }
    }
    assert_eq!(world.outcomes(), cases.map(|(.., status)| status));
    world.audited();
}

#[test]
fn calls_that_overlap_each_get_their_own_outcome() {
    let world = World::with(SHELL);
    let [first, second] =
        ["a", "b"].map(|id| with(world.shell(ClaudeCode, "ls"), json!({ "tool_use_id": id })));
    [&first, &second]
        .into_iter()
        .for_each(|event| assert_eq!(world.hook(ClaudeCode, event), "allow"));
    let failed = with(first, json!({ "hook_event_name": "PostToolUseFailure" }));
    world.hook_with(ClaudeCode, "-r work", failed).exits(0);
    world.ended(ClaudeCode, &second);
    assert_eq!(world.outcomes(), ["failed", "succeeded"]);
}

#[test]
fn a_call_that_the_hook_and_the_gateway_both_see_is_charged_once() {
    for host in Host::ALL {
        let world = World::with(ECHO);
        let (mut gateway, event) =
            (world.gateway(""), world.before_mcp(host, "echo", json!({ "n": 1 })));
        for id in [1, 2] {
            assert_eq!(world.hook(host, &event), "allow");
            assert_eq!(
                gateway.ask(call(id, "echo", json!({ "n": 1 })))["result"]["isError"],
                Value::Null
            );
            world.ended(host, &event);
        }
        assert_eq!(world.hook(host, &event), "BUDGET_EXHAUSTED");
        gateway.close();
        assert_eq!(world.outcomes(), ["succeeded"; 4], "{host}");
        world.audited();
    }
}

#[test]
fn what_a_hook_paid_buys_only_that_call_and_only_until_it_ends() {
    let world = World::with(ECHO);
    let mut gateway = world.gateway("");
    let [one, two] = [1, 2].map(|n| {
        let event = world.before_mcp(Codex, "echo", json!({ "n": n }));
        with(event, json!({ "tool_use_id": n.to_string() }))
    });
    assert_eq!([world.hook(Codex, &one), world.hook(Codex, &two)], ["allow"; 2]);
    assert_eq!(world.hook(Codex, &one), "BUDGET_EXHAUSTED");
    refused(&gateway.ask(call(1, "echo", json!({ "n": 3 }))), "BUDGET_EXHAUSTED");
    assert_eq!(gateway.ask(call(2, "echo", json!({ "n": 1 })))["result"]["isError"], Value::Null);
    refused(&gateway.ask(call(3, "echo", json!({ "n": 1 }))), "BUDGET_EXHAUSTED");
    world.ended(Codex, &two);
    refused(&gateway.ask(call(4, "echo", json!({ "n": 2 }))), "BUDGET_EXHAUSTED");
    gateway.close();
    world.audited();
}

#[test]
fn a_revocation_between_the_hook_and_the_gateway_stops_the_call() {
    let world = World::with(ECHO);
    let mut gateway = world.gateway("");
    assert_eq!(world.hook(Codex, &world.before_mcp(Codex, "echo", json!({}))), "allow");
    world.sign("revoke work");
    refused(&gateway.ask(call(1, "echo", json!({}))), "RECEIPT_REVOKED");
}

#[test]
fn cursors_two_events_for_one_call_pay_once() {
    let world = World::with(&format!("[[executes]]\ntool = 'cursor:Shell'\nmax_calls = 2\n{ECHO}"));
    let second = json!({
        "hook_event_name": "beforeShellExecution", "command": "ls", "cwd": world.path("project"),
    });
    let first = world.before(Cursor, "Shell", json!({ "command": "ls", "timeout": 5 }));
    let verdicts = [&first, &second, &second, &second].map(|event| world.hook(Cursor, event));
    assert_eq!(verdicts, ["allow", "allow", "allow", "BUDGET_EXHAUSTED"]);

    // The first event for an MCP call names no server, so the second decides.
    assert_eq!(world.hook(Cursor, &world.before(Cursor, "MCP:die", json!({}))), "allow");
    assert_eq!(world.hook(Cursor, &world.before_mcp(Cursor, "die", json!({}))), OUT);
    assert_eq!(world.decisions().len(), 5);
    world.audited();
}

#[test]
fn an_mcp_tool_is_named_by_its_server_and_cannot_pass_for_a_built_in_one() {
    let world = World::with(&format!("[[reads]]\ntool = ['a__b:c', 'my_shop:get_order']\n{SHELL}"));
    let told =
        |host, tool, members| with(world.before(host, tool, json!({ "command": "ls" })), members);
    let gemini = json!({ "mcp_context": { "server_name": "my_shop", "tool_name": "get_order" } });
    for (host, tool, members, expected) in [
        (ClaudeCode, "mcp__a__b__c", json!({ "mcp_server": { "name": "a__b" } }), "allow"),
        (ClaudeCode, "mcp__a__b__c", json!({}), OUT),
        (Codex, "mcp__my_shop__get_order", json!({}), "allow"),
        (Gemini, "mcp_my_shop_get_order", gemini, "allow"),
        (ClaudeCode, "mcp__claude__Bash", json!({}), MALFORMED),
        (ClaudeCode, "mcp__nameless", json!({}), MALFORMED),
        (Cursor, "get_order", json!({ "hook_event_name": "beforeMCPExecution" }), MALFORMED),
    ] {
        assert_eq!(world.hook(host, &told(host, tool, members)), expected, "{host}: {tool}");
    }
}

#[test]
fn pinned_instructions_are_presented_from_a_file() {
    let world = World::with(&format!("instructions = 'Be brief.'\n{SHELL}"));
    let present = |text: &str| {
        world.write("rules.md", text);
        let options = "-r work --instructions-file rules.md";
        verdict(Codex, &world.hook_with(Codex, options, world.shell(Codex, "ls")).exits(0))
    };
    assert_eq!(
        [present("Be brief."), present("Be bold.")],
        ["allow", "OPERATOR_INSTRUCTIONS_MISMATCH"]
    );
    assert_eq!(world.hook(Codex, &world.shell(Codex, "ls")), "OPERATOR_INSTRUCTIONS_MISMATCH");
}

#[test]
fn claude_codes_hook_leaves_cursors_events_to_cursors_own() {
    let world = World::with(SHELL);
    let event = with(world.shell(Cursor, "date"), json!({ "cursor_version": "3" }));
    for event in [after(Cursor, &event), event.clone()] {
        assert_eq!(world.hook_with(ClaudeCode, "-r work --skip-prompts", event).exits(0).out, "");
    }
    assert_eq!(world.decisions().len(), 0);
    assert_eq!(world.hook(ClaudeCode, &world.shell(Cursor, "ls")), MALFORMED);
}

#[test]
fn cursors_summary_of_a_private_read_is_not_taken_for_its_content() {
    for (tool, output, sending) in [
        ("Read", json!({ "content": "Jane Roe" }), "allow"),
        ("Read", json!({ "file_path": "a", "content_length": 8 }), "ask"),
        ("Grep", json!({ "pattern": "J", "success": true }), "ask"),
    ] {
        let world = World::with(
            "[[reads]]\ntool = ['cursor:*', 'mail:send']\n[[data.sources]]\ntool = 'cursor:*'\nsensitivity = 'confidential'",
        );
        let read = world.before(Cursor, tool, json!({ "file_path": "a" }));
        assert_eq!(world.hook(Cursor, &read), "allow");
        let ended = with(after(Cursor, &read), json!({ "tool_output": output.to_string() }));
        assert_eq!(world.hook_with(Cursor, "-r work", ended).exits(0).err, "");
        let mail = json!({ "tool": "mail:send", "arguments": { "to": "bo@out.example", "text": "hello" } });
        let sent = world.feed("check -r work", mail.to_string().as_bytes()).json();
        assert_eq!(sent["decision"], sending, "{output}");
    }
}
