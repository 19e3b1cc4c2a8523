//! One installation's folder: its keys, its pinned trust and its store.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use remit_core::json::{self, Bounds};
use remit_core::{
    Algorithm, Digest, LogIdentity, Member, Name, Policy, PublicKey, Role, Signed, SigningKey,
    Trust, decode, encode,
};
use remit_custody::{CustodyError, Key, prove};
use remit_files::{create_private, create_private_folder, sync_folder};
use remit_store::{Database, Location, Store};
use remit_tlog::Stream;
use secrecy::SecretString;

use crate::batch::Shared;
use crate::kept::{self, Kept};
use crate::keyring::{Keyring, LOG, OWNER};
use crate::ledger::Ledger;
use crate::location::{STORE, Separated, URLS, Urls};
use crate::{FirstKey, Gate, GateError, Identity, now, read_file};

const KEYS: &str = "keys";
const TRUST: &str = "trust.json";

/// The agent that each tenant starts with, which holds every receipt that names no other.
pub const DEFAULT_AGENT: &str = "agent";

/// The folder of an installation that has been set up.
#[derive(Clone, Debug)]
pub struct Home {
    pub(crate) folder: PathBuf,
    pub(crate) trust: Trust,
    pub(crate) location: Location,
    /// The tenant whose own log this is, and the installation with the main one.
    pub(crate) separate: Option<(Name, Box<Home>)>,
}

/// An installation could not be set up or opened.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    /// There is none.
    #[error("remit is not set up in {}; run `remit init`, or set REMIT_HOME", .0.display())]
    Missing(PathBuf),
    /// There is one already, or part of one.
    #[error("remit is already set up in {}, and its keys are never overwritten; set REMIT_HOME to start another", .0.display())]
    Exists(PathBuf),
    /// A file cannot be read or written.
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// The policy has nobody of that name.
    #[error(
        "nobody called \"{0}\" is enrolled; `remit policy` lists the members, and `remit enrol` adds one"
    )]
    NoMember(Name),
    /// A key is not the one that was pinned.
    #[error("{} is not the key that {TRUST} or the policy names", .0.display())]
    OtherKey(PathBuf),
    /// A key has neither a file nor a reference here.
    #[error(
        "key {} is not on this machine; sign where it is kept, or say where it is with `remit key link`", .0.short()
    )]
    Elsewhere(Digest),
    /// Signed notes name no other algorithm that every witness and auditor reads.
    #[error("the log's key must be Ed25519, since its checkpoints are signed notes")]
    LogAlgorithm,
    /// Whatever runs a gate could sign policies.
    #[error("the owner's key and the log's must differ, since the log's signs unattended")]
    SameKey,
    /// A store holds entries that would be lost.
    #[error(
        "{0} already holds a log, and none is ever overwritten; use an empty database, or another schema with ?schema=NAME"
    )]
    Occupied(String),
    /// A file is in the way of a copy of the log.
    #[error("{} is there already, and is never overwritten; move it away first", .0.display())]
    Taken(PathBuf),
    /// A store is empty, or another key or origin signed it.
    #[error("{0} does not hold this installation's log")]
    OtherLog(String),
    /// A store holds an earlier state of the log, or another branch.
    #[error(
        "{0} lacks entries that the present store holds, so it could revive approvals and receipts"
    )]
    Behind(String),
    /// Entries cannot pass from one log to another.
    #[error(
        "the tenant \"{0}\" has its log already; only a new tenant can be given one of its own"
    )]
    TenantExists(Name),
    /// This folder does not say where a tenant's own log is.
    #[error(
        "the tenant \"{0}\" has a log of its own; copy {URLS} from the node on which that was made"
    )]
    Separated(Name),
    /// A key cannot be used.
    #[error(transparent)]
    Key(#[from] CustodyError),
    /// The store cannot be used.
    #[error(transparent)]
    Gate(#[from] GateError),
}

impl Home {
    /// The folder that a setting such as `REMIT_HOME` names, or else the platform's.
    pub fn locate(named: Option<&Path>) -> io::Result<PathBuf> {
        let folder = match named.filter(|named| !named.as_os_str().is_empty()) {
            // An MCP client's configuration goes through no shell that would expand this.
            Some(named) if let Ok(rest) = named.strip_prefix("~") => {
                std::env::home_dir().map(|home| home.join(rest))
            }
            Some(named) => Some(named.into()),
            None => dirs::data_dir().map(|data| data.join("remit")),
        };
        let lost = || io::Error::other("there is no home folder; set REMIT_HOME to a whole path");
        std::path::absolute(folder.ok_or_else(lost)?)
    }

    /// Fails if [`Self::create`] would overwrite anything, so that nobody is first asked for a passphrase.
    pub fn check_vacant(folder: &Path) -> Result<(), HomeError> {
        let taken = [KEYS, STORE, URLS, TRUST]
            .iter()
            .any(|name| folder.join(name).symlink_metadata().is_ok());
        if taken { Err(HomeError::Exists(folder.into())) } else { Ok(()) }
    }

    /// Makes the owner's, the log's and an agent's keys, and a log that holds the first policy.
    pub fn create(
        folder: &Path,
        owner: Name,
        algorithm: Algorithm,
        passphrase: Option<&SecretString>,
    ) -> Result<Self, HomeError> {
        let log_key = FirstKey::New(Algorithm::Ed25519, None);
        Self::create_with(folder, owner, FirstKey::New(algorithm, passphrase), log_key, None)
    }

    /// The same, where a custodian may keep the owner's key or the log's, and a database the log.
    pub fn create_with(
        folder: &Path,
        owner: Name,
        owner_key: FirstKey<'_>,
        log_key: FirstKey<'_>,
        database: Option<&Database>,
    ) -> Result<Self, HomeError> {
        Self::check_vacant(folder)?;
        let io = |error| HomeError::File(folder.into(), error);
        create_private_folder(folder).map_err(io)?;
        // Everything is made aside, so that a failure leaves nothing to block the next attempt.
        let staging = tempfile::tempdir_in(folder).map_err(io)?;
        let staged = |name: &str| staging.path().join(name);
        create_private_folder(&staged(KEYS)).map_err(io)?;
        let keys = Keyring(staged(KEYS));
        let (owner_key, log_key) = (keys.start(OWNER, owner_key)?, keys.start(LOG, log_key)?);
        if log_key.public().algorithm() != Algorithm::Ed25519 {
            return Err(HomeError::LogAlgorithm);
        }
        if log_key.public() == owner_key.public() {
            return Err(HomeError::SameKey);
        }
        let agent_key = keys.make(Algorithm::Ed25519, None)?;

        let origin = log_key.public().id().to_string().replace("sha256:", "remit/");
        let log = LogIdentity {
            origin: origin.chars().take(38).collect(),
            public_key: log_key.public().clone(),
        };
        let trust =
            Trust { owner: owner_key.public().clone(), log, transparency: Default::default() };
        let policy = Signed::new(first_policy(&trust, None, owner, agent_key), &owner_key)
            .map_err(CustodyError::from)?;
        let location = database.cloned().map_or(Location::File(staged(STORE)), Location::Postgres);
        Self::make_store(&location)?;
        database.map(|database| Urls::set(staging.path(), None, database)).transpose()?;
        let store = Store::open(&location).map_err(GateError::from)?;
        Shared::new(Ledger::new(store, trust.clone(), log_key, None)).write(move |ledger| {
            ledger.trust.admit_policy(policy.clone(), None)?;
            ledger.append(Stream::Policy, ledger.now(), policy.spell())
        })?;
        // Closing the store folds its journal in. If that failed, moving it would lose the policy.
        if staged(&format!("{STORE}-wal")).exists() {
            return Err(io(io::ErrorKind::StorageFull.into()));
        }
        create_private(&staged(TRUST), format!("{:#}\n", encode(&trust)).as_bytes()).map_err(io)?;

        // Of two attempts at once, the second fails to move its keys onto the first one's.
        for name in [KEYS, database.map_or(STORE, |_| URLS), TRUST] {
            fs::rename(staged(name), folder.join(name)).map_err(io)?;
        }
        for synced in [&folder.join(KEYS), folder] {
            sync_folder(synced).map_err(io)?;
        }
        Self::open(folder)
    }

    /// Opens an installation by reading the keys that it pins.
    pub fn open(folder: &Path) -> Result<Self, HomeError> {
        if matches!(folder.join(TRUST).try_exists(), Ok(false))
            && Self::check_vacant(folder).is_ok()
        {
            return Err(HomeError::Missing(folder.into()));
        }
        let (trust, location) = (Self::read_trust(&folder.join(TRUST))?, Urls::main(folder)?);
        Ok(Self { folder: folder.into(), trust, location, separate: None })
    }

    /// Reads a trust file, this installation's or another's.
    pub fn read_trust(path: &Path) -> Result<Trust, HomeError> {
        let read = || {
            let value = json::parse(&read_file(path)?, Bounds::MESSAGE).map_err(not_trust)?;
            let trust: Trust = decode(value).map_err(not_trust)?;
            trust.transparency.check().map_err(not_trust).map(|()| trust)
        };
        read().map_err(|error| HomeError::File(path.into(), error))
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether a path is one of the installation's own files, which nothing else may overwrite.
    pub fn owns(&self, path: &Path) -> bool {
        let (Ok(path), Ok(folder)) = (path.canonicalize(), self.folder.canonicalize()) else {
            return false;
        };
        let first = path.strip_prefix(folder).ok().and_then(|rest| rest.iter().next()?.to_str());
        first.is_some_and(|name| {
            [KEYS, TRUST, URLS, remit_oauth::FOLDER].contains(&name)
                || [STORE, kept::POINTER, kept::LOST].iter().any(|own| name.starts_with(own))
        })
    }

    /// The keys that an auditor pins.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// The owner's, the log's or a member's key, as its file here holds or refers to it.
    pub fn key_file(&self, key: &PublicKey) -> Result<Key, HomeError> {
        self.keys().find(&self.name_of(key), key)
    }

    /// The file in this folder that holds a key's private half, if there is one.
    pub fn private_file(&self, key: &PublicKey) -> Option<PathBuf> {
        Some(self.keys().file(&self.name_of(key))).filter(|file| file.exists())
    }

    /// Records who keeps a key. Its file, if it has one here, stays and is no longer used.
    pub fn link_key(&self, public: &PublicKey, key: &Key) -> Result<(), HomeError> {
        self.keys().link(&self.name_of(public), key)
    }

    /// Makes a key for a member. It means nothing until a policy names it.
    pub fn new_key(
        &self,
        algorithm: Algorithm,
        passphrase: Option<&SecretString>,
    ) -> Result<PublicKey, HomeError> {
        self.keys().make(algorithm, passphrase)
    }

    /// Deletes a member's key that no policy came to name, or that was rotated out. Of a key that
    /// is kept elsewhere, only the reference goes.
    pub fn discard_key(&self, key: &PublicKey) -> Result<(), HomeError> {
        self.keys().discard(&key.id().short())
    }

    /// A tenant's first policy, unsigned: the owner as a principal, and the default agent with a new key.
    /// It starts with the owner's witnesses and timestamp authority.
    pub fn first_policy(&self, tenant: Name) -> Result<Policy, HomeError> {
        let (home, gate) = (self.of(Some(&tenant))?, self.gate(None)?);
        if home.separate.is_none() && gate.memo::<Separated>(Separated::id(&tenant))?.is_some() {
            return Err(HomeError::Separated(tenant));
        }
        let own = gate.policy()?;
        let owner =
            own.member(&self.trust.owner).ok_or(HomeError::OtherKey(self.keys().file(OWNER)))?;
        let agent = self.new_key(Algorithm::Ed25519, None)?;
        let first = first_policy(&home.trust, Some(tenant), owner.name.clone(), agent);
        Ok(Policy { transparency: own.transparency.clone(), ..first })
    }

    /// The identity of an enrolled agent whose key is here.
    pub fn identity(&self, gate: &Gate, agent: &Name) -> Result<Identity, HomeError> {
        Ok(Identity::holding(&self.agent_key(gate, agent)?))
    }

    /// The key of an enrolled agent. If a custodian keeps it, that has just signed with it.
    pub fn agent_key(&self, gate: &Gate, agent: &Name) -> Result<SigningKey, HomeError> {
        let policy = gate.policy()?;
        let member = policy
            .named(agent)
            .filter(|member| member.role == Role::Agent)
            .ok_or(HomeError::NoMember(agent.clone()))?;
        let key = self.unattended(&member.public_key)?;
        prove(&key).map_err(CustodyError::from)?;
        Ok(key)
    }

    /// A gate within a tenant or the owner's own, on the store that holds its log.
    pub fn gate(&self, tenant: Option<Name>) -> Result<Gate, HomeError> {
        let log_key = self.unattended(&self.trust.log.public_key)?;
        if *log_key.public() != self.trust.log.public_key {
            return Err(HomeError::OtherKey(self.keys().file(LOG)));
        }
        let home = self.of(tenant.as_ref())?;
        let store = Store::open(&home.location).map_err(GateError::from)?;
        let mut ledger = Ledger::new(store, home.trust.clone(), log_key, tenant.clone());
        ledger.kept = Kept::of(&home)?;
        Ok(Gate {
            shared: Shared::new(ledger),
            has_own_log: tenant.is_none() || home.separate.is_some(),
            tenant,
            keeper: crate::secrets::Keeper::new(&self.folder),
        })
    }

    fn unattended(&self, public: &PublicKey) -> Result<SigningKey, HomeError> {
        let key = self.key_file(public)?;
        match key.reference().path() {
            Some(_) => Ok(key.unlock(None)?),
            None => Ok(key.on_demand(public.clone())),
        }
    }

    fn keys(&self) -> Keyring {
        Keyring(self.folder.join(KEYS))
    }

    fn name_of(&self, key: &PublicKey) -> String {
        match key {
            key if *key == self.trust.owner => OWNER.into(),
            key if *key == self.trust.log.public_key => LOG.into(),
            key => key.id().short(),
        }
    }
}

fn first_policy(trust: &Trust, tenant: Option<Name>, owner: Name, agent: PublicKey) -> Policy {
    let owner = Member::new(owner, Role::Principal, "owns the gate".into(), trust.owner.clone());
    let agent = Name::nearest(DEFAULT_AGENT)
        .map(|name| Member::new(name, Role::Agent, "local".into(), agent));
    Policy::first(trust, tenant, std::iter::once(owner).chain(agent).collect(), now())
}

fn not_trust(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it is not a trust file as `remit trust` prints one: {error}"))
}
