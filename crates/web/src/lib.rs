//! The one HTTP client, and the addresses that may get a secret.
//!
//! No client here follows a redirect, so only a configured address is ever contacted. Certificates
//! are checked against the system's roots, or those in `SSL_CERT_FILE`.

use std::error::Error;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

pub use reqwest;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use rustls::RootCertStore;

const AGENT: &str = concat!("remit/", env!("CARGO_PKG_VERSION"));
const CONNECT: Duration = Duration::from_secs(10);

/// A client for the host of one address, with no limit on how long an answer takes.
pub fn client(url: &Url) -> reqwest::ClientBuilder {
    let client = reqwest::Client::builder().user_agent(AGENT).connect_timeout(CONNECT);
    let client = if is_loopback(url) { client.no_proxy() } else { client };
    let client = if url.scheme() == "http" {
        // Loading the system's roots takes milliseconds, and fails where there are none.
        client.tls_certs_only([])
    } else if std::env::var_os("SSL_CERT_FILE").is_some() {
        // On macOS the client would not read it.
        let named = rustls_native_certs::load_native_certs().certs;
        let usable = named.iter().filter(|own| RootCertStore::empty().add((*own).clone()).is_ok());
        client.tls_certs_only(usable.filter_map(|own| Certificate::from_der(own).ok()))
    } else {
        client
    };
    client.redirect(Policy::none())
}

/// The same for a thread that may wait, with a limit on each request. It must not be built, used or
/// dropped in an async task.
pub fn blocking(url: &Url, patience: Duration) -> reqwest::blocking::ClientBuilder {
    reqwest::blocking::ClientBuilder::from(client(url)).timeout(patience)
}

/// Whether what is sent to an address cannot be read on the way: it is https, or on this machine.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

/// Whether an address is on this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Why a request failed. The outer errors say only that it did, and may quote an address with a secret
/// in it.
pub fn cause(error: reqwest::Error) -> String {
    let error: &dyn Error = &error.without_url();
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}

/// How long a busy server asks to be left alone.
pub fn retry_after(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let is_busy =
        [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&status);
    let value = headers.get(RETRY_AFTER).filter(|_| is_busy)?.to_str().ok()?;
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until)
}

/// A response's whole body, or nothing once it is past a limit.
pub async fn body(
    mut response: reqwest::Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend(chunk);
    }
    Ok(Some(body))
}

/// Where an OAuth issuer's metadata may be, in the order that MCP gives: the place of RFC 8414, and
/// then OpenID Connect's two.
pub fn metadata_places(issuer: &Url) -> impl Iterator<Item = Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut places = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    places.dedup();
    places.into_iter().map(|place| {
        let mut url = issuer.clone();
        url.set_path(&place);
        url
    })
}
