//! An authorization server: its metadata, and the requests that the gate makes of it.

use std::io::Read;
use std::time::Duration;

use remit_core::{OauthClient, text, web_address};
use remit_web::reqwest::blocking::{Client, RequestBuilder};
use remit_web::reqwest::header::ACCEPT;
use remit_web::reqwest::{self, StatusCode, Url};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use crate::{OauthError, Scopes};

/// How long one request may take.
const PATIENCE: Duration = Duration::from_secs(15);
/// The longest `Retry-After` that is heeded, so that one wrong answer cannot lock a credential for days.
pub(crate) const REST: Duration = Duration::from_secs(5 * 60);
const ANSWER_BYTES: u64 = 256 << 10;
/// What the gate can watch for. A shorter token would be found in ordinary text.
const TOKEN_BYTES: std::ops::RangeInclusive<usize> = 8..=16 << 10;

/// An issuer whose metadata has been read and is in its own name.
pub(crate) struct Issuer<'a> {
    client: &'a OauthClient,
    secret: Option<&'a SecretString>,
    pub(crate) metadata: Metadata,
}

/// RFC 8414.
#[derive(Deserialize)]
pub(crate) struct Metadata {
    issuer: String,
    pub(crate) authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
    revocation_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    revocation_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) code_challenge_methods_supported: Option<Vec<String>>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
}

/// A token endpoint's answer.
#[derive(Deserialize)]
pub(crate) struct Issued {
    pub(crate) access_token: SecretString,
    token_type: String,
    /// Some issuers write it as a string, or with a fraction.
    expires_in: Option<Value>,
    pub(crate) refresh_token: Option<SecretString>,
    scope: Option<String>,
}

impl<'a> Issuer<'a> {
    pub(crate) fn discover(
        client: &'a OauthClient,
        secret: Option<&'a SecretString>,
    ) -> Result<Self, OauthError> {
        let issuer = web_address(&client.issuer).ok().filter(remit_web::is_private);
        let issuer = issuer.ok_or(OauthError::Unusable("address is not https"))?;
        let http = http(&issuer)?;
        for url in remit_web::metadata_places(&issuer) {
            let (status, body) = fetch(http.get(url))?;
            match serde_json::from_slice::<Metadata>(&body)
                .ok()
                .filter(|_| status == StatusCode::OK)
            {
                Some(metadata) if metadata.issuer == client.issuer => {
                    return Ok(Self { client, secret, metadata });
                }
                Some(_) => return Err(OauthError::OtherIssuer("the metadata")),
                None if is_passing(status) => return Err(unavailable(status)),
                None => {}
            }
        }
        Err(OauthError::Unusable("metadata is not at any of its well-known addresses"))
    }

    /// An endpoint from the metadata, if it is at an origin that the owner declared.
    pub(crate) fn endpoint(&self, named: Option<&str>) -> Result<Url, OauthError> {
        let url = named.and_then(|named| web_address(named).ok()).filter(remit_web::is_private);
        let url =
            url.ok_or(OauthError::Unusable("metadata lacks an https endpoint that is needed"))?;
        let mut declared = self.client.origins.iter().chain([&self.client.issuer]);
        if declared.any(|own| web_address(own).is_ok_and(|own| own.origin() == url.origin())) {
            return Ok(url);
        }
        Err(OauthError::OtherOrigin(text::shorten(&url.origin().ascii_serialization(), 200).into()))
    }

    pub(crate) fn token_endpoint(&self) -> Result<Url, OauthError> {
        self.endpoint(self.metadata.token_endpoint.as_deref())
    }

    /// Asks for a token that is good only at the declared resource.
    pub(crate) fn token(
        &self,
        grant: &[(&str, &str)],
        scopes: &Scopes,
    ) -> Result<Issued, OauthError> {
        let scope = joined(scopes);
        let mut form = [grant, &[("resource", &self.client.resource)]].concat();
        form.extend(scope.as_deref().map(|scope| ("scope", scope)));
        let methods = self.metadata.token_endpoint_auth_methods_supported.as_deref();
        let body = self.post(self.token_endpoint()?, methods, form)?;
        // GitHub, for one, refuses with status 200.
        let issued: Issued = serde_json::from_slice(&body)
            .map_err(|_| refusal(&body).unwrap_or(OauthError::Unusable("answer holds no token")))?;
        let is_usable = |token: &SecretString| {
            let token = token.expose_secret();
            TOKEN_BYTES.contains(&token.len())
                && token.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        };
        if !issued.token_type.eq_ignore_ascii_case("bearer") {
            return Err(OauthError::Unusable("token is not a bearer token"));
        }
        if !is_usable(&issued.access_token) || !issued.refresh_token.iter().all(is_usable) {
            return Err(OauthError::Unusable("token is not 8 bytes to 16 KiB of printable ASCII"));
        }
        Ok(issued)
    }

    /// RFC 7009.
    pub(crate) fn revoke(&self, token: &SecretString) -> Result<(), OauthError> {
        let endpoint = self.endpoint(self.metadata.revocation_endpoint.as_deref())?;
        // Many issuers list the ways to authenticate only once.
        let methods = self.metadata.revocation_endpoint_auth_methods_supported.as_deref();
        let methods = methods.or(self.metadata.token_endpoint_auth_methods_supported.as_deref());
        self.post(endpoint, methods, vec![("token", token.expose_secret())]).map(drop)
    }

    fn post(
        &self,
        endpoint: Url,
        methods: Option<&[String]>,
        form: Vec<(&str, &str)>,
    ) -> Result<Zeroizing<Vec<u8>>, OauthError> {
        let (mut form, id) = (form, self.client.client_id.as_str());
        let mut request = http(&endpoint)?.post(endpoint);
        let takes_basic = methods
            .is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        match self.secret.map(ExposeSecret::expose_secret) {
            Some(secret) if takes_basic => {
                // RFC 6749 has both encoded as in a form first.
                let [id, secret] =
                    [id, secret].map(|part| String::from_iter(byte_serialize(part.as_bytes())));
                request = request.basic_auth(id, Some(secret));
            }
            Some(secret) => form.extend([("client_id", id), ("client_secret", secret)]),
            None => form.push(("client_id", id)),
        }
        match fetch(request.form(&form))? {
            (StatusCode::OK, body) => Ok(body),
            (status, _) if status.is_redirection() => {
                Err(OauthError::Unusable("answer is a redirect, which is never followed"))
            }
            (status, body) => Err(refusal(&body)
                .filter(|_| status.is_client_error() && !is_passing(status))
                .unwrap_or(unavailable(status))),
        }
    }
}

impl Issued {
    /// An answer need name its scopes only where they are not those that were asked for. GitHub puts
    /// commas between them.
    pub(crate) fn granted(&self, asked: &Scopes) -> Scopes {
        let Some(named) = &self.scope else { return asked.clone() };
        let apart = |word| match asked.contains(word) {
            true => vec![word],
            false => Vec::from_iter(str::split_terminator(word, ',')),
        };
        named.split_whitespace().flat_map(apart).map(String::from).collect()
    }

    pub(crate) fn lifetime(&self) -> Option<Duration> {
        let seconds = self.expires_in.as_ref()?;
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?;
        Duration::try_from_secs_f64(seconds).ok()
    }
}

/// The value of a `scope` parameter, if there is to be one.
pub(crate) fn joined(scopes: &Scopes) -> Option<String> {
    (!scopes.is_empty()).then(|| Vec::from_iter(scopes.iter().map(String::as_str)).join(" "))
}

/// An error code that is safe to show. A description is not: it may quote what it was sent.
pub(crate) fn refused(code: &str) -> OauthError {
    let is_code =
        code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    OauthError::Refused(if is_code { code } else { "an error of its own" }.into())
}

fn refusal(body: &[u8]) -> Option<OauthError> {
    serde_json::from_slice::<Value>(body).ok()?.get("error")?.as_str().map(refused)
}

/// Whether a status says only that the issuer cannot answer now.
fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

fn unavailable(status: StatusCode) -> OauthError {
    OauthError::Unreachable(format!("it answered with HTTP status {}", status.as_u16()))
}

fn http(url: &Url) -> Result<Client, OauthError> {
    remit_web::blocking(url, PATIENCE).retry(reqwest::retry::never()).build().map_err(unreachable)
}

fn fetch(request: RequestBuilder) -> Result<(StatusCode, Zeroizing<Vec<u8>>), OauthError> {
    // Set on the request, the limit covers the whole body and not each read of it.
    let response = request.header(ACCEPT, "application/json").timeout(PATIENCE).send();
    let response = response.map_err(unreachable)?;
    let (status, mut body) = (response.status(), Zeroizing::new(Vec::new()));
    if let Some(wait) = remit_web::retry_after(status, response.headers()) {
        return Err(OauthError::Busy(wait.min(REST)));
    }
    response
        .take(ANSWER_BYTES + 1)
        .read_to_end(&mut body)
        .map_err(|_| OauthError::Unreachable("its answer broke off, or took too long".into()))?;
    if status == StatusCode::OK && body.len() as u64 > ANSWER_BYTES {
        return Err(OauthError::Unusable("answer is larger than 256 KiB"));
    }
    Ok((status, body))
}

fn unreachable(error: reqwest::Error) -> OauthError {
    OauthError::Unreachable(remit_web::cause(error))
}
