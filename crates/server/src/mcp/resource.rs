//! One server's address, and what RFC 9728 tells a client about getting a token for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Extension, Path, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use remit_core::{Issuer, Name};
use serde::Deserialize;
use serde_json::json;

use crate::hub::{Hub, Tenant};
use crate::listen::Peer;
use crate::problem::Problem;
use crate::route;

pub(super) const PATHS: [&str; 2] = ["/mcp/{server}", "/t/{tenant}/mcp/{server}"];
pub(super) const METADATA_PATHS: [&str; 2] = [
    "/.well-known/oauth-protected-resource/mcp/{server}",
    "/.well-known/oauth-protected-resource/t/{tenant}/mcp/{server}",
];

#[derive(Clone, Deserialize)]
pub(super) struct Resource {
    pub(super) tenant: Option<Name>,
    pub(super) server: Name,
}

/// A tenant, and the issuers that its policy names.
pub(super) type Trusting = Option<(Arc<Tenant>, Vec<Issuer>)>;

impl Resource {
    /// The audience that a token must have. However the request spelled it, there is only this one.
    pub(super) fn url(&self, hub: &Hub) -> String {
        hub.link(&self.path())
    }

    pub(super) fn metadata_url(&self, hub: &Hub) -> String {
        hub.link(&format!("/.well-known/oauth-protected-resource{}", self.path()))
    }

    fn path(&self) -> String {
        // A name has no `+` of its own.
        let segment = |name: &Name| {
            String::from_iter(form_urlencoded::byte_serialize(name.as_str().as_bytes()))
                .replace('+', "%20")
        };
        let tenant = self.tenant.as_ref().map(|tenant| format!("/t/{}", segment(tenant)));
        format!("{}/mcp/{}", tenant.unwrap_or_default(), segment(&self.server))
    }

    pub(super) async fn trusting(&self, hub: &Arc<Hub>) -> Result<Trusting, Problem> {
        let name = self.tenant.clone();
        route::blocking(hub, move |hub| {
            let Some(tenant) = hub.tenant(name.as_ref())? else { return Ok(None) };
            let issuers = tenant.gate.policy()?.issuers.clone();
            Ok(Some((tenant, issuers)))
        })
        .await
    }
}

/// Those that every issuer needs. A client asks its one issuer for all that are named, and a strict one
/// refuses another's. The 403 for a token that lacks some names the rest.
pub(super) fn scopes(issuers: &[Issuer]) -> Vec<&str> {
    let all = issuers.iter().flat_map(|issuer| &issuer.scopes);
    let common = all.filter(|scope| issuers.iter().all(|issuer| issuer.scopes.contains(*scope)));
    Vec::from_iter(BTreeSet::from_iter(common.map(String::as_str)))
}

/// It is the same whether or not the server is declared, and an unknown tenant is like one that names no
/// issuer, so a stranger learns no names from it.
pub(super) async fn metadata(
    State(hub): State<Arc<Hub>>,
    Extension(peer): Extension<Peer>,
    method: Method,
    resource: Result<Path<Resource>, PathRejection>,
) -> Result<Response, Problem> {
    hub.limiter.admit(None, peer.ip)?;
    if !matches!(method, Method::GET | Method::HEAD) {
        let problem =
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method");
        return Ok(([(header::ALLOW, "GET")], problem).into_response());
    }
    let Path(resource) = resource.map_err(|_| Problem::missing("server"))?;
    let issuers = resource.trusting(&hub).await?.map(|(_, issuers)| issuers).unwrap_or_default();
    let names: Vec<&str> = issuers.iter().map(|issuer| issuer.issuer.as_str()).collect();
    let mut document = json!({
        "resource": resource.url(&hub),
        "bearer_methods_supported": ["header"],
        "authorization_servers": names,
        "scopes_supported": scopes(&issuers),
    });
    // The RFC has a member without values left out.
    if let Some(members) = document.as_object_mut() {
        members.retain(|_, value| value.as_array().is_none_or(|list| !list.is_empty()));
    }
    Ok(Json(document).into_response())
}
