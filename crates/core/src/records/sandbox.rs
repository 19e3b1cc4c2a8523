//! What a confined process may touch, and what the gate saw of one.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::rules::canonical_host;
use crate::{Digest, Gap, KernelScope, RuleError, limits, path};

/// The files and hosts of `remit run`. A path stands for all that is below it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sandbox {
    /// What it may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    /// What it may read and change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<String>,
    /// What it may read and execute.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exec: Vec<String>,
    /// What it may not change, although that is within `write`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_only: Vec<String>,
    /// The SHA-256 that some programs must have.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, Digest>,
    /// What it may connect to, through the gate's proxy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connect: Vec<Endpoint>,
}

impl Sandbox {
    /// All that it may read.
    pub fn readable(&self) -> impl Iterator<Item = &String> {
        self.read.iter().chain(&self.write).chain(&self.exec)
    }

    pub(crate) fn validate(&self) -> Result<(), RuleError> {
        let mut paths = self.readable().chain(&self.read_only).chain(self.pins.keys());
        if self.readable().count() + self.read_only.len() + self.pins.len() + self.connect.len()
            > limits::RULES
        {
            return Err(RuleError::TooMany);
        }
        let is_odd = |text: &&String| {
            !text.starts_with('/') || text.contains('\0') || path::normalise(text) != text.as_str()
        };
        paths.find(is_odd).map_or(Ok(()), |odd| Err(RuleError::Folder(odd.clone())))
    }

    /// The first thing that this allows and another does not, in words.
    pub(crate) fn beyond(&self, other: &Self) -> Option<String> {
        let outside = |verb: &str, own: &[String], theirs: Vec<&String>| {
            let odd =
                own.iter().find(|own| !theirs.iter().any(|folder| path::is_within(own, folder)))?;
            Some(format!("{verb} {}", crate::text::quoted(odd)))
        };
        let unlisted =
            self.connect.iter().find(|own| !other.connect.iter().any(|theirs| theirs.covers(own)));
        outside("reads", &self.read, other.readable().collect())
            .or_else(|| outside("writes", &self.write, other.write.iter().collect()))
            .or_else(|| outside("executes", &self.exec, other.exec.iter().collect()))
            .or_else(|| unlisted.map(|endpoint| format!("connects to {endpoint}")))
    }
}

/// A host and a port. In a sandbox, `*.` before the host stands for its subdomains.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    /// In lower case and ASCII, with an IPv6 address in brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its address, if the host is one.
    pub fn address(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    /// Whether it names this machine.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    /// Whether listing this allows another.
    pub fn covers(&self, other: &Self) -> bool {
        let is_below =
            self.host.strip_prefix('*').is_some_and(|suffix| other.host.ends_with(suffix));
        self.port == other.port && (self.host == other.host || is_below)
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .ok_or("it has no port")?;
        let port = Some(port).filter(|port| port.bytes().all(|byte| byte.is_ascii_digit()));
        let port = port
            .and_then(|port| port.parse().ok())
            .filter(|port| *port > 0)
            .ok_or("its port is not a number from 1 to 65535")?;
        let (star, name) = host.strip_prefix("*.").map_or(("", host), |name| ("*.", name));
        let is_plain = |host: &String| {
            host.starts_with('[')
                || host.split('.').all(|label| {
                    !label.is_empty()
                        && label
                            .bytes()
                            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                })
        };
        let name = canonical_host(name)
            .filter(is_plain)
            .ok_or("its host is neither a name nor an IP address")?;
        Ok(Self { host: format!("{star}{name}"), port })
    }
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    /// A record has one spelling for each.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        Some(text.parse::<Self>()?)
            .filter(|endpoint| endpoint.to_string() == text)
            .ok_or("a host must be in its canonical form")
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.to_string()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// What `remit run` saw for itself. A call that has this fact is decided by the sandbox, and not by
/// the rules, and no caller can supply it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Confined {
    /// A process is ready to start, with these protections in place.
    Launch(Box<Protections>),
    /// It asked the proxy for a connection.
    Connection {
        /// To where.
        to: Endpoint,
        /// What that resolved to. A host that is not listed is never looked up.
        addresses: Vec<IpAddr>,
        /// Whether this installation's console is served there, which no sandbox may reach.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        console: bool,
    },
}

/// What was really applied to a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Protections {
    /// The version of Landlock's interface that is enforced.
    pub landlock: u32,
    /// The namespaces that are its own.
    pub namespaces: Vec<String>,
    /// Whether its system calls are filtered.
    pub seccomp: bool,
    /// The real paths that it can reach besides the base, each with some of `r`, `w` and `x`.
    pub paths: BTreeMap<String, String>,
    /// The real paths that are hidden within those.
    pub masked: Vec<String>,
    /// The hashes of the pinned programs, as they were found.
    pub pins: BTreeMap<String, Digest>,
    /// What the receipt asks for and the kernel does not enforce.
    pub gaps: Vec<Gap>,
    /// What the eBPF LSM holds it to, if that is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lsm: Option<KernelScope>,
}
