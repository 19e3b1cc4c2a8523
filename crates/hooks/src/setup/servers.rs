//! The entries of MCP servers.

use remit_core::{Name, text};
use serde_json::{Value, json};

use super::document::wrong;
use super::tokens::{Movable, masked, sent_secrets};
use super::{Broker, Draft, Wiring, line};
use crate::Host;

/// The variables that choose the gate, which must be the same for a gateway as for the hook.
const WIRED: [&str; 5] =
    ["REMIT_HOME", "REMIT_TENANT", "REMIT_AGENT_KEY", "REMIT_GATE", "REMIT_AGENT"];

/// One server in a file.
struct Entry<'a> {
    table: &'a [String],
    name: &'a str,
    value: &'a Value,
}

pub(super) fn wrap(
    draft: &mut Draft,
    table: &[String],
    wiring: &Wiring,
    broker: &mut dyn Broker,
) -> Result<(), String> {
    for (name, value) in &servers(draft, table)? {
        let entry = Entry { table, name, value };
        let is_host = |name: &Name| Host::is_builtin(name.as_str());
        let gated = wiring.host.spelling(name).parse().ok().filter(|name| !is_host(name));
        let is_ours = draft.record.servers.contains_key(&entry.id());
        draft.notes.extend(sent_secrets(value).into_iter().map(|place| {
            format!(
                "the agent can read the {} of the server {}; to have the gate hold it, see `remit declare`",
                text::identifier(&place),
                text::quoted(name)
            )
        }));
        let left = match (entry.words(), gated) {
            (_, None) => "has a name that no scope can use; rename it",
            (None, _) if value.get("command").is_some() => {
                "has a `command` or `args` that are not all texts, so only the hook gates it"
            }
            (None, _) => "has no command to wrap, so only the hook gates it",
            (Some(words), _) if is_gateway(&words) && !is_ours => "already goes through remit",
            (Some(words), Some(gated)) => {
                entry.wrap(draft, &words, &gated, wiring, broker)?;
                continue;
            }
        };
        draft.notes.push(format!("the server {} {left}", text::quoted(name)));
    }
    Ok(())
}

/// Says whether every gateway that `setup` put there is gone.
pub(super) fn unwrap(
    draft: &mut Draft,
    table: &[String],
    has_record: bool,
) -> Result<bool, String> {
    let mut is_whole = true;
    for (name, value) in &servers(draft, table)? {
        let entry = Entry { table, name, value };
        let original = draft.record.servers.remove(&entry.id());
        match (original, entry.words().filter(|words| is_gateway(words))) {
            (Some(original), Some(words)) => entry.unwrap(draft, &words, &original)?,
            (None, Some(words)) => {
                // One that a person wrote is theirs to keep.
                is_whole &= has_record || !is_as_wrapped(&words);
                draft.notes.push(format!(
                "the server {} still goes through remit, since there is no record here of what it was",
                text::quoted(name)
            ));
            }
            (_, None) => {}
        }
    }
    Ok(is_whole)
}

fn servers(draft: &Draft, table: &[String]) -> Result<serde_json::Map<String, Value>, String> {
    let keys: Vec<&str> = table.iter().map(String::as_str).collect();
    match draft.document.get(&keys)? {
        Value::Null => Ok(Default::default()),
        Value::Object(servers) => Ok(servers),
        _ => Err(wrong(&keys, "a table of servers")),
    }
}

fn is_gateway(words: &[String]) -> bool {
    let [program, verb, option, ..] = words else { return false };
    let is_remit = program.rsplit('/').next().is_some_and(|name| name.contains("remit"));
    verb == "mcp" && (is_remit || option == "--receipt")
}

fn is_as_wrapped(words: &[String]) -> bool {
    matches!(words, [program, _, option, ..] if program.starts_with('/') && option == "--receipt")
}

/// A note for each server that was wrapped for a project which is no longer where it was.
pub(super) fn stranded(draft: &Draft) -> Vec<String> {
    let note = |id: &String| {
        let keys: [String; 4] = serde_json::from_str(id).ok()?;
        let [_, project, _, name] = keys.each_ref().map(|key| text::quoted(key));
        let is_there = draft
            .document
            .get(&keys.each_ref().map(String::as_str))
            .is_ok_and(|own| !own.is_null());
        let [_, folder, ..] = &keys;
        (is_there && !std::path::Path::new(folder).exists()).then(|| {
            format!("the server {name} of {project} still goes through remit; make that folder again, and undo there")
        })
    };
    draft.record.servers.keys().filter_map(note).collect()
}

/// The command that a gateway was given, which is none for a declared server.
fn inner(words: &[String]) -> &[String] {
    words.splitn(2, |word| word == "--").nth(1).unwrap_or_default()
}

impl<'a> Entry<'a> {
    fn keys(&self, below: &[&'a str]) -> Vec<&'a str> {
        let table = self.table.iter().map(String::as_str);
        table.chain([self.name]).chain(below.iter().copied()).collect()
    }

    fn id(&self) -> String {
        json!(self.keys(&[])).to_string()
    }

    fn words(&self) -> Option<Vec<String>> {
        let command = self.value.get("command")?.as_str()?;
        let Some(arguments) = self.value.get("args").filter(|all| !all.is_null()) else {
            // Cursor takes a whole line here.
            let is_line = command.contains(' ') && !std::path::Path::new(command).exists();
            return if is_line { shlex::split(command) } else { Some(vec![command.into()]) };
        };
        let arguments = arguments.as_array()?.iter().map(|word| Some(word.as_str()?.to_owned()));
        std::iter::once(Some(command.into())).chain(arguments).collect()
    }

    fn wrap(
        &self,
        draft: &mut Draft,
        words: &[String],
        gated: &Name,
        wiring: &Wiring,
        broker: &mut dyn Broker,
    ) -> Result<(), String> {
        let (was_wrapped, shown) = (is_gateway(words), text::quoted(self.name));
        let own = if was_wrapped { inner(words) } else { words };
        let movable = Movable::find(self.value, own).and_then(|found| {
            found.map(|movable| broker.take(gated, &movable).map(|()| movable)).transpose()
        });
        if !matches!(movable, Ok(Some(_))) && !own.is_empty() && broker.declares(gated) {
            let rest = match movable {
                Err(why) => format!(". It keeps its tokens, since {why}"),
                Ok(_) => "; rename one".into(),
            };
            draft.notes.push(format!(
                "the server {shown} is left as it is, since the gate declares one of that name{rest}"
            ));
            return Ok(());
        }
        let moved = movable.unwrap_or_else(|why| {
            draft.notes.push(format!("the server {shown} keeps its tokens, since {why}"));
            None
        });
        let mut new: Vec<&str> =
            [&wiring.program, "mcp"].into_iter().chain(wiring.options()).collect();
        new.extend(["--name", gated.as_str()]);
        let mut gateway = line(new.iter().copied())?;
        if moved.is_none() && !own.is_empty() {
            gateway += &format!(" -- {}", masked(own));
            new.extend(std::iter::once("--").chain(own.iter().map(String::as_str)));
        }
        let is_set = |(name, value): &(String, String)| {
            self.value.get("env").and_then(|env| env.get(name)).is_some_and(|set| set == value)
        };
        let env = self.value.get("env").and_then(Value::as_object).into_iter().flatten();
        let is_stale = |name: &&String| {
            WIRED.contains(&name.as_str()) && !wiring.env.iter().any(|(own, _)| own == *name)
        };
        let mut gone: Vec<&String> = env.map(|(name, _)| name).filter(is_stale).collect();
        if new == words && wiring.env.iter().all(is_set) && gone.is_empty() {
            return Ok(());
        }

        let (document, arguments) = (&mut draft.document, self.keys(&["args"]));
        let wanted: Vec<Value> = new.iter().skip(1).map(|word| json!(word)).collect();
        let had = document.get(&arguments)?.as_array().cloned().unwrap_or_default();
        // Arguments that stay are left in their places, with their comments.
        let kept = had.iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count();
        (kept..had.len()).try_for_each(|_| document.remove(&self.keys(&["args", "0"])))?;
        document.insert(&arguments, 0, wanted.split_at(wanted.len() - kept).0)?;
        document.set(&self.keys(&["command"]), &json!(wiring.program))?;
        draft.lines.push(format!("- server {shown}: {}", masked(words)));
        draft.lines.push(format!("+ server {shown}: {gateway}"));

        let original = draft.record.servers.entry(self.id()).or_default();
        if !was_wrapped {
            *original = self.value.clone();
        }
        if let Some(Movable { command, tokens, plain, .. }) = &moved {
            // What is moved now may have been edited since the server was first wrapped.
            let first = original.get("env").and_then(Value::as_object).into_iter().flatten();
            let first = first.filter(|(name, _)| WIRED.contains(&name.as_str()));
            let moved =
                tokens.iter().chain(plain).map(|(name, value)| (name.clone(), json!(value)));
            let env = Value::from_iter(
                first.map(|(name, value)| (name.clone(), value.clone())).chain(moved),
            );
            if let (true, Some((program, arguments))) = (was_wrapped, command.split_first()) {
                *original = json!({ "command": program, "args": arguments, "env": env });
            }
            gone.extend(tokens.iter().chain(plain).map(|(name, _)| name));
        }
        for name in gone {
            document.remove(&[&self.keys(&["env"])[..], &[name]].concat())?;
            draft.lines.push(format!("- server {shown}: env.{name}"));
        }
        for (name, value) in wiring.env.iter().filter(|variable| !is_set(variable)) {
            document.set(&[&self.keys(&["env"])[..], &[name]].concat(), &json!(value))?;
            draft.lines.push(format!("+ server {shown}: env.{name} = {value}"));
        }
        document.prune(&self.keys(&["env"]))
    }

    fn unwrap(&self, draft: &mut Draft, words: &[String], original: &Value) -> Result<(), String> {
        let (document, shown) = (&mut draft.document, text::quoted(self.name));
        let env = |entry: &Value| entry.get("env").and_then(Value::as_object).cloned();
        let variable = |name| [&self.keys(&["env"])[..], &[name]].concat();
        let (was, is) = (env(original).unwrap_or_default(), env(self.value).unwrap_or_default());
        for name in
            is.keys().filter(|name| WIRED.contains(&name.as_str()) && !was.contains_key(*name))
        {
            document.remove(&variable(name))?;
        }
        for (name, value) in was.iter().filter(|(name, _)| WIRED.contains(&name.as_str())) {
            document.set(&variable(name), value)?;
        }
        let restored = match inner(words) {
            [] => {
                for name in ["command", "args"] {
                    match original.get(name) {
                        Some(value) => document.set(&self.keys(&[name]), value)?,
                        None => document.remove(&self.keys(&[name]))?,
                    }
                }
                was.iter().try_for_each(|(name, value)| document.set(&variable(name), value))?;
                let words = Entry { value: original, ..*self }.words().unwrap_or_default();
                draft.notes.push(format!(
                    "the server {shown} stays declared, and the gate keeps a copy of its tokens; `remit declare` shows where"
                ));
                format!("{}, with its env", masked(&words))
            }
            own @ [program, rest @ ..] => {
                let mut gateway = 1..words.len() - rest.len();
                gateway.try_for_each(|_| document.remove(&self.keys(&["args", "0"])))?;
                document.set(&self.keys(&["command"]), &json!(program))?;
                masked(own)
            }
        };
        for name in ["args", "env"].into_iter().filter(|name| original.get(name).is_none()) {
            document.prune(&self.keys(&[name]))?;
        }
        draft.lines.push(format!("- server {shown}: {}", masked(words)));
        draft.lines.push(format!("+ server {shown}: {restored}"));
        Ok(())
    }
}
