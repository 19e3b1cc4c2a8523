//! What the tasks of one conversation share, and the one place where a request leaves.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use remit_web::cause;
use remit_web::reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use remit_web::reqwest::{self, Client, Method, Response};
use secrecy::ExposeSecret;
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::session::Session;
use crate::tools::Tools;
use crate::{Failure, Headers, Heard, Remote};

/// How long a server may stay silent on a request.
pub(crate) const SILENCE: Duration = Duration::from_secs(30 * 60);
/// How long anything may take that no tool's work stands behind.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Link {
    pub(crate) remote: Remote,
    pub(crate) client: Client,
    pub(crate) heard: mpsc::Sender<Heard>,
    pub(crate) session: Mutex<Session>,
    pub(crate) tools: Mutex<Tools>,
    /// The bytes of unfinished messages, over all responses.
    pub(crate) buffered: AtomicUsize,
    /// Ends the conversation at once.
    pub(crate) stop: Notify,
}

impl Link {
    pub(crate) fn credentials_now(&self) -> Result<Headers, Failure> {
        let headers = self.remote.credentials.as_ref().map(|source| source.headers());
        headers.unwrap_or(Ok(Vec::new())).map_err(Failure::Credentials)
    }

    pub(crate) async fn credentials(self: &Arc<Self>) -> Result<Headers, Failure> {
        let link = Arc::clone(self);
        spawn_blocking(move || link.credentials_now()).await.map_err(|_| ended())?
    }

    /// Tells the source of some credentials that they were refused. Says whether it has others.
    pub(crate) async fn refused(&self, headers: &Headers) -> bool {
        let (Some(source), headers) = (self.remote.credentials.clone(), headers.clone()) else {
            return false;
        };
        spawn_blocking(move || source.refused(&headers)).await.unwrap_or(false)
    }

    /// Sends one request, once, and waits for the head of its response.
    pub(crate) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        credentials: &Headers,
        body: Option<Vec<u8>>,
        patience: Duration,
    ) -> Result<Response, Failure> {
        for (name, value) in credentials {
            let invalid = || Failure::NotSent(format!("the header {name} has no valid value"));
            let mut value = HeaderValue::from_str(value.expose_secret()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers
                .try_insert(HeaderName::try_from(name).map_err(|_| invalid())?, value)
                .map_err(|_| invalid())?;
        }
        let request = self.client.request(method, self.remote.url.clone()).headers(headers);
        let request = match body {
            Some(body) => request.body(body),
            None => request,
        };
        match timeout(patience, request.send()).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) if error.is_connect() || error.is_builder() => {
                Err(Failure::NotSent(format!("the server cannot be reached: {}", cause(error))))
            }
            Ok(Err(error)) => Err(broke(error)),
            Err(_) => Err(Failure::Silent(patience)),
        }
    }

    pub(crate) async fn tell(&self, heard: Heard) {
        // It fails only if nobody listens any more.
        let _ = self.heard.send(heard).await;
    }
}

pub(crate) fn broke(error: reqwest::Error) -> Failure {
    Failure::Unknown(format!("the connection to the server broke: {}", cause(error)))
}

pub(crate) fn ended() -> Failure {
    Failure::NotSent("the conversation with the server has ended".into())
}

/// No lock here guards an invariant that a panic could leave half kept.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
