//! The ids of a server's requests, across sessions that a client on a pipe takes for one. Each session numbers
//! them from the start, so a "yes" to an old question would otherwise answer a new one.

use serde_json::Value;

use crate::protocol::Shallow;

#[derive(Default)]
pub(crate) struct Renewals {
    count: u64,
}

impl Renewals {
    pub(crate) fn begin(&mut self) {
        self.count += 1;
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
    pub(crate) fn for_server(&self, answer: &Value) -> Option<Value> {
        let mut answer = answer.clone();
        if let (Some(prefix), Some(id)) = (self.prefix(), answer.get_mut("id")) {
            *id = id.as_str()?.strip_prefix(&prefix)?.parse().ok()?;
        }
        Some(answer)
    }

    fn prefix(&self) -> Option<String> {
        (self.count > 0).then(|| format!("remit-session-{}-", self.count))
    }
}
