//! `remit script mcp`: a receipt's programs as MCP tools, in either era of the protocol.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use remit_core::json::{self, Bounds};
use remit_core::{Parameter, ProgramPin, Reason, SCRIPT_SERVER, Verdict};
use remit_gate::read_instructions;
use remit_mcp::protocol::{self, LEGACY, MODERN, code, meta};
use serde_json::{Map, Value, json};

use super::runner::{Ended, Runner, already, pins};
use crate::commands::check::next_line;
use crate::{Exit, terminal};

/// A JSON-RPC code and its message.
type Failure = (i64, String);

pub(super) fn serve(runner: &Runner) -> Result<Exit> {
    if pins(&runner.held()?).next().is_none() {
        terminal::warning("the receipt pins no program, so there are no tools");
    }
    let mut input = io::stdin().lock();
    while let Some(line) = next_line(&mut input, &mut 0)? {
        let message = line.map_err(|long| (Value::Null, long.problem().into())).and_then(|line| {
            json::parse(&line, Bounds::MESSAGE).map_err(|error| (id_of(&line), error.to_string()))
        });
        let (id, result) = match &message {
            Ok(Value::Object(request)) => match (request.get("id"), request.get("method")) {
                (Some(id), Some(method)) => {
                    (id.clone(), answer(runner, method, request.get("params").unwrap_or_default()))
                }
                _ => continue,
            },
            Ok(_) => {
                (Value::Null, Err((code::INVALID_REQUEST, "a message must be one object".into())))
            }
            Err((id, problem)) => (id.clone(), Err((code::PARSE_ERROR, problem.clone()))),
        };
        let reply = match result {
            Ok(result) => protocol::result(&id, &result),
            Err((code, message)) => protocol::error(&id, code, &message),
        };
        writeln!(io::stdout().lock(), "{reply}")?;
    }
    Ok(Exit::Success)
}

/// The id of a message that only the strict reader refuses, whose sender would otherwise wait.
fn id_of(line: &[u8]) -> Value {
    #[derive(serde::Deserialize)]
    struct Addressed {
        id: Value,
    }
    serde_json::from_slice(line).map_or(Value::Null, |Addressed { id }| id)
}

fn answer(runner: &Runner, method: &Value, params: &Value) -> Result<Value, Failure> {
    let info = json!({ "name": "remit-script", "version": env!("CARGO_PKG_VERSION") });
    let mut result = match method.as_str().unwrap_or_default() {
        "initialize" => {
            let asked = params.get("protocolVersion").unwrap_or_default();
            let revision = LEGACY.into_iter().find(|own| asked == own).unwrap_or(LEGACY[0]);
            json!({ "protocolVersion": revision, "capabilities": { "tools": {} }, "serverInfo": info })
        }
        "server/discover" => json!({
            "supportedVersions": [MODERN], "capabilities": { "tools": {} }, "ttlMs": 0,
            "cacheScope": "private",
        }),
        "ping" => json!({}),
        "tools/list" => {
            let tools =
                list(runner).map_err(|error| (code::INTERNAL_ERROR, unavailable(&error)))?;
            json!({ "tools": tools, "ttlMs": 0, "cacheScope": "private" })
        }
        "tools/call" => {
            let arguments = match params.get("arguments") {
                None | Some(Value::Null) => Some(Map::new()),
                Some(given) => given.as_object().cloned(),
            };
            let (name, arguments) = (params.get("name").and_then(Value::as_str).zip(arguments))
                .ok_or((
                    code::INVALID_PARAMS,
                    "a call needs a name, and an object of arguments".into(),
                ))?;
            let said = call(runner, name, arguments).unwrap_or_else(|own| Err(unavailable(&own)));
            let (Ok(text) | Err(text)) = &said;
            json!({ "content": [{ "type": "text", "text": text }], "isError": said.is_err() })
        }
        _ => return Err((code::METHOD_NOT_FOUND, "Method not found".into())),
    };
    let is_modern = params.get("_meta").is_some_and(|own| own.get(meta::VERSION).is_some());
    if let (true, Some(members)) = (is_modern, result.as_object_mut()) {
        members.insert("resultType".into(), "complete".into());
        members.insert("_meta".into(), json!({ meta::SERVER: info }));
    }
    Ok(result)
}

fn unavailable(error: &anyhow::Error) -> String {
    terminal::error(&terminal::causes(error));
    format!("Refused by remit: {}. {}", Reason::GateUnavailable, Reason::GateUnavailable.advice())
}

/// The tools are described from the receipt, so a changed file puts no words before the model.
fn list(runner: &Runner) -> Result<Vec<Value>> {
    let held = runner.held()?;
    let reachable = pins(&held).filter(|(tool, _)| held.chain.may_reach(&held.policy, tool));
    let by_name: std::collections::BTreeMap<_, _> = reachable.collect();
    Ok(by_name.into_iter().map(|(tool, pin)| describe(tool, pin)).collect())
}

fn describe(tool: &str, ProgramPin { capabilities, .. }: &ProgramPin) -> Value {
    let schema = |Parameter { name, kind, .. }: &Parameter| {
        (name.clone(), kind.as_deref().map_or(json!({}), schema))
    };
    let required = capabilities.params.iter().filter(|param| !param.optional);
    json!({
        "name": listed_name(tool),
        "description": format!(
            "Runs a program that the user signed, from {}: {}.",
            capabilities.heading(),
            remit_scope::script_terms(capabilities).join("; ")
        ),
        "inputSchema": {
            "type": "object",
            "properties": capabilities.params.iter().map(schema).collect::<Map<_, _>>(),
            "required": required.map(|param| &param.name).collect::<Vec<_>>(),
            "additionalProperties": false,
        },
    })
}

fn schema(kind: &str) -> Value {
    let element = kind.trim_end_matches("[]");
    let inner = json!({ "type": if element.starts_with('{') { "object" } else { element } });
    let levels = ((kind.len() - element.len()) / 2).min(8);
    (0..levels).fold(inner, |items, _| json!({ "type": "array", "items": items }))
}

fn listed_name(tool: &str) -> &str {
    tool.split_once(':').map_or(tool, |(_, name)| name)
}

/// What the model is told, as a result or as an error.
fn call(
    runner: &Runner,
    name: &str,
    arguments: Map<String, Value>,
) -> Result<Result<String, String>> {
    let (held, tool) = (runner.held()?, format!("{SCRIPT_SERVER}:{name}"));
    let pin = held.chain.program_pins(&tool).next().cloned();
    let bytes = pin.as_ref().and_then(|pin| read_instructions(Path::new(&pin.path)).ok());
    let entry = pin.as_ref().map(|pin| pin.capabilities.entry.as_str());
    let (ended, sent) = runner.run(tool, bytes.as_deref(), entry, arguments)?;
    let partly = already(sent).map(|own| format!("\n{own}")).unwrap_or_default();
    Ok(match ended {
        Ended::Ran(Ok(Value::String(text))) => Ok(text),
        Ended::Ran(Ok(result)) => Ok(result.to_string()),
        Ended::Ran(Err(error)) => Err(format!("The program failed: {error}{partly}")),
        Ended::Undecided(cause) => Err(unavailable(&cause.into()) + &partly),
        Ended::Misused(error) => Err(format!("The program was not run: {error}.")),
        Ended::Refused(decided, _) => {
            let (verdict, entry) = (&decided.decision.verdict, decided.entry.unwrap_or_default());
            let pointer = match (verdict, runner.link(&decided)) {
                (Verdict::Ask { request, .. }, Some(link)) => {
                    format!("The request is {request}, and the user can review it at {link}")
                }
                (Verdict::Ask { request, .. }, None) => format!(
                    "The request is {request}, and the user can review it with `remit approve {}`.",
                    request.short()
                ),
                _ => format!("The user can see the cause with `remit why {entry}`."),
            };
            let reason = verdict.reason().unwrap_or(Reason::GateUnavailable);
            Err(format!("Refused by remit: {reason}. {} {pointer}{partly}", decided.message()))
        }
    })
}
