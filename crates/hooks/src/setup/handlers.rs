//! The entries under `hooks`.

use serde_json::{Value, json};

use super::document::wrong;
use super::{Draft, Wiring, line};
use crate::Host;

/// What Gemini calls the hooks.
pub(super) const NAME: &str = "remit";
/// How much longer than the wait for approval the host gives a hook. The hook's own deadline is nearer.
const MARGIN_SECONDS: u32 = 30;
/// A program that is missing or killed cannot say no. Only status 2 blocks, and in some hosts only with
/// something on stderr.
const OR_BLOCK: &str = " && exit 0; echo remit: blocked >&2; exit 2";

pub(super) fn install(draft: &mut Draft, wiring: &Wiring) -> Result<(), String> {
    let host = wiring.host;
    if host == Host::Cursor && draft.document.get(&["version"])?.is_null() {
        draft.document.set(&["version"], &json!(1))?;
    }
    for &(event, is_before) in host.events() {
        let (command, keys) = (command(wiring, is_before)?, ["hooks", event]);
        let (wanted, had) = (entry(wiring, &command, is_before), entries(draft, event)?);
        let ours =
            had.iter().flat_map(|entry| handlers(host, entry)).filter(|one| is_ours(host, one));
        if had.contains(&wanted) && ours.count() == 1 {
            continue;
        }
        take_out(draft, host, event)?;
        let end = entries(draft, event)?.len();
        draft.document.insert(&keys, end, &[wanted])?;
        draft.lines.push(format!("+ {event}: {command}"));
    }
    Ok(())
}

pub(super) fn remove(draft: &mut Draft, host: Host) -> Result<(), String> {
    for (event, _) in host.events() {
        if take_out(draft, host, event)? {
            draft.document.prune(&["hooks", event])?;
            draft.document.prune(&["hooks"])?;
        }
    }
    Ok(())
}

fn command(wiring: &Wiring, is_before: bool) -> Result<String, String> {
    let Wiring { host, program, env, wait, skips_prompts, .. } = wiring;
    let mut command = String::new();
    for (name, value) in env {
        command += &format!("{name}={} ", word(*host, value)?);
    }
    let words = [program, "hook", host.name()].into_iter().chain(wiring.options());
    command += &words.map(|own| word(*host, own)).collect::<Result<Vec<_>, _>>()?.join(" ");
    let skip = if *skips_prompts { " --skip-prompts" } else { "" };
    Ok(match (host, is_before) {
        (_, false) => command,
        // Cursor may append the event as a here-document, which would go to the last command alone.
        (Host::Cursor, true) => format!("{{ {command} --wait {wait}{skip}{OR_BLOCK}; }}"),
        (_, true) => format!("{command} --wait {wait}{skip}{OR_BLOCK}"),
    })
}

/// Cursor takes `//` and `/*` for comments even within a string, so empty quotes keep them apart.
fn word(host: Host, text: &str) -> Result<String, String> {
    let (mut quoted, mut rest) = (String::new(), text);
    while host == Host::Cursor
        && let Some(at) = ["//", "/*"].iter().filter_map(|start| rest.find(start)).min()
    {
        let (piece, after) = rest.split_at(at + 1);
        (quoted, rest) = (format!("{quoted}{}''", line([piece])?), after);
    }
    Ok(quoted + &line([rest])?)
}

fn entry(wiring: &Wiring, command: &str, is_before: bool) -> Value {
    let seconds = u32::from(wiring.wait) + MARGIN_SECONDS;
    let group = |matcher, handler| json!({ "matcher": matcher, "hooks": [handler] });
    let plain = json!({ "type": "command", "command": command, "timeout": seconds });
    match (wiring.host, is_before) {
        (Host::ClaudeCode, true) => group(
            "*",
            json!({ "type": "command", "command": command, "timeout": seconds, "onFailure": "block" }),
        ),
        (Host::ClaudeCode, false) => group("*", plain),
        (Host::Codex, _) => group(".*", plain),
        (Host::Cursor, _) => {
            json!({ "command": command, "timeout": seconds, "failClosed": is_before })
        }
        (Host::Gemini, _) => group(
            ".*",
            json!({ "type": "command", "name": NAME, "command": command, "timeout": seconds * 1000 }),
        ),
    }
}

/// Removes our handlers for an event, and says whether there were any.
fn take_out(draft: &mut Draft, host: Host, event: &str) -> Result<bool, String> {
    let before = draft.lines.len();
    for (at, entry) in entries(draft, event)?.iter().enumerate().rev() {
        let (at, all) = (at.to_string(), handlers(host, entry));
        let ours: Vec<_> = all.iter().enumerate().filter(|(_, one)| is_ours(host, one)).collect();
        for (within, handler) in ours.iter().rev() {
            let command = handler.get("command").and_then(Value::as_str).unwrap_or_default();
            draft.lines.push(format!("- {event}: {command}"));
            draft.document.remove(&["hooks", event, &at, "hooks", &within.to_string()])?;
        }
        if !ours.is_empty() && ours.len() == all.len() {
            draft.document.remove(&["hooks", event, &at])?;
        }
    }
    Ok(draft.lines.len() > before)
}

fn entries(draft: &Draft, event: &str) -> Result<Vec<Value>, String> {
    match draft.document.get(&["hooks", event])? {
        Value::Null => Ok(Vec::new()),
        Value::Array(entries) => Ok(entries),
        _ => Err(wrong(&["hooks", event], "a list")),
    }
}

fn handlers(host: Host, entry: &Value) -> &[Value] {
    match host {
        Host::Cursor => std::slice::from_ref(entry),
        _ => entry.get("hooks").and_then(Value::as_array).map_or(&[], Vec::as_slice),
    }
}

/// One that was written by hand counts too, since two hooks would charge each call twice.
fn is_ours(host: Host, handler: &Value) -> bool {
    let command = handler.get("command").and_then(Value::as_str).unwrap_or_default();
    let (words, arguments) = match handler.get("args").and_then(Value::as_array) {
        Some(arguments) => (vec![command.into()], arguments.as_slice()),
        None => (shlex::split(command).unwrap_or_default(), &[][..]),
    };
    let words = words.iter().map(String::as_str).chain(arguments.iter().filter_map(Value::as_str));
    words.collect::<Vec<_>>().windows(4).any(|four| {
        matches!(four, [program, "hook", name, option]
            if *name == host.name() && (program.contains("remit") || *option == "--receipt"))
    })
}
