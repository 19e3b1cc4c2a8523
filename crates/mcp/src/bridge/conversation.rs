//! What a legacy session keeps that the modern era has no place for.

use remit_upstream::protocol::meta::LOG_LEVEL;
use remit_upstream::protocol::{self, Shallow, cancellation, code, request};
use serde_json::{Map, Value, json};

use super::rounds::Rounds;
use super::{Moves, OWN};
use crate::frame::is_id;

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

pub(super) struct Conversation {
    /// What each request carries.
    meta: Map<String, Value>,
    /// The changes of which the server promised news, which a legacy client gets unasked.
    news: Map<String, Value>,
    subscription: Subscription,
    rounds: Rounds,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subscription {
    /// It is asked for with the client's next message.
    Due,
    Asked,
    Acknowledged,
    /// There is nothing to hear of, or the server would not have it.
    Never,
}

impl Conversation {
    pub(super) fn new(meta: Map<String, Value>, found: &Value) -> Self {
        let is_promised = |list: &&str| {
            found.pointer(&format!("/capabilities/{list}/listChanged")) == Some(&true.into())
        };
        let lists = ["prompts", "resources", "tools"].into_iter().filter(is_promised);
        let news: Map<_, _> =
            lists.map(|list| (format!("{list}ListChanged"), true.into())).collect();
        let subscription = if news.is_empty() { Subscription::Never } else { Subscription::Due };
        Self { meta, news, subscription, rounds: Rounds::default() }
    }

    pub(super) fn for_gateway(&mut self, mut message: Value) -> Moves {
        let mut moves = Moves::default();
        if self.subscription == Subscription::Due {
            self.subscription = Subscription::Asked;
            let params = json!({ "_meta": self.meta, "notifications": self.news });
            moves.onward.push(request(&subscription_id(), "subscriptions/listen", &params));
        }
        let method = message.get("method").and_then(Value::as_str);
        let done = |id: &Value| protocol::result(id, &json!({}));
        match (method, message.get("id").filter(|id| is_id(id))) {
            (Some("notifications/cancelled"), None) => self.rounds.cancel(message, &mut moves),
            // The modern era has no other notification from a client.
            (Some(method), None) if method.starts_with("notifications/") => {}
            (Some("ping"), Some(id)) => moves.back.push(done(id)),
            (Some("logging/setLevel"), Some(id)) => {
                // The server would refuse every later request that carried another.
                let level = message.pointer("/params/level").and_then(Value::as_str);
                let level = level.filter(|level| LEVELS.contains(level));
                self.meta.extend(level.map(|level| (LOG_LEVEL.into(), level.into())));
                let unknown =
                    || protocol::error(id, code::INVALID_PARAMS, "there is no such level");
                moves.back.push(level.map_or_else(unknown, |_| done(id)));
            }
            (None, Some(id)) if id.as_str().is_some_and(|id| id.starts_with(OWN)) => {
                self.rounds.answered(&message, &mut moves)
            }
            (Some(method), Some(_)) if method != "initialize" => {
                let params = member(&mut message, "params");
                if let Some(Value::Object(meta)) = params.and_then(|params| member(params, "_meta"))
                {
                    meta.extend(self.meta.clone());
                }
                self.rounds.start(message, &mut moves);
            }
            _ => moves.onward.push(message),
        }
        moves
    }

    /// The lines that take a message's place, unless it passes as it is.
    pub(super) fn for_client(&mut self, message: &Shallow<'_>) -> Option<Vec<Vec<u8>>> {
        match message.get::<String>("method").as_deref() {
            Some("notifications/subscriptions/acknowledged") => {
                self.subscription = Subscription::Acknowledged;
                return Some(Vec::new());
            }
            Some("notifications/cancelled")
                if message.at(&["params", "requestId"]) == Some(subscription_id()) => {}
            Some("notifications/progress") => {
                return self.rounds.is_behind(&message.object("params")?)?.then(Vec::new);
            }
            Some(_) => return None,
            None => match message.get::<Value>("id")? {
                id if id == subscription_id() => {}
                id => return self.rounds.ended(&id, message),
            },
        }
        self.subscription = match self.subscription {
            Subscription::Acknowledged => Subscription::Due,
            Subscription::Due | Subscription::Asked | Subscription::Never => Subscription::Never,
        };
        Some(Vec::new())
    }

    pub(super) fn end(&mut self) -> Moves {
        let before = std::mem::replace(&mut self.subscription, Subscription::Never);
        let is_open = matches!(before, Subscription::Asked | Subscription::Acknowledged);
        Moves {
            onward: Vec::from_iter(is_open.then(|| cancellation(&subscription_id()))),
            back: Vec::new(),
        }
    }
}

fn subscription_id() -> Value {
    format!("{OWN}news").into()
}

/// An object's member, which is made an empty object if it is missing.
fn member<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    Some(object.as_object_mut()?.entry(key).or_insert(json!({})))
}
