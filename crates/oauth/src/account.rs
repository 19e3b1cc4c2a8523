//! One credential's tokens, which any number of processes share.

use std::time::{Duration, SystemTime};

use remit_core::{Digest, Grant, Name, OauthClient};
use secrecy::{ExposeSecret, SecretString};

use crate::issuer::{Issued, Issuer, REST};
use crate::vault::{Access, Lock, Refresh, Tokens};
use crate::{OauthError, Scopes, Vault};

/// A token is renewed this long before it expires, or halfway through a shorter life.
const MARGIN: Duration = Duration::from_secs(60);
/// Logins, and access tokens, that one account keeps: one for each set of scopes.
const KEPT: usize = 16;

/// Whose tokens an account holds.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    /// The tenant, unless it is the gate owner's own.
    pub tenant: Option<&'a Name>,
    /// The credential.
    pub credential: &'a Name,
    /// The person who signed the root receipt. One person's login never serves another's receipts.
    pub principal: &'a Name,
}

/// The tokens of one client, for one resource and one owner.
pub struct Account {
    pub(crate) vault: Vault,
    pub(crate) id: Digest,
    pub(crate) client: OauthClient,
    /// The client's secret, which is needed whenever the issuer is asked for something.
    pub client_secret: Option<SecretString>,
}

impl Vault {
    /// An account. If any of these details changes, it is another account with no tokens.
    pub fn account(&self, owner: Owner<'_>, client: &OauthClient) -> Account {
        let principal = (client.grant == Grant::AuthorizationCode).then_some(owner.principal);
        let [tenant, principal] =
            [owner.tenant, principal].map(|name| name.map_or("", Name::as_str));
        let fields = [
            tenant,
            owner.credential.as_str(),
            principal,
            &client.issuer,
            &client.client_id,
            &client.resource,
        ];
        Account {
            vault: self.clone(),
            id: Digest::labelled("remit/tokens/v1", &fields.map(str::as_bytes)),
            client: client.clone(),
            client_secret: None,
        }
    }
}

impl Account {
    /// An access token that was asked for with exactly these scopes. If the stored one is near its end,
    /// this waits for the issuer.
    pub fn token(&self, scopes: &Scopes) -> Result<SecretString, OauthError> {
        self.access(scopes).map(|access| access.token)
    }

    /// The scopes that the issuer gave that token.
    pub fn granted(&self, scopes: &Scopes) -> Result<Scopes, OauthError> {
        self.access(scopes).map(|access| access.granted)
    }

    fn access(&self, scopes: &Scopes) -> Result<Access, OauthError> {
        if let Some(access) = self.vault.read(self.id)?.until(scopes, |own| own.renew_at) {
            return Ok(access);
        }
        // An issuer that rotates refresh tokens takes a second use of one for theft, and ends the login.
        // So whoever waited here reads again, and usually finds the work done.
        let lock = self.vault.lock(self.id)?;
        let mut tokens = self.vault.read(self.id)?;
        if let Some(access) = tokens.until(scopes, |own| own.renew_at) {
            return Ok(access);
        }
        let rest = Duration::from_millis(
            tokens.rests_until.take().unwrap_or(0).saturating_sub(millis_from_now(Duration::ZERO)),
        );
        // One that is longer than any can be shows that the clock was set back.
        if !rest.is_zero() && rest <= REST {
            return tokens.until(scopes, |own| own.ends_at).ok_or(OauthError::Busy(rest));
        }
        let issued = match self.client.grant {
            Grant::ClientCredentials => self
                .issuer()
                .and_then(|issuer| issuer.token(&[("grant_type", "client_credentials")], scopes)),
            Grant::AuthorizationCode => self.refresh(&mut tokens, scopes, &lock),
        };
        match issued {
            Ok(issued) => {
                let access = tokens.keep(&issued, scopes);
                lock.write(&tokens).map(|()| access)
            }
            Err(
                error
                @ (OauthError::Busy(_) | OauthError::Unreachable(_) | OauthError::LoginNeeded),
            ) => {
                if let OauthError::Busy(wait) = error {
                    tokens.rests_until = Some(millis_from_now(wait));
                    lock.write(&tokens)?;
                }
                tokens.until(scopes, |own| own.ends_at).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Uses the narrowest login that covers some scopes, and drops any that the issuer has ended.
    fn refresh(
        &self,
        tokens: &mut Tokens,
        scopes: &Scopes,
        lock: &Lock<'_>,
    ) -> Result<Issued, OauthError> {
        loop {
            // Asking for no scope would get all of a login's.
            let covering = tokens.logins.iter_mut().enumerate().filter(|(_, login)| {
                login.scopes.is_superset(scopes) && login.scopes.is_empty() == scopes.is_empty()
            });
            let (position, login) = covering
                .min_by_key(|(_, login)| login.scopes.len())
                .ok_or(OauthError::LoginNeeded)?;
            let grant =
                [("grant_type", "refresh_token"), ("refresh_token", login.token.expose_secret())];
            // The person may have consented to less than was asked, and to name more is an error.
            let narrower = if login.scopes == *scopes { &Scopes::new() } else { scopes };
            match self.issuer()?.token(&grant, narrower) {
                Ok(issued) => {
                    issued.refresh_token.iter().for_each(|next| login.token = next.clone());
                    // An issuer may ignore the narrowing. A login for these scopes alone needs none.
                    if !issued.granted(scopes).is_disjoint(&(&login.scopes - scopes)) {
                        return lock.write(tokens).and(Err(OauthError::LoginNeeded));
                    }
                    return Ok(issued);
                }
                Err(OauthError::Refused(code))
                    if ["invalid_scope", "invalid_target"].contains(&code.as_str()) =>
                {
                    return Err(OauthError::LoginNeeded);
                }
                // The second is GitHub's word for the first.
                Err(OauthError::Refused(code))
                    if ["invalid_grant", "bad_refresh_token"].contains(&code.as_str()) =>
                {
                    tokens.logins.remove(position);
                    tokens.retire(|access| access.scopes == *scopes);
                    lock.write(tokens)?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Notes that the resource no longer takes an access token, so that nobody sends it again.
    pub fn retire(&self, token: &str) -> Result<(), OauthError> {
        let lock = self.vault.lock(self.id)?;
        let mut tokens = self.vault.read(self.id)?;
        match tokens.retire(|access| access.token.expose_secret() == token) {
            true => lock.write(&tokens),
            false => Ok(()),
        }
    }

    /// Every stored token, for the gate to watch for.
    pub fn secrets(&self) -> Result<Vec<SecretString>, OauthError> {
        let Tokens { logins, access, .. } = self.vault.read(self.id)?;
        let logins = logins.into_iter().map(|login| login.token);
        Ok(logins.chain(access.into_iter().map(|access| access.token)).collect())
    }

    /// Deletes the tokens, and asks the issuer to end them. Gives nothing if there were none, and
    /// otherwise how the asking went.
    pub fn forget(&self) -> Result<Option<Result<(), OauthError>>, OauthError> {
        let lock = self.vault.lock(self.id)?;
        let tokens = self.vault.read(self.id);
        Ok(lock.remove()?.then(|| {
            let (Tokens { logins, access, .. }, issuer) = (tokens?, self.issuer()?);
            // Many issuers cannot end an access token, which then lasts until it expires.
            access.iter().for_each(|access| drop(issuer.revoke(&access.token)));
            logins.iter().map(|login| issuer.revoke(&login.token)).fold(Ok(()), Result::and)
        }))
    }

    pub(crate) fn issuer(&self) -> Result<Issuer<'_>, OauthError> {
        Issuer::discover(&self.client, self.client_secret.as_ref())
    }

    /// Stores a login in place of those that it covers, which may have been to another user's account.
    pub(crate) fn logged_in(&self, issued: &Issued, scopes: &Scopes) -> Result<(), OauthError> {
        let lock = self.vault.lock(self.id)?;
        let mut tokens = self.vault.read(self.id)?;
        tokens.logins.retain(|login| !login.scopes.is_subset(scopes));
        tokens.access.retain(|access| !access.scopes.is_subset(scopes));
        if let Some(token) = issued.refresh_token.clone() {
            tokens.logins.insert(0, Refresh { token, scopes: scopes.clone() });
            tokens.logins.truncate(KEPT);
        }
        tokens.keep(issued, scopes);
        lock.write(&tokens)
    }
}

impl Tokens {
    /// The token for some scopes, if one of its times is still ahead.
    fn until(&self, scopes: &Scopes, time: fn(&Access) -> u64) -> Option<Access> {
        let now = millis_from_now(Duration::ZERO);
        self.access.iter().find(|access| access.scopes == *scopes && now < time(access)).cloned()
    }

    /// The token stays, so that it is still watched for.
    fn retire(&mut self, is_it: impl Fn(&Access) -> bool) -> bool {
        let access = self.access.iter_mut().find(|access| is_it(access));
        access.map(|access| (access.renew_at, access.ends_at) = (0, 0)).is_some()
    }

    fn keep(&mut self, issued: &Issued, scopes: &Scopes) -> Access {
        // With no stated life, it lasts until the resource refuses it.
        let life = issued.lifetime().unwrap_or(Duration::MAX);
        let access = Access {
            token: issued.access_token.clone(),
            scopes: scopes.clone(),
            granted: issued.granted(scopes),
            renew_at: millis_from_now(life - MARGIN.min(life / 2)),
            ends_at: millis_from_now(life),
        };
        self.access.retain(|access| access.scopes != *scopes);
        self.access.insert(0, access.clone());
        self.access.truncate(KEPT);
        access
    }
}

fn millis_from_now(span: Duration) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_add(span).as_millis().try_into().unwrap_or(u64::MAX)
}
