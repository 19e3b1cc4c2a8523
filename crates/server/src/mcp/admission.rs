//! Who may speak to a server. Every request is judged by its own credential, and never by its session.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use remit_bearer::Refused;
use remit_gate::now;

use super::pass::Pass;
use super::resource::{self, Resource};
use crate::caller::Caller;
use crate::hub::Hub;
use crate::listen::Peer;
use crate::problem::{BEARER, Problem};
use crate::route;
use crate::tokens::{self, TokenRole};

const WHO: &str = "a client's token, or an OAuth access token";

pub(super) struct Admitted {
    pub(super) pass: Arc<Pass>,
    pub(super) request: Parts,
    /// How long a stream without an end of its own may last.
    pub(super) left: Duration,
}

/// A refusal, with what RFC 6750 has it say about getting a better token.
pub(super) struct Turned {
    problem: Problem,
    challenge: Option<String>,
}

/// Reads the headers alone, so that no stranger's body is waited for.
pub(super) async fn admit(
    hub: &Arc<Hub>,
    resource: Option<Resource>,
    request: Parts,
    who: &mut Option<String>,
) -> Result<Admitted, Turned> {
    let (caller, request, peer) = route::identify(hub, request).await?;
    *who = caller.label();
    let admitted = match (&caller, resource) {
        (Caller::Stranger(why), Some(resource)) => {
            by_oauth(hub, resource, bearer(&request), why, peer).await
        }
        (Caller::Token(tenant, token), Some(resource)) if token.role == TokenRole::Client => {
            let own = Resource { tenant: token.tenant.clone(), server: resource.server.clone() };
            if own.tenant == resource.tenant {
                let pass = Pass::of_token(Arc::clone(tenant), token.clone(), own.server, peer);
                pass.map(|pass| (pass, Duration::MAX)).map_err(Turned::from)
            } else {
                let detail = format!("this token is for another tenant; use {}", own.url(hub));
                Err(Problem::new(StatusCode::FORBIDDEN, detail).into())
            }
        }
        (Caller::Token(_, token), None) if token.role == TokenRole::Client => {
            Err(Problem::missing("server").into())
        }
        _ => Err(route::refusal(&caller, WHO).into()),
    };
    let pass = admitted.as_ref().ok().map(|(pass, _)| pass);
    *who = who.take().or(pass.map(Pass::label));
    hub.limiter.admit(caller.credential().or(pass.map(|pass| pass.peer().caller)), peer.ip)?;
    admitted.map(|(pass, left)| Admitted { pass: pass.into(), request, left })
}

fn bearer(request: &Parts) -> Option<&str> {
    let mut given = request.headers.get_all(header::AUTHORIZATION).iter();
    let only = given.next().filter(|_| given.next().is_none())?;
    let (scheme, token) = only.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then_some(token.trim())
}

async fn by_oauth(
    hub: &Arc<Hub>,
    resource: Resource,
    token: Option<&str>,
    why_stranger: &str,
    peer: Peer,
) -> Result<(Pass, Duration), Turned> {
    let (tenant, issuers) = resource.trusting(hub).await?.unzip();
    let issuers = issuers.unwrap_or_default();
    let challenge = |problem, error: Option<&str>, scopes: String| {
        let parts = [
            ("error", error.map(str::to_owned)),
            ("resource_metadata", Some(resource.metadata_url(hub))),
            ("scope", Some(scopes).filter(|scopes| !scopes.is_empty())),
        ];
        let parts =
            parts.into_iter().filter_map(|(key, text)| Some(format!("{key}=\"{}\"", text?)));
        Turned { problem, challenge: Some(format!("Bearer {}", Vec::from_iter(parts).join(", "))) }
    };
    let unauthorized = |why: &str, error| {
        challenge(Problem::unauthorized(why), error, resource::scopes(&issuers).join(" "))
    };
    let invalid = |why: &str| unauthorized(why, Some("invalid_token"));
    let token = token.ok_or_else(|| unauthorized(&format!("this needs {WHO}"), None))?;
    if token.starts_with(tokens::PREFIX) {
        return Err(invalid(why_stranger));
    }
    let forbidden = |detail: String| Problem::new(StatusCode::FORBIDDEN, detail);
    let access = match hub.mcp.verifier.verify(token, &issuers, &resource.url(hub), now()).await {
        Ok(access) => access,
        Err(Refused::Invalid(why)) => return Err(invalid(why)),
        Err(Refused::Scope(scopes)) => {
            let scopes = scopes.join(" ");
            let problem = forbidden(format!("the token's scope must include \"{scopes}\""));
            return Err(challenge(problem, Some("insufficient_scope"), scopes));
        }
        Err(unmapped @ Refused::Unmapped) => {
            return Err(challenge(forbidden(unmapped.to_string()), None, String::new()));
        }
        Err(Refused::NoKeys(cause)) => return Err(Problem::unavailable(cause).into()),
    };
    let (tenant, left) = (tenant.ok_or_else(|| Problem::missing("tenant"))?, access.left);
    Ok((Pass::of_access(tenant, access, resource.server, peer)?, left))
}

impl From<Problem> for Turned {
    fn from(problem: Problem) -> Self {
        // An agent's proof, which other routes would offer too, is of no use here.
        let challenge = (problem.status == StatusCode::UNAUTHORIZED).then(|| BEARER.into());
        Self { problem, challenge }
    }
}

impl IntoResponse for Turned {
    fn into_response(self) -> Response {
        let mut response = self.problem.into_response();
        if let Some(Ok(challenge)) = self.challenge.map(HeaderValue::try_from) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
