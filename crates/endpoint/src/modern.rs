//! The revision without sessions, in which each request stands alone.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::future::{FutureExt, pending};
use remit_mcp::protocol::code::{
    INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, UNSUPPORTED_VERSION,
};
use remit_mcp::protocol::meta::{CAPABILITIES, VERSION};
use remit_mcp::protocol::{MODERN, Shallow, VERSION_HEADER, mirror};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::catalogue::{DISCOVERY, MODERN_ERRORS};
use crate::incoming::Incoming;
use crate::link::{Router, Use};
use crate::shared::Shared;
use crate::table::Table;
use crate::{Caller, Rejection, mirrors, stream};

/// The status depends on the answer, so it is held back this long before a stream begins.
const FIRST_BYTE: Duration = Duration::from_secs(10);
/// Legacy methods. A server of both eras would let them change it for all who share it.
const REMOVED: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

pub(crate) async fn post(
    table: &Table,
    headers: &HeaderMap,
    message: Incoming,
    caller: Caller,
) -> Result<Response, Rejection> {
    let method = message.method().map(str::to_owned).ok_or_else(|| {
        Rejection::bad(INVALID_REQUEST, "a client of this revision sends no responses")
    })?;
    let is_request = message.request_id().is_some();
    if is_request {
        check(headers, &method, &message)?;
    } else if method == "notifications/cancelled" || message.meta(VERSION).is_none() {
        // An id does not say which client's request is meant. Closing the stream does.
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    let (shared, in_use) =
        table.find_or_open(caller.peer, |_| true, caller.open, Shared::new).await?;
    if !is_request {
        let sent = shared.link().send(&message.into_value()).await;
        let status = if sent { StatusCode::ACCEPTED } else { StatusCode::SERVICE_UNAVAILABLE };
        return Ok(status.into_response());
    }
    if method == "server/discover" {
        return discover(&shared, in_use, message).await;
    }
    if let Some(said) = shared.discover().await {
        return Err(fall_back(&shared, in_use, said));
    }
    if method == "tools/call" {
        shared.check_params(headers, &message).await?;
    }
    let (mut inlet, asked) = shared.ask(message.into_value()).await?;
    let first = timeout(FIRST_BYTE, inlet.next()).await.ok().flatten();
    if let Some(first) = &first
        && let Some(message) = Shallow::read(&*first.line)
        && message.get::<String>("method").is_none()
    {
        return Ok(stream::single(status(message.at(&["error", "code"])), &first.line));
    }
    let until = if method == "subscriptions/listen" { caller.lapsed } else { pending().boxed() };
    let events = futures_util::stream::iter(first).chain(inlet.holding((asked, in_use)));
    Ok(stream::events(events.take_until(until)))
}

fn check(headers: &HeaderMap, method: &str, request: &Incoming) -> Result<(), Rejection> {
    let lacks = |key| Rejection::bad(INVALID_PARAMS, &format!("`params._meta` lacks `{key}`"));
    let version = request.meta(VERSION).and_then(Value::as_str).ok_or_else(|| lacks(VERSION))?;
    request.meta(CAPABILITIES).filter(|own| own.is_object()).ok_or_else(|| lacks(CAPABILITIES))?;
    mirrors::check_plain(headers, VERSION_HEADER, version)?;
    if version != MODERN {
        return Err(Rejection::bad(UNSUPPORTED_VERSION, "this protocol version is not supported")
            .with_data(json!({ "supported": [MODERN], "requested": version })));
    }
    mirrors::check_plain(headers, mirror::METHOD, method)?;
    mirrors::check_name(headers, request)?;
    if request.meta("progressToken") != request.progress_token() {
        let problem = "a progress token is an integer or a short string";
        return Err(Rejection::bad(INVALID_PARAMS, problem));
    }
    if REMOVED.contains(&method) {
        let problem = format!("{MODERN} has no method `{method}`");
        return Err(Rejection::coded(StatusCode::NOT_FOUND, METHOD_NOT_FOUND, &problem));
    }
    Ok(())
}

/// A legacy server answers this with any error, or not at all. The gate's own errors count as well, since a
/// server that ends at an unknown method causes one, and nothing is remembered here.
async fn discover(
    shared: &Arc<Shared>,
    in_use: Use,
    request: Incoming,
) -> Result<Response, Rejection> {
    let (mut inlet, asked) = shared.ask(request.into_value()).await?;
    let answering = async {
        loop {
            let line = inlet.next().await?.line;
            let message = Shallow::read(&*line)?;
            if message.get::<String>("method").is_none() {
                return Some((message.get::<Value>("error"), Arc::clone(&line)));
            }
        }
    };
    let said = match timeout(DISCOVERY, answering).await.ok().flatten() {
        Some((None, line)) => {
            let _ = shared.catalogue.discovered.set(None);
            return Ok(stream::single(StatusCode::OK, &line));
        }
        Some((Some(error), line)) => match error.get("code").and_then(Value::as_i64) {
            Some(code) if MODERN_ERRORS.contains(&code) => {
                return Ok(stream::single(StatusCode::BAD_REQUEST, &line));
            }
            _ => error,
        },
        None => Value::Null,
    };
    drop(asked);
    Err(fall_back(shared, in_use, &said))
}

/// Over HTTP, it is a 400 without a modern error that makes the client fall back to `initialize`.
fn fall_back(shared: &Shared, in_use: Use, said: &Value) -> Rejection {
    drop(in_use);
    shared.link().retire_if_idle(Duration::ZERO);
    let problem = format!("the server was not discovered under {MODERN}; try `initialize`");
    Rejection::bad(INVALID_REQUEST, &problem).with_data(json!({ "serverError": said }))
}

/// A refusal by the gate stays a 200, since a 403 would send the client off for another token.
fn status(error: Option<i64>) -> StatusCode {
    match error {
        Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(PARSE_ERROR | INVALID_REQUEST) => StatusCode::BAD_REQUEST,
        Some(code) if MODERN_ERRORS.contains(&code) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
