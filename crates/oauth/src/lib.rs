//! Getting, keeping and refreshing access tokens for upstream servers.
//!
//! Every address that is contacted follows from the issuer that the owner declared. Nothing that a
//! resource says, in a challenge, a redirect or a result, is ever asked for one.

mod account;
mod callback;
mod issuer;
mod login;
mod vault;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

pub use account::{Account, Owner};
pub use login::{Login, Paster};
pub use vault::{FOLDER, Vault};

/// Some OAuth scopes.
pub type Scopes = BTreeSet<String>;

/// No token could be had. No message holds a secret, or any text of an issuer's but an error code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum OauthError {
    /// No login covers the scopes, or the issuer has ended it.
    #[error("nobody is logged in with the scopes that the receipt needs")]
    LoginNeeded,
    /// The issuer did not answer, or said that it cannot now.
    #[error("the issuer cannot be reached: {0}")]
    Unreachable(String),
    /// The issuer asked to be left alone for this long.
    #[error("the issuer is busy; try again in {} seconds", .0.as_millis().div_ceil(1000))]
    Busy(Duration),
    /// The issuer's metadata or answer cannot be used.
    #[error("the issuer's {0}")]
    Unusable(&'static str),
    /// The metadata names an endpoint at an origin that was not declared.
    #[error(
        "UNTRUSTED_AUTHORITY_METADATA: the issuer's metadata puts an endpoint at {0}; if that is right, add it to `oauth.origins`"
    )]
    OtherOrigin(String),
    /// The metadata, or the answer to a login, is in another issuer's name.
    #[error("UNTRUSTED_AUTHORITY_METADATA: {0} does not name the declared issuer, to the letter")]
    OtherIssuer(&'static str),
    /// The issuer refused, with this code.
    #[error("the issuer refused with {0}")]
    Refused(String),
    /// Nothing can listen for the browser.
    #[error("cannot listen for the browser's return: {0}")]
    Listen(String),
    /// The browser did not come back.
    #[error("the login was not finished in time")]
    Abandoned,
    /// The stored tokens or their key cannot be used.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Vault(PathBuf, String),
    /// The system gave no random bytes.
    #[error("the system's random numbers failed")]
    Random,
}

fn random<const N: usize>() -> Result<[u8; N], OauthError> {
    remit_core::random().map_err(|_| OauthError::Random)
}
