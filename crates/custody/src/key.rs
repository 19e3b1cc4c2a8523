//! Opening a key, whoever keeps it.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use remit_core::json::{self, Bounds};
use remit_core::{
    Algorithm, Custodian, Digest, KeyError, Kind, PublicKey, SigningKey, decode, encode, random,
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::error::refusal;
use crate::keyfile::{KeyFile, read_private};
use crate::reference::Place;
use crate::{Condition, Copying, CustodyError, Guard, Reference, pkcs11, transit};

/// A private key that has not been opened.
#[derive(Clone, Debug)]
pub struct Key {
    reference: Reference,
    pinned: Option<PublicKey>,
}

/// What a person gives to open a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    /// A key file's passphrase.
    Passphrase,
    /// A token's PIN. Tokens lock after a few wrong ones, so nothing else may be tried as one.
    Pin,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    reference: Reference,
}

impl Kind for Stored {
    const KIND: &'static str = "key-reference";
}

impl From<Reference> for Key {
    fn from(reference: Reference) -> Self {
        Self { reference, pinned: None }
    }
}

impl Key {
    /// Makes a new key in a new file that only its owner can read.
    pub fn create(
        path: &Path,
        algorithm: Algorithm,
        passphrase: Option<&SecretString>,
    ) -> Result<SigningKey, CustodyError> {
        Ok(KeyFile::create(path, algorithm, passphrase)?)
    }

    /// Reads the reference to a key. It can name a library to load, so it is guarded as a key file is.
    pub fn read(path: &Path, pinned: &PublicKey) -> Result<Self, CustodyError> {
        let wrong = |problem| CustodyError::Stored(path.into(), problem);
        let text = read_private(path)?;
        let value = json::parse(text.expose_secret().as_bytes(), Bounds::MESSAGE)
            .map_err(|error| wrong(error.to_string()))?;
        let Stored { reference } = decode(value).map_err(|error| wrong(error.to_string()))?;
        Ok(Self::from(reference).pinned_to(pinned))
    }

    /// The text that [`Self::read`] reads.
    pub fn stored(&self) -> String {
        format!("{:#}\n", encode(&Stored { reference: self.reference.clone() }))
    }

    /// The same key, which fails to open if its public half is not this one.
    pub fn pinned_to(self, public: &PublicKey) -> Self {
        Self { pinned: Some(public.clone()), ..self }
    }

    /// Where it is.
    pub fn reference(&self) -> &Reference {
        &self.reference
    }

    /// What [`Self::unlock`] must be given.
    pub fn needs(&self) -> Result<Option<Secret>, CustodyError> {
        Ok(match &self.reference.0 {
            Place::File(path) => KeyFile::read(path)?.is_encrypted().then_some(Secret::Passphrase),
            Place::Token(uri) => pkcs11::wants_pin(uri)?.then_some(Secret::Pin),
            Place::Agent(_) | Place::Transit(_) => None,
        })
    }

    /// Opens the key. Only a signature shows that a custodian will sign; see [`prove`].
    pub fn unlock(&self, secret: Option<&SecretString>) -> Result<SigningKey, CustodyError> {
        let key = match &self.reference.0 {
            Place::File(path) => match KeyFile::read(path)? {
                file if secret.is_none() && file.is_encrypted() => {
                    return Err(CustodyError::Locked(Secret::Passphrase));
                }
                file => file.unlock(secret)?,
            },
            Place::Token(uri) if pkcs11::wants_pin(uri)? && secret.is_none() => {
                return Err(CustodyError::Locked(Secret::Pin));
            }
            Place::Token(uri) => pkcs11::open(uri, secret)?,
            Place::Agent(identity) => identity.open()?,
            Place::Transit(address) => transit::open(address, self.pinned.as_ref())?,
        };
        self.expect(key.public()).map(|()| key)
    }

    /// A key for a process that runs unattended. The custodian is first contacted for a signature, and
    /// again after one fails, so reading needs no custodian and an outage needs no restart.
    pub fn on_demand(self, public: PublicKey) -> SigningKey {
        let key = self.pinned_to(&public);
        SigningKey::kept_by(OnDemand { key, opened: Mutex::default() }, public)
    }

    /// Tries the custodian as far as it goes without a prompt, a PIN pad or a touch.
    pub fn examine(&self) -> Result<Condition, CustodyError> {
        match &self.reference.0 {
            Place::File(_) if self.needs()?.is_some() => Ok(Guard::Passphrase.into()),
            Place::File(_) => self.unlock(None).map(|_| Guard::Nothing.into()),
            Place::Agent(_) => self
                .unlock(None)
                .map(|_| Condition { copying: Some(Copying::Loaded), ..Guard::Socket.into() }),
            Place::Token(uri) => {
                let (condition, found) = pkcs11::examine(uri)?;
                found.iter().try_for_each(|key| self.expect(key)).map(|()| condition)
            }
            Place::Transit(address) => transit::examine(address, self.pinned.as_ref()),
        }
    }

    fn expect(&self, found: &PublicKey) -> Result<(), CustodyError> {
        match &self.pinned {
            Some(pinned) if pinned != found => {
                Err(CustodyError::OtherKey { pinned: pinned.id(), found: found.id() })
            }
            _ => Ok(()),
        }
    }
}

/// Shows that a custodian signs, with a message that is no record, note or proof.
pub fn prove(key: &SigningKey) -> Result<(), KeyError> {
    if key.is_in_memory() { Ok(()) } else { key.sign(&probe()?).map(drop) }
}

pub(crate) fn probe() -> Result<Vec<u8>, KeyError> {
    Ok(format!("remit key check {}", Digest(random()?)).into_bytes())
}

struct OnDemand {
    key: Key,
    opened: Mutex<Option<SigningKey>>,
}

impl Custodian for OnDemand {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let key = opened.take().map_or_else(|| self.key.unlock(None), Ok).map_err(refusal)?;
        let signature = key.sign(message)?;
        *opened = Some(key);
        Ok(signature)
    }
}
