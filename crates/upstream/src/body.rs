//! The messages in a response, which is one JSON object or a stream of events.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use remit_web::reqwest::Response;
use remit_web::reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use crate::Failure;
use crate::events::{Bookmark, Event, Events};
use crate::link::{Link, broke};

/// How many messages of the largest size may be arriving at once.
const LARGEST_AT_ONCE: usize = 4;

pub(crate) struct Body<'a> {
    link: &'a Link,
    response: Response,
    patience: Duration,
    /// The parser, if the response is a stream.
    events: Option<Events>,
    whole: Vec<u8>,
    ready: VecDeque<Event>,
    /// Its part of [`Link::buffered`].
    counted: usize,
}

/// Why a body gave no further message.
pub(crate) enum Stop {
    /// It ended, or broke off. A stream may be resumed.
    Ended(Failure),
    /// It passed a limit.
    Limit(Failure),
}

/// One JSON object from the server.
pub(crate) struct Message {
    pub(crate) line: Vec<u8>,
    pub(crate) head: Head,
}

/// What a message says of itself.
#[derive(Deserialize)]
pub(crate) struct Head {
    pub(crate) id: Option<Value>,
    pub(crate) method: Option<String>,
    pub(crate) error: Option<Value>,
}

impl<'a> Body<'a> {
    pub(crate) fn new(link: &'a Link, response: Response, patience: Duration) -> Self {
        let events = is_stream(&response).then(|| Events::new(link.remote.message_bytes));
        Self {
            link,
            response,
            patience,
            events,
            whole: Vec::new(),
            ready: VecDeque::new(),
            counted: 0,
        }
    }

    /// The next message, or nothing for data that is not one.
    pub(crate) async fn next(&mut self, bookmark: &mut Bookmark) -> Result<Option<Message>, Stop> {
        let limit = self.link.remote.message_bytes;
        let too_long = || {
            Stop::Limit(Failure::Unknown(format!(
                "the server's message is over {} MiB; `--max-message-mib` raises the limit",
                limit >> 20
            )))
        };
        loop {
            match self.ready.pop_front() {
                Some(Event::Data(data)) => return Ok(Message::parse(data)),
                Some(Event::Named(..)) => continue,
                Some(Event::TooLong) => return Err(too_long()),
                None => {}
            }
            let chunk = timeout(self.patience, self.response.chunk()).await;
            let chunk = chunk.map_err(|_| Stop::Limit(Failure::Silent(self.patience)))?;
            match (chunk.map_err(|error| Stop::Ended(broke(error)))?, &mut self.events) {
                (Some(chunk), Some(events)) => self.ready.extend(events.feed(&chunk, bookmark)),
                (Some(chunk), None) if self.whole.len() + chunk.len() > limit => {
                    return Err(too_long());
                }
                (Some(chunk), None) => self.whole.extend_from_slice(&chunk),
                (None, None) if !self.whole.is_empty() => {
                    return Ok(Message::parse(std::mem::take(&mut self.whole)));
                }
                (None, _) => {
                    return Err(Stop::Ended(Failure::Unknown(
                        "the server's response held no answer".into(),
                    )));
                }
            }
            let held = self.whole.len() + self.events.as_ref().map_or(0, Events::held_bytes);
            if self.count(held) > LARGEST_AT_ONCE * limit {
                return Err(Stop::Limit(Failure::Unknown(format!(
                    "the server's unfinished messages are over {} MiB together; `--max-message-mib` raises the limit",
                    (LARGEST_AT_ONCE * limit) >> 20
                ))));
            }
        }
    }

    /// Gives the new total.
    fn count(&mut self, held: usize) -> usize {
        let before = std::mem::replace(&mut self.counted, held);
        self.link.buffered.fetch_sub(before, Ordering::Relaxed);
        self.link.buffered.fetch_add(held, Ordering::Relaxed) + held
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        self.count(0);
    }
}

impl Message {
    fn parse(mut line: Vec<u8>) -> Option<Self> {
        line.trim_ascii_start().starts_with(b"{").then_some(())?;
        let head = serde_json::from_slice(&line).ok()?;
        // In valid JSON a line end can only be white space.
        line.retain(|byte| !b"\r\n".contains(byte));
        Some(Self { line, head })
    }

    /// Whether this is the answer to the request with an id. 1 and 1.0 are the same id.
    pub(crate) fn answers(&self, id: &Value) -> bool {
        let same =
            |own: &Value| own == id || (own.is_f64() || id.is_f64()) && own.as_f64() == id.as_f64();
        self.head.method.is_none() && self.head.id.as_ref().is_some_and(same)
    }
}

pub(crate) fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.and_then(|kind| kind.split(';').next())
        .is_some_and(|kind| kind.trim().eq_ignore_ascii_case("text/event-stream"))
}
