//! The authorization code flow, with PKCE.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use remit_core::Digest;
use remit_web::reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use url::form_urlencoded;

use crate::callback::Callback;
use crate::issuer::{Issuer, joined, refused};
use crate::{Account, OauthError, Scopes, random};

/// A login that waits for its person.
pub struct Login<'a> {
    /// The page at which they log in. It holds no secret.
    pub page: Url,
    /// Takes the address at which a browser on another machine ended up.
    pub paster: Paster,
    account: &'a Account,
    issuer: Issuer<'a>,
    scopes: Scopes,
    verifier: SecretString,
    callback: Callback,
    queries: Receiver<String>,
}

/// Brings an issuer's answer to its login.
#[derive(Clone)]
pub struct Paster {
    pub(crate) state: String,
    pub(crate) queries: Sender<String>,
}

impl Account {
    /// Starts a login, and listens on a loopback port for its end. Port 0 takes any that is free.
    pub fn begin_login(&self, scopes: &Scopes, port: u16) -> Result<Login<'_>, OauthError> {
        // What would fail only after the person has logged in is tried first.
        self.vault.read(self.id)?;
        let issuer = self.issuer()?;
        issuer.token_endpoint()?;
        let mut page = issuer.endpoint(issuer.metadata.authorization_endpoint.as_deref())?;
        // An issuer that does not know PKCE would ignore it without a word.
        if !issuer
            .metadata
            .code_challenge_methods_supported
            .iter()
            .flatten()
            .any(|method| method == "S256")
        {
            return Err(OauthError::Unusable("metadata does not offer PKCE with S256"));
        }
        let (state, verifier) = (BASE64.encode(random::<32>()?), BASE64.encode(random::<32>()?));
        let (bring, queries) = mpsc::channel();
        let (callback, paster) = Callback::listen(port, state.clone(), bring)
            .map_err(|error| OauthError::Listen(error.to_string()))?;
        page.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.client.client_id)
            .append_pair("redirect_uri", &callback.address)
            .append_pair("resource", &self.client.resource)
            .extend_pairs(joined(scopes).map(|scope| ("scope", scope)))
            // OpenID Connect ignores this scope without that prompt.
            .extend_pairs(scopes.contains("offline_access").then_some(("prompt", "consent")))
            .append_pair("state", &state)
            .append_pair("code_challenge", &BASE64.encode(Digest::of(verifier.as_bytes()).0))
            .append_pair("code_challenge_method", "S256");
        Ok(Login {
            page,
            paster,
            account: self,
            issuer,
            scopes: scopes.clone(),
            verifier: verifier.into(),
            callback,
            queries,
        })
    }
}

impl Login<'_> {
    /// Waits for the issuer's answer, and stores the tokens. Gives the scopes that the issuer granted,
    /// and whether the login can be refreshed.
    pub fn finish(self, patience: Duration) -> Result<(Scopes, bool), OauthError> {
        let query = self.queries.recv_timeout(patience).map_err(|_| OauthError::Abandoned)?;
        // RFC 9207: a code from another issuer must not be shown to this one, nor its error believed.
        let is_promised =
            self.issuer.metadata.authorization_response_iss_parameter_supported == Some(true);
        match values(&query, "iss").as_slice() {
            [named] if *named == self.account.client.issuer => {}
            [] if !is_promised => {}
            _ => return Err(OauthError::OtherIssuer("the answer to the login")),
        }
        values(&query, "error").first().map_or(Ok(()), |code| Err(refused(code)))?;
        let [code] = &values(&query, "code")[..] else {
            return Err(OauthError::Unusable("answer holds no code"));
        };
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.callback.address),
            ("code_verifier", self.verifier.expose_secret()),
        ];
        let issued = self.issuer.token(&grant, &Scopes::new())?;
        self.account.logged_in(&issued, &self.scopes)?;
        Ok((issued.granted(&self.scopes), issued.refresh_token.is_some()))
    }
}

impl Paster {
    /// Takes a whole address, and says whether it is the answer to this login.
    pub fn paste(&self, address: &str) -> bool {
        Url::parse(address.trim())
            .is_ok_and(|address| self.take(address.query().unwrap_or_default()))
    }

    /// Any page can send a browser here, so a wrong `state` neither counts nor ends the wait.
    pub(crate) fn take(&self, query: &str) -> bool {
        let digest = |state: &String| Digest::of(state.as_bytes());
        matches!(values(query, "state").as_slice(), [state] if digest(state) == digest(&self.state))
            && self.queries.send(query.into()).is_ok()
    }
}

fn values(query: &str, name: &str) -> Vec<String> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    pairs.filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
}
