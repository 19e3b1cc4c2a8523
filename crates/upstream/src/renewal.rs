//! What makes several sessions seem one to a client on a pipe: the requests that stand for a whole session, and
//! the ids of the server's own. Each session numbers those from the start, so a "yes" to an old question would
//! otherwise answer a new one.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::protocol::{self, Shallow};

const SET_LEVEL: &str = "logging/setLevel";
pub(crate) const SUBSCRIBE: &str = "resources/subscribe";
/// The requests whose effect ends with their session.
pub(crate) const STANDING: [&str; 3] = [SET_LEVEL, SUBSCRIBE, "resources/unsubscribe"];
const SUBSCRIPTIONS: usize = 256;
const URI_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Renewals {
    count: u64,
    level: Option<String>,
    resources: BTreeSet<String>,
}

impl Renewals {
    pub(crate) fn begin(&mut self) {
        self.count += 1;
    }

    /// Notes one of the [`STANDING`] requests, if the server took it.
    pub(crate) fn note(&mut self, request: &[u8], answer: &[u8]) -> Option<()> {
        Shallow::read(answer)?.raw("result")?;
        let request = Shallow::read(request)?;
        let param = |name| request.at::<String>(&["params", name]);
        match request.get::<String>("method")?.as_str() {
            SET_LEVEL => self.level = param("level"),
            SUBSCRIBE => {
                let has_room = self.resources.len() < SUBSCRIPTIONS;
                self.resources
                    .extend(param("uri").filter(|uri| has_room && uri.len() <= URI_BYTES));
            }
            _ => drop(self.resources.remove(&param("uri")?)),
        }
        Some(())
    }

    /// For a session that the client itself begins.
    pub(crate) fn forget(&mut self) {
        *self = Self { count: self.count, ..Self::default() };
    }

    /// The requests that make a new session like the last.
    pub(crate) fn standing(&self) -> Vec<Value> {
        let level = self.level.iter().map(|level| (SET_LEVEL, json!({ "level": level })));
        let resources = self.resources.iter().map(|uri| (SUBSCRIBE, json!({ "uri": uri })));
        let request = |(at, (method, params))| {
            protocol::request(&format!("remit-renewal-{at}").into(), method, &params)
        };
        level.chain(resources).enumerate().map(request).collect()
    }

    /// A server's request, or its cancellation, under an id that no earlier session can have used.
    pub(crate) fn for_client(&self, line: &[u8]) -> Option<Vec<u8>> {
        let (prefix, message) = (self.prefix()?, Shallow::read(line)?);
        let path: &[&str] = match message.get::<String>("method")?.as_str() {
            "notifications/cancelled" => &["params", "requestId"],
            _ => &["id"],
        };
        let id = format!("{prefix}{}", message.at::<Value>(path)?);
        Some(message.replacing(&[path], &id.into()).ok()?.get().into())
    }

    /// The client's answer under the server's own id, unless it is to an earlier session.
    pub(crate) fn for_server<'a>(&self, answer: &'a Value) -> Option<Cow<'a, Value>> {
        let mut answer = Cow::Borrowed(answer);
        if let Some(prefix) = self.prefix()
            && let Some(id) = answer.to_mut().get_mut("id")
        {
            *id = id.as_str()?.strip_prefix(&prefix)?.parse().ok()?;
        }
        Some(answer)
    }

    fn prefix(&self) -> Option<String> {
        (self.count > 0).then(|| format!("remit-session-{}-", self.count))
    }
}
