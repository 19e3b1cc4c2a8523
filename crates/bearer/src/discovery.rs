//! Fetching an issuer's keys, from no origin but those that the owner signed for.

use std::time::Duration;

use remit_core::json::{self, Bounds};
use remit_core::{Issuer, text};
use remit_web::reqwest::{self, Client, Url, header};
use serde_json::Value;

use crate::jwk::{self, Key};

/// For the metadata and the keys together.
const PATIENCE: Duration = Duration::from_secs(15);
const DOCUMENT_BYTES: usize = 1 << 20;

/// An address that keys cannot be trusted to come from.
#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    /// It does not parse, or has a part that it may not have.
    #[error("it is not a plain URL, without a user, a password or a fragment")]
    Form,
    /// Anyone on the way could change the keys.
    #[error("it must be https, or http on this machine")]
    Exposed,
    /// RFC 8414 allows none.
    #[error("an issuer's identifier has no query")]
    Query,
}

/// Why there are no keys, and how long the issuer asked to be left alone.
pub(crate) struct Unfetched {
    pub(crate) problem: String,
    pub(crate) wait: Option<Duration>,
}

impl From<String> for Unfetched {
    fn from(problem: String) -> Self {
        Self { problem, wait: None }
    }
}

/// Reads the address of an issuer's keys.
pub fn address(text: &str) -> Result<Url, AddressError> {
    let is_plain = |url: &Url| {
        text.bytes().all(|byte| byte.is_ascii_graphic())
            && url.username().is_empty()
            && url.password().or(url.fragment()).is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain).ok_or(AddressError::Form)?;
    remit_web::is_private(&url).then_some(url).ok_or(AddressError::Exposed)
}

/// Reads an issuer's identifier.
pub fn issuer_address(text: &str) -> Result<Url, AddressError> {
    Some(address(text)?).filter(|url| url.query().is_none()).ok_or(AddressError::Query)
}

pub(crate) async fn keys(issuer: &Issuer) -> Result<Vec<Key>, Unfetched> {
    let fetching = async {
        let url = match &issuer.jwks_uri {
            Some(url) => address(url).map_err(|error| error.to_string())?,
            None => discover(&issuer.issuer).await?,
        };
        let set = fetch(&client(&url)?, &url).await?;
        Ok(jwk::usable(&set).map_err(|problem| format!("{url} {problem}"))?)
    };
    let fetched = tokio::time::timeout(PATIENCE, fetching).await;
    fetched.map_err(|_| format!("{} did not answer in time", issuer.issuer))?
}

/// Finds the keys through the issuer's metadata.
async fn discover(issuer: &str) -> Result<Url, Unfetched> {
    let own = issuer_address(issuer).map_err(|error| error.to_string())?;
    let (client, mut problems) = (client(&own)?, Vec::new());
    for url in remit_web::metadata_places(&own) {
        match fetch(&client, &url).await.and_then(|metadata| Ok(keys_in(&metadata, issuer, &url)?))
        {
            Err(Unfetched { problem, wait: None }) => problems.push(problem),
            found_or_busy => return found_or_busy,
        }
    }
    Err(problems.join("; ").into())
}

fn keys_in(metadata: &Value, issuer: &str, from: &Url) -> Result<Url, String> {
    let named = metadata.get("issuer").unwrap_or(&Value::Null);
    if named != issuer {
        return Err(format!("{from} describes another issuer, {}", text::excerpt(named)));
    }
    let keys = metadata.get("jwks_uri").unwrap_or(&Value::Null);
    let url = keys.as_str().and_then(|keys| address(keys).ok());
    url.filter(|url| url.origin() == from.origin()).ok_or_else(|| {
        format!(
            "{from} puts the keys at {}, which is not on its own origin; `remit issuer add --jwks-uri` allows that",
            text::excerpt(keys)
        )
    })
}

fn client(url: &Url) -> Result<Client, String> {
    remit_web::client(url).build().map_err(|error| unreachable(url, error))
}

async fn fetch(client: &Client, url: &Url) -> Result<Value, Unfetched> {
    let request = client.get(url.clone()).header(header::ACCEPT, "application/json, */*");
    let response = request.send().await.map_err(|error| unreachable(url, error))?;
    if !response.status().is_success() {
        let wait = remit_web::retry_after(response.status(), response.headers());
        return Err(Unfetched { problem: format!("{url} answered {}", response.status()), wait });
    }
    let body = remit_web::body(response, DOCUMENT_BYTES).await;
    let body = body.map_err(|error| unreachable(url, error))?;
    let body = body.ok_or_else(|| format!("{url} sent more than {} MiB", DOCUMENT_BYTES >> 20))?;
    Ok(json::parse(&body, Bounds::MESSAGE).map_err(|_| format!("{url} did not send JSON"))?)
}

fn unreachable(url: &Url, error: reqwest::Error) -> String {
    format!("{url} cannot be reached: {}", remit_web::cause(error))
}
