//! One message that is posted, and what comes of it.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use remit_core::limits;
use remit_web::reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use remit_web::reqwest::{Method, Response, StatusCode};
use serde_json::{Value, json};

use crate::body::{Body, Message, Stop};
use crate::events::Bookmark;
use crate::link::{Link, PATIENCE, SILENCE, lock};
use crate::protocol::code::HEADER_MISMATCH;
use crate::protocol::{self, SESSION_HEADER};
use crate::renewal::STANDING;
use crate::session::pause;
use crate::tools::{self, Tools};
use crate::{Failure, Headers, Heard};

/// Requests that change nothing. Like the standing ones, they may be sent again with a fresh token.
const HARMLESS: [&str; 8] = [
    "initialize",
    "server/discover",
    "ping",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "subscriptions/listen",
];
/// Attempts in a row to take up a stream that may fail.
const RESUMPTIONS: u32 = 3;

/// A message that is ready to leave.
pub(crate) struct Post {
    pub(crate) method: String,
    /// Its id, if it is a request.
    pub(crate) id: Option<Value>,
    pub(crate) is_modern: bool,
    headers: HeaderMap,
    credentials: Headers,
    body: Vec<u8>,
    patience: Duration,
    /// Dropped when the server has shown that it has the message.
    pub(crate) arriving: Option<mpsc::Sender<()>>,
}

impl Post {
    /// Whether it is meant to stay open.
    pub(crate) fn is_lasting(&self) -> bool {
        self.method == "subscriptions/listen"
    }
}

impl Link {
    pub(crate) fn post(&self, message: &Value, credentials: Headers) -> Result<Post, Failure> {
        let method = message.get("method").and_then(Value::as_str);
        let version = tools::modern_version(message);
        let mut headers = match (version, method) {
            (Some(version), _) => lock(&self.tools).headers(message, version).ok_or_else(|| {
                Failure::NotSent("the tool's `x-mcp-header` marks are invalid".into())
            })?,
            (None, Some("initialize")) => HeaderMap::new(),
            (None, _) => lock(&self.session).headers(),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let id = method.and(message.get("id")).cloned();
        Ok(Post {
            patience: if id.is_some() { SILENCE } else { PATIENCE },
            method: method.unwrap_or_default().into(),
            id,
            is_modern: version.is_some(),
            headers,
            credentials,
            body: message.to_string().into_bytes(),
            arriving: None,
        })
    }

    /// Posts a notification or an answer.
    pub(crate) async fn deliver(self: &Arc<Self>, mut post: Post) -> Result<(), Failure> {
        let response = self.transmit(&mut post).await?;
        if !response.status().is_success() {
            return Err(self.rejection(&post, response).await.1);
        }
        if post.method == "notifications/initialized" {
            self.listen();
        }
        Ok(())
    }

    /// Posts a request, passes on what the server says meanwhile, and gives its answer.
    pub(crate) async fn request(self: &Arc<Self>, mut post: Post) -> Result<Vec<u8>, Failure> {
        let (response, id) = (self.transmit(&mut post).await?, post.id.clone().unwrap_or_default());
        if !response.status().is_success() {
            return match self.rejection(&post, response).await {
                (Some(answer), _) => Ok(answer),
                (None, failure) => Err(failure),
            };
        }
        let is_greeting = post.method == "initialize" && !post.is_modern;
        if is_greeting {
            lock(&self.session).open(response.headers().get(SESSION_HEADER).cloned());
        }
        let line = self.answer(&post, &id, response).await?.line;
        if is_greeting {
            lock(&self.session).greeted(&post.body, &line);
        }
        if STANDING.contains(&post.method.as_str()) && !post.is_modern {
            lock(&self.session).renewals.note(&post.body, &line);
        }
        if post.method != "tools/list" || !post.is_modern {
            return Ok(line);
        }
        let mut answer = serde_json::from_slice(&line).unwrap_or_default();
        let dropped = lock(&self.tools).learn(&mut answer);
        if dropped.is_empty() {
            return Ok(line);
        }
        let names = dropped.join(", ");
        self.tell(Heard::Trouble(format!(
            "tools with invalid `x-mcp-header` marks are left out: {names}"
        )))
        .await;
        Ok(answer.to_string().into_bytes())
    }

    /// A request of the connection's own, whose answer nobody else sees.
    pub(crate) async fn ask(self: &Arc<Self>, message: &Value) -> Result<Value, Failure> {
        let post = self.post(message, self.credentials().await?)?;
        Ok(serde_json::from_slice(&self.request(post).await?).unwrap_or_default())
    }

    /// A notification of the connection's own.
    pub(crate) async fn notify(self: &Arc<Self>, message: &Value) -> Result<(), Failure> {
        self.deliver(self.post(message, self.credentials().await?)?).await
    }

    /// Reads the server's list of tools as far as one that a call names, to learn its marks.
    pub(crate) async fn look_up(
        self: &Arc<Self>,
        tool: &str,
        mut meta: Value,
    ) -> Result<(), Failure> {
        if let Some(meta) = meta.as_object_mut() {
            meta.retain(|key, _| key.starts_with(protocol::meta::PREFIX));
        }
        let mut params = json!({ "_meta": meta });
        for _ in 0..limits::TOOL_PAGES {
            let list = protocol::request(&"remit-tools".into(), "tools/list", &params);
            let page = self.ask(&list).await?;
            match page.pointer("/result/nextCursor").filter(|cursor| cursor.is_string()) {
                Some(cursor) if !lock(&self.tools).knows(tool) => {
                    params = json!({ "_meta": meta, "cursor": cursor });
                }
                _ => break,
            }
        }
        lock(&self.tools).give_up_on(tool);
        Ok(())
    }

    async fn transmit(self: &Arc<Self>, post: &mut Post) -> Result<Response, Failure> {
        let is_harmless = HARMLESS.iter().chain(&STANDING).any(|own| *own == post.method);
        let mut may_repeat = is_harmless;
        loop {
            let body = if is_harmless { post.body.clone() } else { std::mem::take(&mut post.body) };
            let headers = post.headers.clone();
            let response = self
                .send(Method::POST, headers, &post.credentials, Some(body), post.patience)
                .await?;
            post.arriving.take();
            let has_others = response.status() == StatusCode::UNAUTHORIZED
                && self.refused(&post.credentials).await;
            if !(has_others && std::mem::take(&mut may_repeat)) {
                return Ok(response);
            }
            post.credentials = self.credentials().await?;
        }
    }

    async fn answer(
        self: &Arc<Self>,
        post: &Post,
        id: &Value,
        response: Response,
    ) -> Result<Message, Failure> {
        let patience = if post.is_lasting() { Duration::MAX } else { post.patience };
        let (mut body, mut bookmark) = (Body::new(self, response, patience), Bookmark::default());
        let mut heard_at = Instant::now();
        loop {
            let failure = match body.next(&mut bookmark).await {
                Ok(Some(message)) if message.answers(id) => return Ok(message),
                Ok(message) => {
                    self.pass_on(message).await;
                    heard_at = Instant::now();
                    continue;
                }
                Err(Stop::Limit(failure)) => return Err(failure),
                Err(Stop::Ended(failure)) => failure,
            };
            if post.is_modern || bookmark.last_id.is_empty() || heard_at.elapsed() > patience {
                return Err(failure);
            }
            drop(body);
            body =
                Body::new(self, self.resume(post, &mut bookmark).await.ok_or(failure)?, patience);
        }
    }

    /// Asks for the rest of a stream. This sends no message, so it cannot repeat a call.
    async fn resume(self: &Arc<Self>, post: &Post, bookmark: &mut Bookmark) -> Option<Response> {
        let mut session = lock(&self.session).headers();
        // An event's id means nothing in a later session.
        if let Some(id) = post.headers.get(SESSION_HEADER) {
            session.insert(SESSION_HEADER, id.clone());
        }
        for failures in 0..RESUMPTIONS {
            tokio::time::sleep(pause(bookmark, failures)).await;
            if let Ok(stream) = self.stream(session.clone(), bookmark, post.patience).await {
                return stream;
            }
        }
        None
    }

    /// Passes on a request or a notification. An answer counts only on the stream of its own request.
    pub(crate) async fn pass_on(&self, message: Option<Message>) {
        let Some(Message { line, head }) = message.filter(|message| message.head.method.is_some())
        else {
            let problem = "the server sent something that is not JSON-RPC, or answers no request";
            return self.tell(Heard::Trouble(problem.into())).await;
        };
        if head.method.as_deref() == Some("notifications/tools/list_changed") {
            *lock(&self.tools) = Tools::default();
        }
        let renumbered = lock(&self.session).renewals.for_client(&line);
        self.tell(Heard::Message(renumbered.unwrap_or(line))).await;
    }

    /// What a response with a status of failure means: the server's own answer, if it gave one.
    async fn rejection(&self, post: &Post, response: Response) -> (Option<Vec<u8>>, Failure) {
        let (status, failure) = (response.status(), self.failure(post, &response));
        let said = Body::new(self, response, PATIENCE).next(&mut Bookmark::default()).await;
        let said = said.ok().flatten();
        let error = said.as_ref().and_then(|said| said.head.error.as_ref());
        if error.is_some_and(|error| error.get("code").is_some_and(|code| code == HEADER_MISMATCH))
        {
            *lock(&self.tools) = Tools::default();
        }
        // The specification says 404, but many servers answer 400 to a session that they do not know.
        let blames_session = status == StatusCode::BAD_REQUEST
            && error.is_some_and(|error| error.to_string().to_lowercase().contains("session"));
        if let Some(id) = post.headers.get(SESSION_HEADER)
            && (status == StatusCode::NOT_FOUND || blames_session)
        {
            lock(&self.session).lose(id);
            let problem = "the server has ended the session; the next request starts a new one";
            return (None, Failure::Refused(problem.into()));
        }

        let is_refusal = matches!(failure, Failure::Refused(_));
        let answer = match (&said, error, &post.id) {
            _ if status == StatusCode::UNAUTHORIZED => None,
            (Some(said), Some(_), Some(id)) if said.answers(id) => Some(said.line.clone()),
            (_, Some(error), Some(id))
                if is_refusal && error.get("code").is_some_and(Value::is_i64) =>
            {
                Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string().into_bytes())
            }
            _ => None,
        };
        (answer, failure)
    }

    /// A body that is not JSON-RPC is never quoted: cut short, a secret in it would escape redaction.
    fn failure(&self, post: &Post, response: &Response) -> Failure {
        let (status, header) =
            (response.status(), |name| response.headers().get(name)?.to_str().ok());
        let lacks_scope =
            header(WWW_AUTHENTICATE).is_some_and(|own| own.contains("insufficient_scope"));
        let wait = remit_web::retry_after(status, response.headers());
        let wait = wait.map(|wait| format!(", and asks for a wait of {} seconds", wait.as_secs()));
        let meaning = match status.as_u16() {
            401 if self.remote.credentials.is_some() => {
                ": it does not accept the gate's credentials"
            }
            401 => ": it wants a credential, which only a declared server is given",
            403 if lacks_scope => {
                ": the token lacks a scope, which a rule's `oauth_scopes` must name"
            }
            404 | 405 if post.method == "initialize" => {
                ": the address is wrong, or is one for HTTP+SSE, which is not supported"
            }
            300..=399 => ", a redirect, which is never followed",
            _ => wait.as_deref().unwrap_or_default(),
        };
        let problem = format!("the server answered with HTTP status {}{meaning}", status.as_u16());
        match status.as_u16() {
            // A proxy may give these two for a request that it has passed on.
            408 | 499 => Failure::Unknown(problem),
            307 | 308 | 400..=499 => Failure::Refused(problem),
            _ => Failure::Unknown(problem),
        }
    }
}
