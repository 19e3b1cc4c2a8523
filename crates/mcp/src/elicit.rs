//! Offering a request's page to the user, by URL elicitation.
//!
//! What the client answers says only whether its call should go on waiting. No part of it reaches the
//! gate or the server.

use remit_core::{Digest, random, text};
use remit_gate::Refusal;
use remit_upstream::protocol::{self, RESUMABLE, meta};
use serde_json::{Map, Value, json};

use crate::session::{Session, lock};

/// Begins the ids and the states that are the gateway's own, and names its input request.
const OWN: &str = "remit-approval";
/// The members of `params` with which a modern client repeats a call.
const REPEAT: [&str; 2] = ["requestState", "inputResponses"];

/// What a user did with a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    Opened,
    Declined,
    /// The client failed, or said something else.
    Unknown,
}

/// A link that a legacy client has been sent, by the id of that request.
#[derive(Debug)]
pub(crate) struct Offer(String);

impl Choice {
    fn of(result: Option<&Value>) -> Self {
        match result.and_then(|result| result.get("action")?.as_str()) {
            Some("accept") => Self::Opened,
            Some("decline" | "cancel") => Self::Declined,
            _ => Self::Unknown,
        }
    }
}

/// Whether a client's capabilities include URL mode. A bare `elicitation` means forms only.
pub(crate) fn takes_links(capabilities: Option<&Value>) -> bool {
    capabilities.and_then(|own| own.pointer("/elicitation/url")).is_some_and(Value::is_object)
}

/// The result that offers a link to a modern client, if its request allows one.
///
/// The state holds only what the request itself brought for the server, so it needs no MAC, and any
/// gateway can take the repeat.
pub(crate) fn input_required(request: &Value, asked: &Refusal) -> Option<Value> {
    let (method, params) = (request.get("method")?.as_str()?, request.get("params")?);
    let capabilities = meta::of(request, meta::CAPABILITIES);
    if !takes_links(capabilities) || !RESUMABLE.contains(&method) {
        return None;
    }
    let brought = REPEAT.into_iter().filter_map(|key| Some((key.into(), params.get(key)?.clone())));
    Some(json!({
        "resultType": "input_required",
        "_meta": protocol::own_meta(),
        "inputRequests": { OWN: { "method": "elicitation/create", "params": elicitation(asked)? } },
        "requestState": format!("{OWN}:{}", Value::Object(brought.collect())),
    }))
}

/// If a request repeats one that got [`input_required`], makes it that request again.
pub(crate) fn take_choice(params: &mut Map<String, Value>) -> Option<Choice> {
    let state = params.get("requestState")?.as_str()?.strip_prefix(OWN)?.strip_prefix(':')?;
    let mut brought: Map<String, Value> = serde_json::from_str(state).unwrap_or_default();
    let choice = Choice::of(params.get("inputResponses").and_then(|all| all.get(OWN)));
    for key in REPEAT {
        params.shift_remove(key);
        params.extend(brought.remove_entry(key));
    }
    Some(choice)
}

/// The id and the choice, if a message answers an [`Offer`].
pub(crate) fn answer(message: &Value) -> Option<(String, Choice)> {
    let id = message.get("id")?.as_str().filter(|id| id.starts_with(OWN))?;
    Some((id.into(), Choice::of(message.get("result"))))
}

fn elicitation(asked: &Refusal) -> Option<Map<String, Value>> {
    let tool = text::identifier(&text::shorten(asked.action.call()?.tool(), 100));
    let message = format!(
        "A call of {tool} needs approval. Open its page in remit to review it. Only a signature there approves it."
    );
    let params = [("mode", "url"), ("url", asked.link.as_ref()?), ("message", &message)];
    Some(params.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

impl Session {
    /// Offers a link to a legacy client, if it takes them.
    pub(crate) fn offer(&self, asked: &Refusal) -> Option<Offer> {
        let mut params = elicitation(asked)?;
        let id = format!("{OWN}-{}", Digest(random().ok()?).short());
        lock(&self.open).start_offer(&id).then_some(())?;
        params.insert("elicitationId".into(), id.as_str().into());
        self.answer(&protocol::request(&id.as_str().into(), "elicitation/create", &params.into()));
        Some(Offer(id))
    }

    pub(crate) fn is_declined(&self, Offer(id): &Offer) -> bool {
        lock(&self.open).choice(id).is_some_and(|choice| *choice == Some(Choice::Declined))
    }

    /// Lets the client put away what it shows of a link. `is_answered` is about the request.
    pub(crate) fn withdraw(&self, offer: Option<Offer>, is_answered: bool) {
        let Some(Offer(id)) = offer else { return };
        let news = match lock(&self.open).finish_offer(&id) {
            None => protocol::cancellation(&id.into()),
            Some(Choice::Opened) if is_answered => protocol::notification(
                "notifications/elicitation/complete",
                &json!({ "elicitationId": id }),
            ),
            Some(_) => return,
        };
        self.answer(&news);
    }
}
