//! Tokens at rest: a file for each account, sealed so that it opens only as that account's.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use remit_core::json::{self, Bounds};
use remit_core::{Digest, Kind, decode, encode};
use remit_files::{create_private, create_private_folder, replace_private, sync_folder};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use crate::{OauthError, Scopes, random};

/// The vault's folder within an installation's.
pub const FOLDER: &str = "tokens";
/// Longer than another process can take to ask an issuer.
const LOCK_PATIENCE: Duration = Duration::from_secs(90);

/// Where an installation keeps its tokens. Nothing is made until the first is stored.
#[derive(Clone, Debug)]
pub struct Vault {
    folder: PathBuf,
    key: PathBuf,
}

/// The file.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sealed {
    nonce: String,
    sealed: String,
}

impl Kind for Sealed {
    const KIND: &'static str = "tokens";
}

/// What is sealed in it.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Tokens {
    pub(crate) logins: Vec<Refresh>,
    pub(crate) access: Vec<Access>,
    /// The Unix time, in milliseconds, before which a busy issuer is not asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rests_until: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Refresh {
    #[serde(serialize_with = "exposed")]
    pub(crate) token: SecretString,
    /// The scopes that were asked for.
    pub(crate) scopes: Scopes,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Access {
    #[serde(serialize_with = "exposed")]
    pub(crate) token: SecretString,
    /// The scopes that were asked for.
    pub(crate) scopes: Scopes,
    /// The scopes that the issuer says it has.
    pub(crate) granted: Scopes,
    /// The Unix time, in milliseconds, from which the issuer is asked for another.
    pub(crate) renew_at: u64,
    /// The time from which it is not used, even if there is no other.
    pub(crate) ends_at: u64,
}

fn exposed<S: Serializer>(secret: &SecretString, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(secret.expose_secret())
}

/// The right to change one account's file, which one process has at a time.
pub(crate) struct Lock<'a> {
    vault: &'a Vault,
    account: Digest,
    key: LessSafeKey,
    _held: File,
}

impl Vault {
    /// The vault in an installation's folder.
    pub fn new(home: &Path) -> Self {
        Self { folder: home.join(FOLDER), key: home.join("keys/tokens.key") }
    }

    /// The file of the key that seals the tokens, if one has been made. It is not encrypted.
    pub fn key_file(&self) -> Option<&Path> {
        Some(self.key.as_path()).filter(|key| key.exists())
    }

    fn file(&self, account: Digest) -> PathBuf {
        self.folder.join(account.hex()).with_extension("json")
    }

    /// A file is replaced whole, so reading needs no lock.
    pub(crate) fn read(&self, account: Digest) -> Result<Tokens, OauthError> {
        let path = self.file(account);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Tokens::default()),
            text => text.map_err(at(&path))?,
        };
        let file: Sealed =
            decode(json::parse(&text, Bounds::MESSAGE).map_err(at(&path))?).map_err(at(&path))?;
        let key = self.key()?;
        let open = || {
            let nonce = Nonce::try_assume_unique_for_key(&BASE64.decode(file.nonce).ok()?).ok()?;
            let mut bytes = Zeroizing::new(BASE64.decode(file.sealed).ok()?);
            serde_json::from_slice(key.open_in_place(nonce, Aad::from(account.0), &mut bytes).ok()?)
                .ok()
        };
        open().ok_or_else(|| at(&path)("it is damaged, or was sealed for another account; `remit login SERVER --forget` removes it"))
    }

    /// Waits for any other process that is changing an account. All that could keep a new token from
    /// being stored is tried here, before an issuer is asked to end the old one.
    pub(crate) fn lock(&self, account: Digest) -> Result<Lock<'_>, OauthError> {
        create_private_folder(&self.folder).map_err(at(&self.folder))?;
        let path = self.file(account).with_extension("lock");
        let file =
            File::options().append(true).create(true).mode(0o600).open(&path).map_err(at(&path))?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                locked => break locked.map_err(at(&path))?,
            }
        }
        if !self.key.exists() {
            // Of two processes that make it at once, the second keeps the first one's.
            match create_private(&self.key, &*Zeroizing::new(random::<32>()?)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.map_err(at(&self.key))?,
            }
        }
        Ok(Lock { vault: self, account, key: self.key()?, _held: file })
    }

    fn key(&self) -> Result<LessSafeKey, OauthError> {
        let path = &self.key;
        if fs::metadata(path).map_err(at(path))?.permissions().mode() & 0o077 != 0 {
            return Err(at(path)(
                "other users have access to it; if you trust them, `chmod 600` it",
            ));
        }
        let bytes = Zeroizing::new(fs::read(path).map_err(at(path))?);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &bytes);
        key.map(LessSafeKey::new).map_err(|_| at(path)("it is not a key of 32 bytes"))
    }
}

impl Lock<'_> {
    pub(crate) fn write(&self, tokens: &Tokens) -> Result<(), OauthError> {
        let (path, nonce) = (self.vault.file(self.account), random()?);
        let mut bytes = Zeroizing::new(serde_json::to_vec(tokens).map_err(at(&path))?);
        self.key
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(self.account.0),
                &mut *bytes,
            )
            .map_err(|_| at(&path)("it could not be sealed"))?;
        let file = encode(&Sealed { nonce: BASE64.encode(nonce), sealed: BASE64.encode(&*bytes) });
        replace_private(&path, format!("{file}\n").as_bytes()).map_err(at(&path))
    }

    /// Says whether there was anything to remove.
    pub(crate) fn remove(&self) -> Result<bool, OauthError> {
        let path = self.vault.file(self.account);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed
                .and_then(|()| sync_folder(&self.vault.folder))
                .map(|()| true)
                .map_err(at(&path)),
        }
    }
}

fn at<E: ToString>(path: &Path) -> impl Fn(E) -> OauthError {
    move |error| OauthError::Vault(path.into(), error.to_string())
}
