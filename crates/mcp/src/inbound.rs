//! Sorting what a client sends. Whatever a server might take for a call is either checked as one or
//! refused.

use remit_core::json::{self, Bounds};
use remit_core::{Action, Call, Digest, Name, Unreadable, limits, text};
use remit_upstream::protocol::meta;
use serde_json::{Map, Value};

use crate::elicit::{self, Choice};
use crate::frame::{self, Frame, is_id};
use crate::reply::{Caller, Form};

/// Requests that do nothing, or only take something back. They need no decision.
const FREE: [&str; 11] = [
    "initialize",
    "server/discover",
    "ping",
    "logging/setLevel",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/unsubscribe",
    "subscriptions/listen",
    "tasks/cancel",
];
/// Requests that follow up a call or prepare one. They need a receipt that is still in force.
const FOLLOW_UPS: [&str; 6] = [
    "tasks/get",
    "tasks/result",
    "tasks/list",
    "tasks/update",
    "resources/subscribe",
    "completion/complete",
];
const LISTS: [&str; 3] = ["promptsListChanged", "resourcesListChanged", "toolsListChanged"];
/// Members of `params` that carry the protocol, and are not arguments.
const CARRIERS: [&str; 4] = ["_meta", "task", "requestState", "inputResponses"];

pub(crate) enum Inbound {
    /// A notification, or an answer to the server's own request.
    Passing(Value),
    /// An answer to the link that the gateway offered under this id.
    Chosen(String, Choice),
    /// A cancellation of the request with this id.
    Cancel(Value, Value),
    /// A request that needs no decision.
    Request { caller: Caller, message: Value, needs_receipt: bool },
    /// A request for the gate.
    Call(Caller, Action, Envelope),
    /// Something refused unread. Each caller in it is told.
    Unreadable(Unreadable, Vec<Caller>),
    /// An unreadable answer to the server's request with this id.
    BadAnswer(Unreadable, Value),
}

/// A request without its arguments, which only a permit gives back.
pub(crate) struct Envelope {
    message: Box<Value>,
    /// Where they belong, unless the request had none.
    slot: Option<&'static str>,
    /// What the user did, if a modern client was offered a link for this call and now repeats it.
    pub(crate) choice: Option<Choice>,
}

impl Envelope {
    pub(crate) fn fill(mut self, call: Call) -> Value {
        if let Some(Value::Object(members)) =
            self.slot.and_then(|slot| self.message.pointer_mut(slot))
        {
            members.extend(call.into_arguments());
        }
        *self.message
    }

    pub(crate) fn message(&self) -> &Value {
        &self.message
    }

    pub(crate) fn is_tool_call(&self) -> bool {
        self.message.get("method").is_some_and(|method| method == "tools/call")
    }

    pub(crate) fn progress_token(&self) -> Option<&Value> {
        self.message.pointer("/params/_meta/progressToken").filter(|token| is_id(token))
    }

    /// If this repeats a call that stopped for input, the digest of the state that it hands back.
    pub(crate) fn repeats(&self) -> Option<Digest> {
        let params = self.message.get("params")?;
        let state = params.get("requestState");
        state.or(params.get("inputResponses")).map(|_| state_digest(state.and_then(Value::as_str)))
    }
}

pub(crate) fn state_digest(state: Option<&str>) -> Digest {
    Digest::of(state.unwrap_or_default().as_bytes())
}

/// The name by which rules know a server's tool. The methods that are gated have their own.
pub(crate) fn tool_name(server: &Name, tool: &str) -> Option<String> {
    (!remit_core::UNLISTED.contains(&tool)).then(|| format!("{server}:{tool}"))
}

pub(crate) fn sort(frame: Frame, server: &Name, limit: usize) -> Inbound {
    let (problem, skimmed) = match frame {
        Frame::TooLong(skimmed) => {
            (format!("the message is larger than {} MiB", limit >> 20), skimmed)
        }
        Frame::Line(line) => match json::parse(&line, Bounds::MESSAGE) {
            Ok(message) => return sort_message(message, server, line.len()),
            Err(error) => (error.to_string(), frame::skim(line.as_slice())),
        },
    };
    let problem = Unreadable::new(&problem);
    match (skimmed.id, skimmed.method.as_deref()) {
        (Some(id), None) if skimmed.is_response => Inbound::BadAnswer(problem, id),
        (None, Some(method)) if method.starts_with("notifications/") => {
            Inbound::Unreadable(problem, Vec::new())
        }
        (Some(id), Some("tools/call")) => Inbound::Unreadable(
            problem,
            vec![Caller { id, form: Form::ToolResult { modern: true } }],
        ),
        (id, _) => Inbound::Unreadable(
            problem,
            vec![Caller { id: id.unwrap_or_default(), form: Form::ParseError }],
        ),
    }
}

fn sort_message(message: Value, server: &Name, bytes: usize) -> Inbound {
    let caller = Caller::of(&message);
    let refuse = |problem: &str, callers| Inbound::Unreadable(Unreadable::new(problem), callers);
    let nobody = || vec![Caller { id: Value::Null, form: Form::Error }];
    let members = match &message {
        Value::Object(members) => members,
        Value::Array(batch) => {
            let callers: Vec<Caller> =
                batch.iter().filter_map(Caller::of).take(crate::OPEN_REQUESTS).collect();
            return refuse(
                "batches are not taken; send one message a line",
                if callers.is_empty() { nobody() } else { callers },
            );
        }
        _ => return refuse("a message is a JSON object", nobody()),
    };
    if let Some(problem) = look_alike(members, &["id", "method", "params"]) {
        return refuse(&problem, caller.map_or_else(nobody, |caller| vec![caller]));
    }
    let Some(method) = members.get("method") else {
        let answers = members.contains_key("result") || members.contains_key("error");
        return if let Some((id, choice)) = elicit::answer(&message).filter(|_| answers) {
            Inbound::Chosen(id, choice)
        } else if answers {
            Inbound::Passing(message)
        } else {
            refuse(
                "the message has no method",
                vec![Caller {
                    id: members.get("id").filter(|id| is_id(id)).cloned().unwrap_or_default(),
                    form: Form::Error,
                }],
            )
        };
    };
    match (method.as_str(), caller, members.contains_key("id")) {
        (Some("notifications/cancelled"), _, false) => Inbound::Cancel(
            message.pointer("/params/requestId").cloned().unwrap_or_default(),
            message,
        ),
        (Some(method), _, false) if method.starts_with("notifications/") => {
            Inbound::Passing(message)
        }
        (_, _, false) => {
            refuse(&format!("the request {} has no id", text::excerpt(method)), Vec::new())
        }
        (_, None, true) => refuse("an id is a number or a short string", nobody()),
        (None, Some(caller), true) => refuse("the method is not a string", vec![caller]),
        (Some(method), Some(caller), true)
            if FREE.contains(&method) || FOLLOW_UPS.contains(&method) =>
        {
            // Whatever else can be listened for, such as resources and tasks, carries content.
            let wanted = message.pointer("/params/notifications").and_then(Value::as_object);
            let subscribes =
                wanted.is_some_and(|all| all.keys().any(|one| !LISTS.contains(&&**one)));
            Inbound::Request {
                caller,
                needs_receipt: subscribes || FOLLOW_UPS.contains(&method),
                message,
            }
        }
        (Some(_), Some(caller), true) if bytes > limits::CALL_BYTES => refuse(
            &format!("the call is larger than {} MiB", limits::CALL_BYTES >> 20),
            vec![caller],
        ),
        (Some(method), Some(caller), true) => match split(method.to_owned(), message, server) {
            Ok((call, envelope)) => Inbound::Call(caller, Action::Call(call), envelope),
            Err(problem) => {
                Inbound::Unreadable(problem, vec![Caller { form: Form::ParamsError, ..caller }])
            }
        },
    }
}

/// Takes the call out of a request. Any method but `tools/call` counts as a tool of that name, so
/// one that a later revision adds is refused until a rule grants it.
fn split(
    method: String,
    mut message: Value,
    server: &Name,
) -> Result<(Call, Envelope), Unreadable> {
    let mut none = Map::new();
    let params = match message.get_mut("params") {
        None | Some(Value::Null) => &mut none,
        Some(Value::Object(params)) => params,
        Some(_) => return Err(Unreadable::new("`params` is not an object")),
    };
    let choice = elicit::take_choice(params);
    if method != "tools/call" {
        let (carriers, arguments) = std::mem::take(params)
            .into_iter()
            .partition(|(key, _)| CARRIERS.contains(&key.as_str()));
        *params = carriers;
        // Without a slash, it would pass under the rules for a tool of the same name.
        let tool =
            format!("{server}:{}{method}", if method.contains('/') { "" } else { "method/" });
        return Ok((
            Call::new(tool, Some(Value::Object(arguments)))?,
            Envelope { message: message.into(), slot: Some("/params"), choice },
        ));
    }
    if let Some(problem) = look_alike(params, &["name", "arguments"]) {
        return Err(Unreadable::new(&problem));
    }
    let name = params
        .get("name")
        .and_then(Value::as_str)
        .ok_or_else(|| Unreadable::new("the call names no tool"))?;
    let tool = tool_name(server, name)
        .ok_or_else(|| Unreadable::new("the tool has the name of an MCP method"))?;
    let given = params.get_mut("arguments").filter(|arguments| !arguments.is_null());
    let arguments = given.map(|arguments| std::mem::replace(arguments, Map::new().into()));
    let slot = arguments.is_some().then_some("/params/arguments");
    Ok((Call::new(tool, arguments)?, Envelope { message: message.into(), slot, choice }))
}

/// Go's JSON decoder, for one, would take `Method` for `method`, and let the later of the two win.
fn look_alike(members: &Map<String, Value>, names: &[&str]) -> Option<String> {
    members.keys().filter(|key| key.len() < 32 && !names.contains(&key.as_str())).find_map(|key| {
        let name = names.iter().find(|name| **name == key.to_uppercase().to_lowercase())?;
        Some(format!("the member {} could be taken for \"{name}\"", text::quoted(key)))
    })
}

impl Caller {
    fn of(message: &Value) -> Option<Self> {
        let id = message.get("id").filter(|id| is_id(id))?.clone();
        // A legacy client that asked for a task would reject a tool result without reading it.
        let form = if message.get("method")? == "tools/call"
            && message.pointer("/params/task").is_none()
        {
            Form::ToolResult { modern: meta::of(message, meta::VERSION).is_some() }
        } else {
            Form::Error
        };
        Some(Self { id, form })
    }
}
