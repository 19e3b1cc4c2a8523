//! MCP over Streamable HTTP, as a client. It gives a server at a URL the shape of one on a pipe:
//! messages go in at an [`Outbox`] and come out at an [`Inbox`], with their ids unchanged.
//!
//! Each message is sent in the era that it is written in. No call is ever sent twice, and no address
//! but the given one is ever contacted.

mod body;
mod connection;
pub mod events;
mod exchange;
mod link;
pub mod protocol;
mod renewal;
mod session;
mod tools;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

pub use connection::{Closer, Inbox, Outbox};
use remit_web::reqwest::Url;
use secrecy::SecretString;
use serde_json::Value;

/// Requests that may be on their way at once. Each takes a connection.
const OPEN_REQUESTS: u32 = 256;

/// A server at a URL.
pub struct Remote {
    /// Its endpoint.
    pub url: Url,
    /// What each request carries besides the protocol's headers.
    pub credentials: Option<Arc<dyn Credentials>>,
    /// The limit on one message from it.
    pub message_bytes: usize,
    /// Whether a renewed session may get its subscriptions back. It may wait for a disk.
    pub may_subscribe: Arc<dyn Fn() -> bool + Send + Sync>,
}

/// Headers by name, any of which may be a secret.
pub type Headers = Vec<(String, SecretString)>;

/// The source of a server's own headers. Both methods may wait for a disk or a network.
pub trait Credentials: Send + Sync {
    /// The headers for one request. It is asked every time, so it can stop giving them at any time.
    fn headers(&self) -> Result<Headers, Box<dyn Error + Send + Sync>>;
    /// Hears that the server answered 401 to some headers, and says whether the next may differ.
    fn refused(&self, headers: &Headers) -> bool;
}

/// What comes from the server's side. Text in it may be the server's, and has not been redacted.
#[derive(Debug)]
pub enum Heard {
    /// A JSON object, on one line.
    Message(Vec<u8>),
    /// The request with this id will get no answer.
    Unanswered(Value, Failure),
    /// Something went wrong that no request waits to hear of.
    Trouble(String),
}

/// Why a message got no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// [`Credentials::headers`] gave this error, so nothing was sent.
    #[error("{0}")]
    Credentials(Box<dyn Error + Send + Sync>),
    /// No byte of it left this machine.
    #[error("{0}")]
    NotSent(String),
    /// The server is no longer what its greeting said, so this was not sent and the conversation should end.
    #[error("the server came back as another version; start the gateway again")]
    Changed,
    /// The server said that it would not act on it.
    #[error("{0}")]
    Refused(String),
    /// The server may or may not have acted on it, and may still be at work.
    #[error("the server was silent for {} seconds", .0.as_secs())]
    Silent(Duration),
    /// The server may or may not have acted on it.
    #[error("{0}")]
    Unknown(String),
}
