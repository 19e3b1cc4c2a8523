//! The issuers' keys, kept for a while, and fetched again at a rate that no caller can raise.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use remit_core::Issuer;

use crate::discovery::{self, Unfetched};
use crate::jwk::Key;

/// How long keys are believed, and so how long one outlasts its withdrawal.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// The least pause after a fetch. Tokens that no key fits cause no more requests than this allows.
const PAUSE: Duration = Duration::from_secs(5);

/// An issuer, and the configured address of its keys.
type Place = (String, Option<String>);

/// Only a policy adds to it.
#[derive(Default)]
pub(crate) struct Keyring(Mutex<HashMap<Place, Arc<Source>>>);

#[derive(Default)]
struct Source {
    /// Apart from the fetch's lock, so that good tokens never wait for the issuer.
    known: Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// When the next may begin, and how the last went.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Result<(), String>)>>,
}

impl Keyring {
    /// Whether one of an issuer's keys fits. If none does, it may have a new one.
    pub(crate) async fn any(
        &self,
        issuer: &Issuer,
        fits: impl Fn(&Key) -> bool,
    ) -> Result<bool, String> {
        let name = (issuer.issuer.clone(), issuer.jwks_uri.clone());
        let source = Arc::clone(lock(&self.0).entry(name).or_default());
        if source.fresh().iter().any(&fits) {
            return Ok(true);
        }
        // As a task, so that a caller who hangs up cannot abort the fetch that others wait for.
        let fetching = tokio::spawn(Arc::clone(&source).refresh(issuer.clone()));
        fetching.await.map_err(|error| error.to_string())??;
        Ok(source.fresh().iter().any(&fits))
    }
}

impl Source {
    fn fresh(&self) -> Arc<[Key]> {
        let known = lock(&self.known).clone();
        known.filter(|(since, _)| since.elapsed() < FRESH).map(|(_, keys)| keys).unwrap_or_default()
    }

    async fn refresh(self: Arc<Self>, issuer: Issuer) -> Result<(), String> {
        let mut last = self.last_fetch.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(next, _)| Instant::now() < *next) {
            return outcome.clone();
        }
        let fetched = discovery::keys(&issuer).await;
        let (outcome, wait) = match fetched {
            Ok(keys) => {
                *lock(&self.known) = Some((Instant::now(), keys.into()));
                (Ok(()), None)
            }
            Err(Unfetched { problem, wait }) => (Err(problem), wait),
        };
        *last =
            Some((Instant::now() + wait.unwrap_or_default().clamp(PAUSE, FRESH), outcome.clone()));
        outcome
    }
}

/// No lock here guards an invariant that a panic could leave half kept.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
