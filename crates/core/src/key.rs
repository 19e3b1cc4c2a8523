//! Ed25519 and ES256 keys.

use std::fmt;

// A checkpoint is signed in every commit, and ring takes several times as long over that.
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair as _, VerificationAlgorithm as _};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{self as alg, EcdsaKeyPair, KeyPair as _, UnparsedPublicKey};
use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, Serialize};

use crate::{Digest, Passkey};

/// A signature algorithm, by its JOSE name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algorithm {
    /// Ed25519, RFC 8032.
    Ed25519,
    /// ECDSA on P-256 with SHA-256, as `r` and `s` of 32 bytes each.
    #[serde(rename = "ES256")]
    Es256,
}

/// A key could not be made or used.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The system gave no random bytes.
    #[error("the system's random number generator failed")]
    Random,
    /// The bytes are not a private key of a known algorithm.
    #[error("not an Ed25519 or P-256 private key in PKCS#8")]
    Private,
    /// The members are not a public key of a known algorithm.
    #[error("not an Ed25519 or P-256 public key in JWK form")]
    Public,
    /// Whatever keeps the key refused, could not be reached, or signed with another.
    #[error("{0}")]
    Custodian(String),
}

/// Bytes from the system's secure generator.
pub fn random<const N: usize>() -> Result<[u8; N], KeyError> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| KeyError::Random)?;
    Ok(bytes)
}

/// A public key, written as a JWK. Holding one says nothing about whether it is trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Jwk", into = "Jwk")]
pub struct PublicKey {
    algorithm: Algorithm,
    bytes: Vec<u8>,
    passkey: Option<Box<Passkey>>,
}

impl PublicKey {
    /// A key from the 32 bytes of an Ed25519 one, or the 65 of an uncompressed P-256 point.
    pub fn new(algorithm: Algorithm, bytes: &[u8]) -> Result<Self, KeyError> {
        match (algorithm, bytes.len(), bytes.first()) {
            (Algorithm::Ed25519, 32, _) | (Algorithm::Es256, 65, Some(&UNCOMPRESSED)) => {
                Ok(Self { algorithm, bytes: bytes.into(), passkey: None })
            }
            _ => Err(KeyError::Public),
        }
    }

    /// The same key as a passkey, which signs only by WebAuthn assertions.
    pub fn as_passkey(&self, passkey: Passkey) -> Self {
        Self { passkey: Some(passkey.into()), ..self.clone() }
    }

    /// Where it works, if it is a passkey.
    pub fn passkey(&self) -> Option<&Passkey> {
        self.passkey.as_deref()
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// The raw Ed25519 key, or the uncompressed P-256 point.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The key's id: its RFC 7638 thumbprint. A passkey's also covers where it works.
    pub fn id(&self) -> Digest {
        // Every chain needs several, and a plain key's members are too few to need sorting.
        let canonical = match Jwk::from(self.clone()) {
            Jwk::Edwards { crv, x, passkey: None } => {
                format!(r#"{{"crv":"{crv}","kty":"OKP","x":"{x}"}}"#)
            }
            Jwk::Weierstrass { crv, x, y, passkey: None } => {
                format!(r#"{{"crv":"{crv}","kty":"EC","x":"{x}","y":"{y}"}}"#)
            }
            passkey => crate::canonical::to_string(&serde_json::json!(passkey)),
        };
        Digest::of(canonical.as_bytes())
    }

    /// Whether this key made the signature over exactly this message.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        self.passkey.is_none() && self.made(&alg::ECDSA_P256_SHA256_FIXED, message, signature)
    }

    /// An authenticator writes ECDSA in DER.
    pub(crate) fn verifies_assertion(&self, message: &[u8], signature: &[u8]) -> bool {
        self.made(&alg::ECDSA_P256_SHA256_ASN1, message, signature)
    }

    fn made(
        &self,
        ecdsa: &'static alg::EcdsaVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        // Each library is the quicker one for its curve.
        match self.algorithm {
            Algorithm::Ed25519 => ED25519.verify_sig(&self.bytes, message, signature).is_ok(),
            Algorithm::Es256 => {
                UnparsedPublicKey::new(ecdsa, &self.bytes).verify(message, signature).is_ok()
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, tag = "kty")]
enum Jwk {
    #[serde(rename = "OKP")]
    Edwards {
        crv: String,
        x: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        passkey: Option<Box<Passkey>>,
    },
    #[serde(rename = "EC")]
    Weierstrass {
        crv: String,
        x: String,
        y: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        passkey: Option<Box<Passkey>>,
    },
}

/// Starts an uncompressed point in SEC 1.
const UNCOMPRESSED: u8 = 4;

impl TryFrom<Jwk> for PublicKey {
    type Error = KeyError;

    fn try_from(jwk: Jwk) -> Result<Self, KeyError> {
        let field = |text: &str| {
            BASE64.decode(text).ok().filter(|bytes| bytes.len() == 32).ok_or(KeyError::Public)
        };
        match jwk {
            Jwk::Edwards { crv, x, passkey } if crv == "Ed25519" => {
                Ok(Self { algorithm: Algorithm::Ed25519, bytes: field(&x)?, passkey })
            }
            Jwk::Weierstrass { crv, x, y, passkey } if crv == "P-256" => Ok(Self {
                algorithm: Algorithm::Es256,
                bytes: [vec![UNCOMPRESSED], field(&x)?, field(&y)?].concat(),
                passkey,
            }),
            Jwk::Edwards { .. } | Jwk::Weierstrass { .. } => Err(KeyError::Public),
        }
    }
}

impl From<PublicKey> for Jwk {
    fn from(key: PublicKey) -> Self {
        let mut fields = key.bytes.rchunks(32).map(|field| BASE64.encode(field));
        let mut last = || fields.next().unwrap_or_default();
        match key.algorithm {
            Algorithm::Ed25519 => {
                Self::Edwards { crv: "Ed25519".into(), x: last(), passkey: key.passkey }
            }
            Algorithm::Es256 => Self::Weierstrass {
                crv: "P-256".into(),
                y: last(),
                x: last(),
                passkey: key.passkey,
            },
        }
    }
}

/// A private key. It cannot be printed, cloned or serialised.
pub struct SigningKey {
    pair: Pair,
    public: PublicKey,
}

enum Pair {
    Ed25519(Ed25519KeyPair),
    Es256(EcdsaKeyPair),
    Kept(Box<dyn Custodian>),
}

/// Something that signs with a key which it never gives out: a token, an agent or a service.
pub trait Custodian: Send + Sync {
    /// Signs exactly this message, in the form that [`Algorithm`] describes.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError>;
}

/// RFC 8410's version 1 framing of a seed. `ring` writes only version 2, which OpenSSL 3.0 cannot read.
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

impl SigningKey {
    /// The Ed25519 key with a seed of 32 bytes, which is short enough for a link.
    pub fn from_seed(seed: &[u8]) -> Result<Self, KeyError> {
        Self::from_pkcs8(SecretSlice::from([ED25519_PREFIX, seed].concat()).expose_secret())
    }

    /// A new key as an unencrypted PKCS#8 document, for the caller to store.
    pub fn generate_pkcs8(algorithm: Algorithm) -> Result<SecretSlice<u8>, KeyError> {
        let document = match algorithm {
            Algorithm::Ed25519 => [ED25519_PREFIX, &random::<32>()?].concat(),
            Algorithm::Es256 => EcdsaKeyPair::generate_pkcs8(
                &alg::ECDSA_P256_SHA256_FIXED_SIGNING,
                &SystemRandom::new(),
            )
            .map_err(|_| KeyError::Random)?
            .as_ref()
            .to_vec(),
        };
        Ok(document.into())
    }

    /// A new key that lives only in memory.
    pub fn generate(algorithm: Algorithm) -> Result<Self, KeyError> {
        Self::from_pkcs8(Self::generate_pkcs8(algorithm)?.expose_secret())
    }

    /// Reads an unencrypted PKCS#8 document of either algorithm.
    pub fn from_pkcs8(der: &[u8]) -> Result<Self, KeyError> {
        if let Ok(pair) = Ed25519KeyPair::from_pkcs8(der) {
            let bytes = pair.public_key().as_ref().to_vec();
            let public = PublicKey { algorithm: Algorithm::Ed25519, bytes, passkey: None };
            return Ok(Self { pair: Pair::Ed25519(pair), public });
        }
        let pair = EcdsaKeyPair::from_pkcs8(
            &alg::ECDSA_P256_SHA256_FIXED_SIGNING,
            der,
            &SystemRandom::new(),
        )
        .map_err(|_| KeyError::Private)?;
        let bytes = pair.public_key().as_ref().to_vec();
        Ok(Self {
            pair: Pair::Es256(pair),
            public: PublicKey { algorithm: Algorithm::Es256, bytes, passkey: None },
        })
    }

    /// A key that a custodian keeps. Each signature is checked against the public half.
    pub fn kept_by(custodian: impl Custodian + 'static, public: PublicKey) -> Self {
        Self { pair: Pair::Kept(Box::new(custodian)), public }
    }

    /// The public half.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// Whether this process holds the private half, so that no custodian can refuse to sign.
    pub fn is_in_memory(&self) -> bool {
        !matches!(self.pair, Pair::Kept(_))
    }

    /// Signs exactly this message. Keeping purposes apart is left to the caller; records go through
    /// [`Signed::new`](crate::Signed::new), which does.
    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        match &self.pair {
            Pair::Kept(custodian) => {
                let other =
                    || KeyError::Custodian("the signature is not by the expected key".into());
                Some(custodian.sign(message)?)
                    .filter(|bytes| self.public.verifies(message, bytes))
                    .ok_or_else(other)
            }
            Pair::Ed25519(pair) => {
                Ok(pair.try_sign(message).map_err(|_| KeyError::Private)?.as_ref().into())
            }
            Pair::Es256(pair) => {
                let signature = pair.sign(&SystemRandom::new(), message);
                Ok(signature.map_err(|_| KeyError::Random)?.as_ref().into())
            }
        }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.public.id().short())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_the_hash_of_the_canonical_jwk() {
        for algorithm in [Algorithm::Es256, Algorithm::Ed25519] {
            let key = SigningKey::generate(algorithm).unwrap().public().clone();
            assert_eq!(
                key.id(),
                Digest::of(crate::canonical::to_string(&serde_json::json!(key)).as_bytes())
            );
        }
    }
}
