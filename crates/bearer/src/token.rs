//! A JWT in its compact form, and the rules for its claims.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use remit_core::json::{self, Bounds};
use remit_core::{Issuer, Time};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::jwk::{Algorithm, Key};
use crate::{Access, Refused};

const TOKEN_BYTES: usize = 16 << 10;
/// A subject and a client go into the log with each decision.
const NAME_BYTES: usize = 512;
/// How far the issuer's clock may be ahead, in seconds. An expiry gets no such grace.
const SKEW: f64 = 60.0;
/// RFC 9068 asks for `at+jwt`, but many issuers write `JWT` or nothing. An ID token still fails, by its
/// audience and its scopes.
const TYPES: [&str; 2] = ["at+jwt", "jwt"];

/// A token that has been read, of which nothing is yet believed.
pub(crate) struct Token<'a> {
    algorithm: Algorithm,
    key: Option<String>,
    claims: Claims,
    signed: &'a str,
    signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    typ: Option<String>,
    #[serde(default, deserialize_with = "present")]
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Claims {
    iss: Option<String>,
    sub: Option<String>,
    aud: Option<Strings>,
    exp: Option<f64>,
    #[serde(default, deserialize_with = "present")]
    nbf: Option<f64>,
    scope: Option<Strings>,
    scp: Option<Strings>,
    client_id: Option<String>,
    azp: Option<String>,
    #[serde(default, deserialize_with = "present")]
    cnf: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Strings {
    One(String),
    Many(Vec<String>),
}

impl<'a> Token<'a> {
    pub(crate) fn read(text: &'a str) -> Result<Self, Refused> {
        require(text.len() <= TOKEN_BYTES, "the token is longer than 16 KiB")?;
        let parts = || {
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some((part::<Header>(header)?, part(claims)?, signed, BASE64.decode(signature).ok()?))
        };
        let (header, claims, signed, signature) =
            parts().ok_or(Refused::Invalid("the token is not a signed JWT"))?;
        let algorithm = Algorithm::named(&header.alg)
            .ok_or(Refused::Invalid("the token's algorithm is not ES256, RS256, PS256 or EdDSA"))?;
        let kind = header.typ.map(|kind| kind.to_ascii_lowercase());
        let is_access =
            |kind: String| TYPES.contains(&kind.strip_prefix("application/").unwrap_or(&kind));
        require(kind.is_none_or(is_access), "the token is not an access token")?;
        require(header.crit.is_none(), "the token needs an extension that is not known here")?;
        Ok(Self { algorithm, key: header.kid, claims, signed, signature })
    }

    pub(crate) fn names(&self, issuer: &str) -> bool {
        self.claims.iss.as_deref() == Some(issuer)
    }

    pub(crate) fn is_signed_by(&self, key: &Key) -> bool {
        (self.key.is_none() || key.id.is_none() || self.key == key.id)
            && key.verifies(self.algorithm, self.signed.as_bytes(), &self.signature)
    }

    /// Applies the rules for claims, once the signature is known to be the issuer's.
    pub(crate) fn access(
        self,
        issuer: &Issuer,
        resource: &str,
        now: Time,
    ) -> Result<Access, Refused> {
        let Claims { sub: subject, aud, exp, nbf, scope, scp, client_id, azp, cnf, .. } =
            self.claims;
        let now = now.millis() as f64 / 1000.0;
        require(each(&aud).any(|own| own == resource), "the token is for another resource")?;
        let left = exp.ok_or(Refused::Invalid("the token has no expiry"))? - now;
        require(left > 0.0, "the token has expired")?;
        require(nbf.is_none_or(|start| start <= now + SKEW), "the token is not valid yet")?;
        // Taking it as a bearer token would undo the binding that its issuer relies on.
        require(cnf.is_none(), "the token is bound to a key, and only bearer tokens are taken")?;
        let client = client_id.or(azp);
        require(
            subject.iter().chain(&client).all(|name| name.len() <= NAME_BYTES),
            "the token's subject or client is longer than 512 bytes",
        )?;
        let scopes = scope.or(scp);
        let granted: Vec<&str> = each(&scopes).flat_map(|list| list.split(' ')).collect();
        if !issuer.scopes.iter().all(|needed| granted.contains(&needed.as_str())) {
            return Err(Refused::Scope(issuer.scopes.clone()));
        }
        let bearer = issuer.bearer(subject.as_deref(), client.as_deref());
        Ok(Access {
            bearer: bearer.ok_or(Refused::Unmapped)?.clone(),
            issuer: issuer.issuer.clone(),
            subject,
            client,
            left: Duration::try_from_secs_f64(left).unwrap_or(Duration::MAX),
        })
    }
}

/// The strict parser refuses a repeated claim, which two readers could take differently.
fn part<T: DeserializeOwned>(text: &str) -> Option<T> {
    let value = json::parse(&BASE64.decode(text).ok()?, Bounds::MESSAGE).ok()?;
    value.is_object().then(|| serde_json::from_value(value).ok())?
}

/// For a member that restricts a token, so that `null` does not pass for its absence.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn each(strings: &Option<Strings>) -> impl Iterator<Item = &str> {
    let all = match strings {
        None => &[],
        Some(Strings::One(one)) => std::slice::from_ref(one),
        Some(Strings::Many(many)) => many.as_slice(),
    };
    all.iter().map(String::as_str)
}

fn require(holds: bool, problem: &'static str) -> Result<(), Refused> {
    holds.then_some(()).ok_or(Refused::Invalid(problem))
}
