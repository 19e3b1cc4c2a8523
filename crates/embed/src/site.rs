//! Finding the gate, in the order in which the `remit` command does.

use std::env;
use std::error::Error as StdError;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use remit_announce::Crier;
use remit_api::{Client, Counter, Hatch, LocalCounter};
use remit_core::{Name, SigningKey};
use remit_custody::{Key, Reference, prove};
use remit_gate::{DEFAULT_AGENT, Home, Identity};
use remit_notary::{BRIEFLY, Background};
use remit_server::Notice;

use crate::error::{Error, unavailable};

type Opening<T> = Result<T, Box<dyn StdError>>;

/// Where the gate is, and who calls it.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) home: Option<PathBuf>,
    pub(crate) address: Option<String>,
    pub(crate) key: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) tenant: Option<String>,
}

/// A site that is opened by the first call to find it working.
pub(crate) struct Connection {
    pub(crate) site: Site,
    opened: Mutex<Option<Arc<Opened>>>,
}

/// All of this blocks, even to drop, so it never leaves the pool's threads.
pub(crate) struct Opened {
    pub(crate) counter: Box<dyn Counter>,
    pub(crate) herald: Option<Arc<Crier>>,
    notary: Option<Background>,
}

impl Connection {
    pub(crate) fn to(site: Site) -> Arc<Self> {
        Arc::new(Self { site, opened: Mutex::default() })
    }

    /// Blocks.
    pub(crate) fn open(&self) -> Result<Arc<Opened>, Error> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Arc::clone(match &mut *opened {
            Some(opened) => opened,
            none => none.insert(self.site.open().map_err(unavailable)?.into()),
        }))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(opened) = self.opened.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            blocking::unblock(move || opened.notary.iter().for_each(Background::finish)).detach();
        }
    }
}

impl Site {
    pub(crate) fn from_env() -> Self {
        Self {
            home: env::var_os("REMIT_HOME").filter(|home| !home.is_empty()).map(PathBuf::from),
            address: variable("REMIT_GATE"),
            key: variable("REMIT_AGENT_KEY"),
            agent: variable("REMIT_AGENT"),
            tenant: variable("REMIT_TENANT"),
        }
    }

    fn open(&self) -> Opening<Opened> {
        let elsewhere = |counter| Opened { counter, herald: None, notary: None };
        if let Some(hatch) = Hatch::find() {
            return Ok(elsewhere(Box::new(hatch)));
        }
        let tenant = name("tenant", self.tenant.as_deref())?;
        let Some(address) = &self.address else { return self.open_here(tenant) };
        let key = self.key(tenant.as_ref()).map_err(|error| {
            format!("a remote gate needs the agent's key, which REMIT_AGENT_KEY names: {error}")
        })?;
        Ok(elsewhere(Box::new(Client::new(address.trim(), key, tenant)?)))
    }

    fn open_here(&self, tenant: Option<Name>) -> Opening<Opened> {
        let home = self.installation(tenant.as_ref())?;
        let gate = home.gate(tenant.clone())?;
        let mut notary = None;
        if !gate.policy()?.transparency.is_empty() {
            // Before the first decision, since only the witnesses can tell an old backup.
            let problems = match gate.awaits_confirmation()? {
                true => remit_notary::round(&gate, BRIEFLY)?.problems(),
                false => remit_notary::look(&gate, BRIEFLY)?,
            };
            problems.iter().for_each(|problem| warn(problem));
            let own = Arc::new(home.gate(tenant.clone())?);
            notary = Some(Background::start(move || vec![Arc::clone(&own)], warn)?);
        }
        let identity = Identity::holding(&self.key(tenant.as_ref())?);
        let console = Notice::running(&home).map(|url| url.to_string());
        let herald = Arc::new(Crier::new(&home, tenant.as_ref(), console, warn));
        let identify = Box::new(move |_: &_| Ok(identity.clone()));
        let counter = LocalCounter { gate: gate.into(), herald: herald.clone(), identify };
        Ok(Opened { counter: Box::new(counter), herald: Some(herald), notary })
    }

    fn installation(&self, tenant: Option<&Name>) -> Opening<Home> {
        Ok(Home::open(&Home::locate(self.home.as_deref())?)?.of(tenant)?)
    }

    fn key(&self, tenant: Option<&Name>) -> Opening<SigningKey> {
        let Some(reference) = &self.key else {
            let agent = name("agent", self.agent.as_deref())?.unwrap_or(DEFAULT_AGENT.parse()?);
            let home = self.installation(tenant)?;
            return Ok(home.agent_key(&home.gate(tenant.cloned())?, &agent)?);
        };
        let key = Key::from(reference.parse::<Reference>()?.settled()?);
        let opened = key.unlock(None)?;
        prove(&opened)?;
        let is_file = key.reference().path().is_some();
        Ok(if is_file { opened } else { key.on_demand(opened.public().clone()) })
    }
}

/// A variable that is not UTF-8 must fail later, and not count as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name).filter(|text| !text.is_empty())?.to_string_lossy().into())
}

pub(crate) fn name(of: &str, text: Option<&str>) -> Result<Option<Name>, String> {
    text.map(str::parse).transpose().map_err(|error| format!("the {of}'s name is unfit: {error}"))
}

pub(crate) fn warn(problem: &str) {
    tracing::warn!("{problem}");
}
