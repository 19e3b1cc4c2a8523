//! The legacy era's session: its id, its stream of unsolicited messages, its renewal and its end.

use std::sync::Arc;
use std::time::Duration;

use remit_web::reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use remit_web::reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::body::{Body, Stop, is_stream};
use crate::events::Bookmark;
use crate::link::{Link, PATIENCE, SILENCE, lock};
use crate::protocol::{self, SESSION_HEADER, VERSION_HEADER};
use crate::renewal::{Renewals, SUBSCRIBE};
use crate::{Failure, Heard};

/// The wait before a stream is opened again, unless the server names one.
const RETRY: Duration = Duration::from_secs(1);
/// The shortest wait that a server can name.
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
/// How long a new session gets to take the standing requests.
const RESTORING: Duration = Duration::from_secs(10);
const RESTORED_AT_ONCE: usize = 16;
/// How long the server gets to hear that the session is over.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Session {
    id: Option<HeaderValue>,
    greeting: Option<Greeting>,
    is_lost: bool,
    listener: Option<AbortHandle>,
    pub(crate) renewals: Renewals,
}

/// The `initialize` that succeeded, and what the client was told.
#[derive(Clone)]
struct Greeting {
    request: Value,
    revision: Option<HeaderValue>,
    server_version: Option<Value>,
}

impl Session {
    pub(crate) fn headers(&self) -> HeaderMap {
        let revision = self.greeting.as_ref().and_then(|greeting| greeting.revision.as_ref());
        let mut headers = HeaderMap::new();
        for (name, value) in [(SESSION_HEADER, self.id.as_ref()), (VERSION_HEADER, revision)] {
            value.map(|value| headers.insert(name, value.clone()));
        }
        headers
    }

    pub(crate) fn open(&mut self, id: Option<HeaderValue>) {
        self.stop_listening();
        self.id = id;
    }

    pub(crate) fn greeted(&mut self, request: &[u8], answer: &[u8]) {
        let [request, answer]: [Value; 2] =
            [request, answer].map(|json| serde_json::from_slice(json).unwrap_or_default());
        let Some(result) = answer.get("result") else { return };
        let revision = result.get("protocolVersion").and_then(Value::as_str);
        self.greeting = Some(Greeting {
            request,
            revision: revision.and_then(|revision| revision.try_into().ok()),
            server_version: result.pointer("/serverInfo/version").cloned(),
        });
    }

    /// Notes that the server no longer knows a session, unless a newer one has begun since.
    pub(crate) fn lose(&mut self, id: &HeaderValue) {
        self.is_lost |= self.id.as_ref() == Some(id);
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost
    }

    fn stop_listening(&mut self) {
        self.listener.take().inspect(|listener| listener.abort());
    }
}

impl Link {
    /// Starts a new session with the client's own greeting, since a client on a pipe knows of none.
    pub(crate) async fn renew(self: &Arc<Self>) -> Result<(), Failure> {
        let Some(before) = lock(&self.session).greeting.clone() else { return Ok(()) };
        lock(&self.session).renewals.begin();
        if self.ask(&before.request).await?.get("result").is_none() {
            return Err(Failure::NotSent("the server does not start a new session".into()));
        }
        let is_same = lock(&self.session).greeting.as_ref().is_some_and(|now| {
            (&now.revision, &now.server_version) == (&before.revision, &before.server_version)
        });
        // Calls are decided on the version that the first greeting gave.
        if !is_same {
            lock(&self.session).greeting = Some(before);
            return Err(Failure::Changed);
        }

        self.notify(&protocol::initialized()).await?;
        lock(&self.session).is_lost = false;
        self.restore().await;
        Ok(())
    }

    /// Repeats the standing requests. None that fails holds up the client's own for long.
    async fn restore(self: &Arc<Self>) {
        let may_subscribe = Arc::clone(&self.remote.may_subscribe);
        let may_subscribe = spawn_blocking(move || may_subscribe()).await.unwrap_or(false);
        let mut standing = lock(&self.session).renewals.standing();
        let mut lacking = standing.len();
        standing.retain(|request| {
            may_subscribe || request.get("method").is_some_and(|own| own != SUBSCRIBE)
        });
        let repeating = async {
            for some in standing.chunks(RESTORED_AT_ONCE) {
                let mut asked =
                    JoinSet::from_iter(some.iter().cloned().map(|request| {
                        let link = Arc::clone(self);
                        async move {
                            link.ask(&request).await.is_ok_and(|own| own.get("result").is_some())
                        }
                    }));
                while let Some(is_taken) = asked.join_next().await {
                    lacking -= usize::from(is_taken.unwrap_or(false));
                }
            }
        };
        let _ = timeout(RESTORING, repeating).await;
        if lacking > 0 {
            let problem = format!(
                "the server's new session lacks {lacking} of the old one's subscriptions and settings"
            );
            self.tell(Heard::Trouble(problem)).await;
        }
    }

    /// Keeps the stream for unsolicited messages open, for as long as the server offers one.
    pub(crate) fn listen(self: &Arc<Self>) {
        let (link, mut session) = (Arc::clone(self), lock(&self.session));
        let headers = session.headers();
        session.stop_listening();
        let listener = tokio::spawn(async move {
            let (mut bookmark, mut failures) = (Bookmark::default(), 0_u32);
            loop {
                match link.stream(headers.clone(), &mut bookmark, Duration::MAX).await {
                    Ok(Some(stream)) => {
                        link.drain(stream, &mut bookmark).await;
                        (bookmark.was_open, failures) = (true, 0);
                    }
                    Ok(None) => return,
                    Err(_) => failures = failures.saturating_add(1),
                }
                sleep(pause(&bookmark, failures)).await;
            }
        });
        session.listener = Some(listener.abort_handle());
    }

    async fn drain(&self, stream: Response, bookmark: &mut Bookmark) {
        let mut body = Body::new(self, stream, Duration::MAX);
        loop {
            match body.next(bookmark).await {
                Ok(message) => self.pass_on(message).await,
                Err(Stop::Limit(failure)) => {
                    return self.tell(Heard::Trouble(failure.to_string())).await;
                }
                Err(Stop::Ended(_)) => return,
            }
        }
    }

    /// Opens a stream, from a bookmark if that has an id. Gives none if the server will not, and an
    /// error if another attempt might do better.
    pub(crate) async fn stream(
        self: &Arc<Self>,
        mut headers: HeaderMap,
        bookmark: &mut Bookmark,
        patience: Duration,
    ) -> Result<Option<Response>, Failure> {
        let (session, credentials) =
            (headers.get(SESSION_HEADER).cloned(), self.credentials().await?);
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        if let Some(id) =
            HeaderValue::from_bytes(&bookmark.last_id).ok().filter(|id| !id.is_empty())
        {
            headers.insert("last-event-id", id);
        }
        let response = self.send(Method::GET, headers, &credentials, None, patience).await?;
        let later = || Err(Failure::Refused(format!("HTTP status {}", response.status().as_u16())));
        match response.status() {
            StatusCode::OK if is_stream(&response) => {
                bookmark.was_refused = false;
                Ok(Some(response))
            }
            // A server may refuse every GET, and still take the same token for a POST.
            StatusCode::UNAUTHORIZED if bookmark.may_need_a_token() => {
                if self.refused(&credentials).await { later() } else { Ok(None) }
            }
            StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS => later(),
            status if status.is_server_error() => later(),
            // A server with no route for GET says 404 as well, but never gave a stream before.
            StatusCode::NOT_FOUND if bookmark.was_open => {
                session.inspect(|id| lock(&self.session).lose(id));
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// Ends the session, if there is one. A server that does not hear of it forgets it in time.
    pub(crate) async fn leave(self: &Arc<Self>) {
        let headers = {
            let mut session = lock(&self.session);
            session.stop_listening();
            Some(session.headers()).filter(|_| session.id.is_some() && !session.is_lost)
        };
        if let Some(headers) = headers
            && let Ok(credentials) = self.credentials().await
        {
            let _ = self.send(Method::DELETE, headers, &credentials, None, FAREWELL).await;
        }
    }
}

/// The wait before a stream is opened again. It doubles with each failure in a row, up to a point, and
/// is never less than the server asked for.
pub(crate) fn pause(bookmark: &Bookmark, failures: u32) -> Duration {
    let asked = bookmark.retry.unwrap_or(RETRY).clamp(SHORTEST_RETRY, SILENCE);
    (asked * (1 << failures.min(10))).min(PATIENCE).max(asked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_never_opened_again_sooner_than_its_server_asked() {
        let seconds = |retry: Option<u64>, failures| {
            let retry = retry.map(Duration::from_secs);
            pause(&Bookmark { retry, ..Bookmark::default() }, failures).as_secs()
        };
        assert_eq!([0, 1, 2, 99].map(|failures| seconds(None, failures)), [1, 2, 4, 30]);
        assert_eq!([0, 5].map(|failures| seconds(Some(120), failures)), [120, 120]);
        assert_eq!(seconds(Some(u64::MAX), 99), 1800);
    }
}
