//! Signing in. A session lets a person read and decline; all that they sign takes their passkey again.

use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, HeaderName, header};
use remit_core::{
    Binary, Ceremony, Digest, KeyError, Kind, Member, Name, Request, Role, Time, random,
};
use remit_gate::{GateError, Held, now};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::guests::Anyone;
use crate::hub::{Hub, Tenant};
use crate::input::Body;
use crate::problem::Problem;
use crate::route::Visit;

const SESSION_SECONDS: u64 = 12 * 60 * 60;
const CHALLENGE_SECONDS: u64 = 10 * 60;

/// Someone who has signed in, and whose passkey is still in force.
#[derive(Clone)]
pub(crate) struct Person {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) member: Member,
    session: Digest,
}

impl Person {
    /// Whether they signed a receipt's root.
    pub(super) fn granted(&self, held: &Held) -> bool {
        held.policy
            .holder_of(held.chain.root().signer_id())
            .is_some_and(|signer| signer.name == self.member.name)
    }

    /// A reviewer sees the whole tenant, and a principal what comes of their own receipts.
    pub(super) fn sees(&self, held: &Held) -> bool {
        self.member.role == Role::Reviewer || self.granted(held)
    }

    pub(super) fn sees_request(&self, request: &Request, held: &Held) -> bool {
        self.sees(held)
            || request
                .terms
                .reviews
                .iter()
                .any(|review| review.reviewers.contains(&self.member.name))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Session {
    tenant: Option<Name>,
    key: Digest,
}

impl Kind for Session {
    const KIND: &'static str = "sign-in";
}

/// Whom a passkey's user handle stands for, so that nobody has to type a name or a tenant.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Account {
    pub(super) tenant: Option<Name>,
    pub(super) name: Name,
}

impl Kind for Account {
    const KIND: &'static str = "account";
}

impl Account {
    /// Stores it, and gives its user handle. A member's next passkey has the same one, and so replaces
    /// the last in their authenticator. That shows it to anyone, so a secret keeps the name from a guess.
    pub(super) fn open(self, hub: &Hub) -> Result<Binary, Problem> {
        let (salt, tenant) =
            (secret(hub, "accounts")?, self.tenant.as_ref().map_or("", Name::as_str));
        let parts = [&salt.0, tenant.as_bytes(), self.name.as_str().as_bytes()];
        let handle = Digest::labelled("remit/account/v1", &parts);
        hub.own.gate.remember(handle, self, now().after(u64::MAX))?;
        Ok(Binary(handle.0.into()))
    }
}

/// Challenges that need no storage until they are answered, so that strangers fill nothing.
pub(super) struct Challenges(hmac::Key);

/// It is in the store, so that every node has the same.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Secret {
    key: Digest,
}

impl Kind for Secret {
    const KIND: &'static str = "console-secret";
}

fn secret(hub: &Hub, purpose: &str) -> Result<Digest, GateError> {
    let new = Secret { key: Digest(random()?) };
    Ok(hub.own.gate.memo_or(Digest::of(purpose.as_bytes()), new)?.key)
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct UsedChallenge {}

impl Kind for UsedChallenge {
    const KIND: &'static str = "used-challenge";
}

impl Challenges {
    pub(super) fn of(hub: &Hub) -> Result<Self, GateError> {
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &secret(hub, "challenges")?.0)))
    }

    /// It is longer than a digest, so no answer to it is ever the signature of a record.
    pub(super) fn issue(&self) -> Result<Binary, KeyError> {
        let head =
            [&now().after(CHALLENGE_SECONDS).millis().to_be_bytes()[..], &random::<16>()?].concat();
        Ok(Binary([&head, hmac::sign(&self.0, &head).as_ref()].concat()))
    }

    /// Uses up a challenge that has been answered.
    pub(super) fn redeem(&self, hub: &Hub, Binary(challenge): &Binary) -> Result<(), Problem> {
        let genuine = challenge
            .split_last_chunk::<32>()
            .filter(|(head, tag)| hmac::verify(&self.0, head, *tag).is_ok());
        let expires = genuine
            .and_then(|(head, _)| Time::from_millis(i64::from_be_bytes(*head.first_chunk()?)));
        match expires.filter(|expires| now() < *expires) {
            // The memo outlives the challenge, or a copy could come between the two checks.
            Some(_)
                if hub.own.gate.use_up(
                    Digest::of(challenge),
                    UsedChallenge {},
                    2 * CHALLENGE_SECONDS,
                )? =>
            {
                Ok(())
            }
            _ => Err(Problem::unauthorized("that took too long, or was sent before; try again")),
        }
    }
}

/// Gates on one host share their cookies whatever their ports, so each has a name of its own.
fn cookie_name(hub: &Hub) -> String {
    let prefix = if hub.origins.public.is_https() { "__Host-" } else { "" };
    format!("{prefix}remit-{}", hub.home.trust().log.public_key.id().short())
}

/// Where the browser goes next, with a change to its cookie.
pub(super) type Passage = ([(HeaderName, String); 1], Json<Value>);

fn passage(hub: &Hub, value: &str, seconds: u64) -> Passage {
    let secure = if hub.origins.public.is_https() { "; Secure" } else { "" };
    // Lax, since people come by links in mail and chat.
    let cookie = format!(
        "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(hub)
    );
    ([(header::SET_COOKIE, cookie)], Json(json!({})))
}

fn session_id(cookie: &str) -> Digest {
    Digest::labelled("remit/session/v1", &[cookie.as_bytes()])
}

pub(super) fn begin(hub: &Hub, tenant: Option<Name>, key: Digest) -> Result<Passage, Problem> {
    let cookie = Binary(random::<32>()?.into()).to_string();
    hub.own.gate.remember(
        session_id(&cookie),
        Session { tenant, key },
        now().after(SESSION_SECONDS),
    )?;
    Ok(passage(hub, &cookie, SESSION_SECONDS))
}

/// The person whose cookie came with a request. This may block.
pub(crate) fn signed_in(hub: &Hub, headers: &HeaderMap) -> Result<Option<Person>, Problem> {
    let start = format!("{}=", cookie_name(hub));
    // Another program's cookie on this host need not be ASCII.
    let mut cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let cookie = cookies.find_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&start));
    let Some(session) = cookie.map(session_id) else { return Ok(None) };
    let Some(Session { tenant, key }) = hub.own.gate.memo(session)? else { return Ok(None) };
    let Some(tenant) = hub.tenant(tenant.as_ref())? else { return Ok(None) };
    let member = tenant.gate.policy()?.acting(key).ok().cloned();
    Ok(member.map(|member| Person { tenant, member, session }))
}

/// What `navigator.credentials.get` gave.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Assertion {
    pub(super) ceremony: Ceremony,
    pub(super) signature: Binary,
    user_handle: Option<Binary>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SignIn {
    challenge: Binary,
    assertion: Assertion,
}

pub(super) fn sign_in(
    visit: &Visit<'_, Anyone>,
    Credential(SignIn { challenge, assertion }): Credential<SignIn>,
) -> Result<Passage, Problem> {
    let (hub, unknown) = (visit.hub, || {
        Problem::unauthorized("this passkey is not enrolled here, or has been replaced or revoked")
    });
    let handle = assertion
        .user_handle
        .and_then(|Binary(handle)| handle.try_into().ok())
        .ok_or_else(unknown)?;
    let Account { tenant, name } = hub.own.gate.memo(Digest(handle))?.ok_or_else(unknown)?;
    let policy = hub.tenant(tenant.as_ref())?.ok_or_else(unknown)?.gate.policy()?;
    let key = policy.named(&name).map(|member| &member.public_key);
    let key = key.filter(|key| policy.acting(key.id()).is_ok()).ok_or_else(unknown)?;
    key.asserted(&assertion.ceremony, &assertion.signature.0, &challenge.0).map_err(|error| {
        match error {
            remit_core::PasskeyError::Signature => unknown(),
            other => Problem::unauthorized(other),
        }
    })?;
    Challenges::of(hub)?.redeem(hub, &challenge)?;
    begin(hub, tenant, key.id())
}

pub(super) fn sign_out(visit: &Visit<'_, Person>, (): ()) -> Result<Passage, Problem> {
    visit.hub.own.gate.forget::<Session>(visit.guest.session)?;
    Ok(passage(visit.hub, "", 0))
}

/// A body that is itself the caller's credential, so that one which cannot be read is none.
pub(super) struct Credential<T>(pub(super) T);

impl<T: serde::de::DeserializeOwned + 'static> crate::input::Input for Credential<T> {
    fn read(request: &axum::http::request::Parts, body: &[u8]) -> Result<Self, Problem> {
        let read =
            Body::read(request, body).map_err(|problem| Problem::unauthorized(problem.detail));
        read.map(|Body(credential)| Self(credential))
    }
}
