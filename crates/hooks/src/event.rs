//! Reading what a host writes to a hook.

use std::collections::BTreeMap;
use std::fmt;

use remit_core::json::{self, Bounds, JsonError};
use remit_core::{Action, Call, Digest, Status, Unreadable, canonical, limits, text};
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value, json};

use crate::{Host, patch, reach};

pub(crate) type Members = Map<String, Value>;

/// What a hook is told.
#[derive(Debug)]
pub enum Event {
    /// A call is about to be made. The event after it will have the same key.
    Before(Sighting, Digest),
    /// The host asks a second time about a call.
    Echo(Sighting),
    /// The call with this key has ended. Its result or its error is JSON, as the host spelt it.
    After(Digest, Status, Option<String>),
    /// Cursor's first event for an MCP call, which names no server, or one that it sent to Claude Code's
    /// hook. Another event is decided.
    Elsewhere,
}

/// A call, in the terms of a scope.
#[derive(Debug)]
pub struct Sighting {
    /// The tool and its arguments, with the paths that they imply spelt out.
    pub action: Action,
    /// Where relative paths start. An MCP server has its own idea of that.
    pub cwd: Option<String>,
}

/// The input is no event of the host's.
#[derive(Debug, thiserror::Error)]
pub enum EventError {
    /// It is past this many bytes.
    #[error("the event is longer than {} MiB", .0 >> 20)]
    TooLong(usize),
    /// It does not parse.
    #[error("the event cannot be read: {0}")]
    Json(JsonError),
    /// It does not say what it is.
    #[error("the event is not an object with a `hook_event_name`")]
    Nameless,
    /// It is another host's, or is not about a tool.
    #[error("{} is not an event of {} about a tool", text::excerpt(&.1.as_str().into()), .0)]
    Unknown(Host, String),
}

impl Event {
    /// Bytes in the event after a call, whose result may be a whole file in base64. The one before has a
    /// call's limit.
    pub const BYTES: usize = 64 << 20;

    /// Reads an event. One that is about a call which cannot be read gives an unreadable action, so that
    /// the denial is logged.
    pub fn read(host: Host, input: &[u8]) -> Result<Self, EventError> {
        use Host::{ClaudeCode, Codex, Cursor, Gemini};
        let input = without_mark(input);
        if input.len() > limits::CALL_BYTES && !Self::is_after(host, input) {
            return Err(EventError::TooLong(limits::CALL_BYTES));
        }
        if input.len() > Self::BYTES {
            return Err(EventError::TooLong(Self::BYTES));
        }
        let members = match json::parse(input, Bounds::RECORD) {
            Ok(Value::Object(members)) => members,
            Ok(_) => return Err(EventError::Nameless),
            Err(error) => readable(input)
                .filter(|_| Self::is_after(host, input))
                .ok_or(error)
                .map_err(EventError::Json)?,
        };
        let raw = Raw { host, members };
        let name = raw.text("hook_event_name").ok_or(EventError::Nameless)?;
        Ok(match (host, name) {
            (Cursor, "preToolUse") if raw.cursor_mcp_tool().is_some() => Self::Elsewhere,
            (ClaudeCode | Codex, "PreToolUse")
            | (Cursor, "preToolUse" | "beforeMCPExecution")
            | (Gemini, "BeforeTool") => Self::Before(raw.sighting(), raw.key()),
            (Cursor, "beforeShellExecution") => Self::Echo(raw.sighting()),
            // It runs the hooks in Claude Code's settings too. Its own are what gate it.
            (ClaudeCode, _) if raw.is_from_cursor(name) => Self::Elsewhere,
            _ if ends_a_call(host, name) => {
                let output = raw.cursor_output();
                let is_summary = output.as_ref().is_some_and(|own| raw.is_summary(own));
                Self::After(
                    raw.key(),
                    raw.status(output.as_ref()),
                    result(input).filter(|_| !is_summary),
                )
            }
            _ => return Err(EventError::Unknown(host, name.into())),
        })
    }

    /// Whether an event that cannot be read at least says that it follows a call. A tool's output may
    /// hold anything, such as half of a surrogate pair.
    pub fn is_after(host: Host, input: &[u8]) -> bool {
        let mut names = Names::default();
        let read = Deserializer::from_slice(without_mark(input)).deserialize_map(&mut names);
        // One that is past the limit has been cut short.
        let is_json =
            read.err().is_none_or(|error| error.is_eof() && input.len() > limits::CALL_BYTES);
        is_json && matches!(names.0.as_slice(), [name] if ends_a_call(host, name))
    }
}

/// What an event calls itself, as far as it can be read.
#[derive(Default)]
struct Names(Vec<String>);

impl<'de> Visitor<'de> for &mut Names {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            match key.as_str() {
                "hook_event_name" => self.0.push(members.next_value()?),
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

fn without_mark(input: &[u8]) -> &[u8] {
    input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input)
}

fn unparsed(input: &[u8]) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_slice(input).ok()
}

/// The members that can be read. Whoever writes a result must not be able to keep it from the gate.
fn readable(input: &[u8]) -> Option<Members> {
    let members = unparsed(input)?.into_iter().filter_map(|(name, value)| {
        Some((name, json::parse(value.get().as_bytes(), Bounds::RECORD).ok()?))
    });
    Some(members.collect())
}

fn result(input: &[u8]) -> Option<String> {
    let members = unparsed(input)?;
    let parts = ["tool_response", "tool_output", "error", "error_message"];
    let parts: Vec<&str> =
        parts.iter().filter_map(|name| Some(members.get(*name)?.get())).collect();
    (!parts.is_empty()).then(|| parts.join("\n"))
}

fn ends_a_call(host: Host, event: &str) -> bool {
    host.events().contains(&(event, false))
}

struct Raw {
    host: Host,
    members: Members,
}

impl Raw {
    fn text(&self, name: &str) -> Option<&str> {
        word(self.members.get(name))
    }

    fn inner(&self, outer: &str, name: &str) -> Option<&Value> {
        self.members.get(outer)?.get(name)
    }

    fn is(&self, event: &str) -> bool {
        self.text("hook_event_name") == Some(event)
    }

    fn is_from_cursor(&self, event: &str) -> bool {
        self.members.contains_key("cursor_version")
            && Host::Cursor.events().iter().any(|(own, _)| *own == event)
    }

    /// Cursor gives a tool's output as JSON within a string.
    fn cursor_output(&self) -> Option<Value> {
        let text = self.text("tool_output").filter(|_| self.host == Host::Cursor)?;
        json::parse(text.as_bytes(), Bounds::RECORD).ok()
    }

    /// Whether Cursor says only that one of its own tools found something. Taken for the result, that
    /// would show that nothing private was read.
    fn is_summary(&self, output: &Value) -> bool {
        let tell = match self.text("tool_name") {
            Some("Grep") => "success",
            Some("Shell") => return false,
            _ => "content_length",
        };
        self.cursor_mcp_tool().is_none() && output.get(tell).is_some()
    }

    fn cursor_mcp_tool(&self) -> Option<&str> {
        let tool = self.text("tool_name").filter(|_| self.host == Host::Cursor)?;
        tool.strip_prefix("MCP:").or(self.is("beforeMCPExecution").then_some(tool))
    }

    /// Gemini gives a call no id, and nor does Cursor's event for an MCP call, so there it is the call.
    fn key(&self) -> Digest {
        let session = self.text("session_id").filter(|_| self.host != Host::Cursor);
        let session = session.or(self.text("conversation_id"));
        let call = match (self.cursor_mcp_tool(), self.text("tool_use_id")) {
            (None, Some(id)) => json!(id),
            (tool, _) => json!([tool.or(self.text("tool_name")), self.input().ok()]),
        };
        let whole = canonical::to_string(&json!([self.host.name(), session, call]));
        Digest::labelled("remit/hook/v1", &[whole.as_bytes()])
    }

    fn status(&self, output: Option<&Value>) -> Status {
        let response = self.members.get("tool_response").or(output);
        let said = |name| response?.get(name).filter(|value| !value.is_null());
        let is_set = |name| said(name) == Some(&Value::Bool(true));
        let has_error = self.host == Host::Gemini && said("error").is_some();
        let was_cut = self.members.get("is_interrupt") == Some(&Value::Bool(true))
            || self.text("failure_type") == Some("timeout");
        let has_failed = self.is("PostToolUseFailure") || self.is("postToolUseFailure");
        if was_cut || is_set("interrupted") {
            Status::Unknown
        } else if has_failed || has_error || is_set("isError") {
            Status::Failed
        } else {
            Status::Succeeded
        }
    }

    fn input(&self) -> Result<Members, String> {
        let input = match self.members.get("tool_input") {
            Some(Value::String(text)) if self.host == Host::Cursor => match text.as_str() {
                "" => Value::Null,
                text => json::parse(text.as_bytes(), Bounds::MESSAGE)
                    .map_err(|error| format!("`tool_input` cannot be read: {error}"))?,
            },
            Some(input) => input.clone(),
            // Arguments under another name would go unchecked.
            None => return Err("the event has no `tool_input`".into()),
        };
        match input {
            Value::Object(members) => Ok(members),
            Value::Null => Ok(Members::new()),
            _ => Err("`tool_input` is not an object".into()),
        }
    }

    fn sighting(&self) -> Sighting {
        match self.call() {
            Ok((tool, arguments, cwd)) => {
                Sighting { action: Call::new(tool, Some(arguments.into())).into(), cwd }
            }
            Err(problem) => {
                Sighting { action: Action::Unreadable(Unreadable::new(&problem)), cwd: None }
            }
        }
    }

    fn call(&self) -> Result<(String, Members, Option<String>), String> {
        let (tool, mut arguments) = if self.is("beforeShellExecution") {
            let command = self.members.get("command").cloned().unwrap_or_default();
            ("Shell", Members::from_iter([("command".into(), command)]))
        } else {
            (self.text("tool_name").ok_or("the event has no `tool_name`")?, self.input()?)
        };
        if let Some((server, tool)) = self.mcp_name(tool)? {
            // Its tools would be granted by the rules for the host's own.
            if server.contains(':') || Host::is_builtin(server) {
                return Err(format!("an MCP server cannot be called {}", text::quoted(server)));
            }
            return Ok((format!("{server}:{tool}"), arguments, None));
        }

        let roots = self.members.get("workspace_roots").and_then(Value::as_array);
        let roots: Vec<&str> = roots.into_iter().flatten().filter_map(Value::as_str).collect();
        let mut cwd = self.text("cwd").or(roots.first().copied()).map(String::from);
        let mut enter = |names: &[&str], arguments: &Members| {
            if let Some(folder) = names.iter().find_map(|name| word(arguments.get(*name))) {
                let whole = reach::join(cwd.as_deref().unwrap_or("."), folder);
                cwd = Some(whole).filter(|whole| whole.starts_with('/'));
            }
        };
        match (self.host, tool) {
            (Host::Cursor, "Shell") => {
                enter(&["working_directory", "cwd"], &arguments);
                // The second event has no more than this, and the two must be one call.
                arguments.retain(|name, _| name == "command");
            }
            (Host::Gemini, "run_shell_command") => {
                let folder = word(arguments.get("dir_path"));
                if reach::as_gemini_reads(folder.as_slice())?.len() > 1 {
                    return Err("`dir_path` starts with `@`; give its whole path".into());
                }
                enter(&["dir_path", "directory"], &arguments);
            }
            (Host::Codex, "Bash") => {
                enter(&["workdir"], &arguments);
                patch::spell_out_within_line(&mut arguments)?;
            }
            (Host::Codex, "apply_patch") => patch::spell_out(&mut arguments)?,
            _ => {
                let starts: Vec<&str> = cwd.as_deref().into_iter().chain(roots).collect();
                reach::spell_out(self.host, tool, &mut arguments, &starts)?;
            }
        }
        Ok((format!("{}:{tool}", self.host.server()), arguments, cwd))
    }

    /// The server and the tool, if the tool is not the host's own.
    fn mcp_name<'a>(&'a self, tool: &'a str) -> Result<Option<(&'a str, &'a str)>, String> {
        let named = match self.host {
            Host::ClaudeCode | Host::Codex => tool.strip_prefix("mcp__").map(|rest| {
                // A server's name may itself hold two underscores.
                let told = word(self.inner("mcp_server", "name")).and_then(|name| {
                    let tool = rest.strip_prefix(&format!("{}__", self.host.spelling(name)))?;
                    Some((rest.strip_suffix(tool)?.strip_suffix("__")?, tool))
                });
                told.or(rest.split_once("__"))
            }),
            Host::Cursor => {
                self.cursor_mcp_tool().map(|tool| Some((self.text("mcp_server_name")?, tool)))
            }
            Host::Gemini => {
                let told = |name| word(self.inner("mcp_context", name));
                let told = told("server_name").zip(told("tool_name"));
                told.map(Some).or(tool.strip_prefix("mcp_").map(|rest| rest.split_once('_')))
            }
        };
        let nameless = || format!("the event names no server for {}", text::quoted(tool));
        named.map(|named| named.ok_or_else(nameless)).transpose()
    }
}

fn word(value: Option<&Value>) -> Option<&str> {
    value?.as_str().filter(|text| !text.is_empty())
}
