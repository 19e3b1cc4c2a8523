//! The provider's answer, which is held only until it has said which model wrote it.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use remit_upstream::events::{Bookmark, Event, Events};
use remit_web::reqwest;
use serde_json::Value;

use crate::MESSAGE_BYTES;
use crate::exchange::Exchange;
use crate::failure::Failure;

/// How the headers begin by which a client reads an answer, traces it, and paces its retries.
const RELAYED: [&str; 9] = [
    "content-type",
    "request-id",
    "x-request-id",
    "retry-after",
    "x-should-retry",
    "x-ratelimit-",
    "anthropic-ratelimit-",
    "anthropic-priority-",
    "anthropic-fast-",
];

pub(crate) async fn relay(
    exchange: Exchange,
    response: reqwest::Response,
) -> Result<Response, Failure> {
    let (status, secrets) = (response.status(), exchange.secrets());
    let relayed = response.headers().iter().filter(|(name, value)| {
        RELAYED.iter().any(|start| name.as_str().starts_with(start))
            && !secrets.appear_in(value.as_bytes())
    });
    let mut headers: HeaderMap =
        relayed.map(|(name, value)| (name.clone(), value.clone())).collect();
    let kind = headers.get(header::CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
    if status.is_redirection() {
        return Err(Failure::provider("redirects, and only the declared address is contacted"));
    }
    if status.is_success() && kind.is_some_and(|kind| kind.starts_with(b"text/event-stream")) {
        return Ok(match Stream::open(exchange, response).await {
            Ok(events) => (status, headers, events).into_response(),
            Err(failure) => {
                headers.remove(header::CONTENT_TYPE);
                (headers, failure).into_response()
            }
        });
    }
    let body = remit_web::body(response, MESSAGE_BYTES).await?.ok_or_else(too_long)?;
    if status.is_success() {
        let mut checked = Checked { exchange, version: None };
        checked.take(&parse(&body)?).await?;
        checked.insist().await?;
    }
    Ok((status, headers, Body::from(secrets.redacted(&body))).into_response())
}

fn too_long() -> Failure {
    Failure::provider(format!("sent more than {} MiB at once", MESSAGE_BYTES >> 20))
}

fn parse(message: &[u8]) -> Result<Value, Failure> {
    serde_json::from_slice(message).map_err(|_| Failure::provider("sent what is not JSON"))
}

/// An answer, and the version that it was last allowed as.
struct Checked {
    exchange: Exchange,
    version: Option<String>,
}

impl Checked {
    async fn take(&mut self, message: &Value) -> Result<(), Failure> {
        for version in self.exchange.api.versions(message) {
            if self.version.as_deref() != Some(version) {
                self.exchange.served_by(Some(version)).await?;
                self.version = Some(version.into());
            }
        }
        Ok(())
    }

    /// An answer that has named no model is refused, and that is logged.
    async fn insist(&self) -> Result<(), Failure> {
        if self.version.is_some() { Ok(()) } else { self.exchange.served_by(None).await }
    }
}

struct Stream {
    checked: Checked,
    response: reqwest::Response,
    events: Events,
    /// Whole events that have not been passed on.
    ready: Vec<u8>,
}

impl Stream {
    /// The status waits for the first event that names a model, so that a refusal can be a 403.
    async fn open(exchange: Exchange, response: reqwest::Response) -> Result<Body, Failure> {
        let (checked, events) = (Checked { exchange, version: None }, Events::new(MESSAGE_BYTES));
        let mut stream = Self { checked, response, events, ready: Vec::new() };
        while stream.checked.version.is_none() && stream.advance().await? {
            if stream.ready.len() > MESSAGE_BYTES {
                return Err(too_long());
            }
        }
        stream.checked.insist().await?;
        let chunks = futures_util::stream::unfold(Some(stream), |stream| async {
            let mut stream = stream?;
            while stream.ready.is_empty() {
                match stream.advance().await {
                    Ok(true) => {}
                    Ok(false) => return None,
                    Err(failure) => {
                        return Some((Ok([stream.ready, failure.event()].concat()), None));
                    }
                }
            }
            Some((Ok::<_, Infallible>(std::mem::take(&mut stream.ready)), Some(stream)))
        });
        Ok(Body::from_stream(chunks))
    }

    /// Checks the next chunk's events, and says whether there was one. They are written anew, so that
    /// no client can find an event in them that the gate did not.
    async fn advance(&mut self) -> Result<bool, Failure> {
        let Some(chunk) = self.response.chunk().await? else { return Ok(false) };
        let (events, secrets) =
            (self.events.feed(&chunk, &mut Bookmark::default()), self.checked.exchange.secrets());
        if events.is_empty() && chunk.starts_with(b":") {
            // A comment keeps the client from giving up on a model that thinks for long.
            self.ready.extend(b":\n");
        }
        for event in events {
            let (name, data) = match event {
                Event::Data(data) => (None, data),
                Event::Named(name, data) => (Some(name), data),
                Event::TooLong => return Err(too_long()),
            };
            let shown = secrets.redacted(&data);
            if data != b"[DONE]" {
                let message = parse(&data)?;
                self.checked.take(&message).await?;
                let failed = message.get("error").is_some_and(|error| !error.is_null())
                    || name.as_deref() == Some(b"error");
                if failed && self.checked.version.is_none() {
                    let said = String::from_utf8_lossy(&shown);
                    return Err(Failure::provider(format!("failed: {said}")));
                }
            }
            let name = name.map(|name| [b"event: ", &secrets.redacted(&name)[..], b"\n"].concat());
            let lines =
                shown.split(|byte| *byte == b'\n').map(|line| [b"data: ", line, b"\n"].concat());
            self.ready.extend(name.into_iter().chain(lines).flatten().chain(*b"\n"));
        }
        Ok(true)
    }
}
