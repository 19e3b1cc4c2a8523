//! Where a command works: the installation, the tenant, and the caller's identity.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use remit_announce::Crier;
use remit_api::{Check, Counter, Hatch, Opening, RemoteDoor};
use remit_core::{Digest, Endpoint, Name, instruction_hash, web_address};
use remit_gate::{
    Binding, DEFAULT_AGENT, Gate, Home, HomeError, Identity, Presented, ReceiptRef, read_file,
};

use crate::commands::transparency::checkpoint;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Site {
    /// Work within this tenant, and see nothing of any other [default: the owner's own]
    #[arg(long, global = true, env = "REMIT_TENANT", value_name = "NAME")]
    pub(crate) tenant: Option<Name>,
}

impl Site {
    /// The installation, with the log that the tenant is in.
    pub(crate) fn home(&self) -> Result<Home> {
        Ok(home()?.of(self.tenant.as_ref())?)
    }

    pub(crate) fn open(&self) -> Result<(Home, Gate)> {
        let home = self.home()?;
        let gate = home.gate(self.tenant.clone())?;
        Ok((home, gate))
    }

    pub(crate) fn gate(&self) -> Result<Gate> {
        Ok(self.open()?.1)
    }

    pub(crate) fn herald(&self, home: &Home) -> Arc<Crier> {
        let console = remit_server::Notice::running(home).map(|url| url.to_string());
        Crier::new(home, self.tenant.as_ref(), console, terminal::warning).into()
    }
}

/// Whether this installation's console is served there.
pub(crate) fn is_console(home: &Home, to: &Endpoint, addresses: &[IpAddr]) -> bool {
    let url = remit_server::Notice::running(home).and_then(|url| web_address(url.as_str()).ok());
    let is_here =
        |address: &IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    // A later release's may be anywhere.
    remit_server::Notice::check(home).is_err()
        || url.is_some_and(|url| {
            url.port_or_known_default() == Some(to.port())
                && (url.host_str() == Some(to.host()) || addresses.iter().any(is_here))
        })
}

pub(crate) fn home_folder() -> Result<PathBuf> {
    anyhow::ensure!(
        Hatch::find().is_none(),
        "inside `remit run` the keys and the log are out of reach, and only hook, mcp, check and pipe work; use another terminal"
    );
    Ok(Home::locate(std::env::var_os("REMIT_HOME").as_deref().map(Path::new))?)
}

pub(crate) fn home() -> Result<Home> {
    Ok(Home::open(&home_folder()?)?)
}

// The options of every command that acts for an agent. They come from whoever starts it.
#[derive(clap::Args)]
pub(crate) struct Caller {
    /// The receipt's name or id. A root's name follows later grants
    #[arg(long, short, value_name = "R")]
    pub(crate) receipt: ReceiptRef,
    #[command(flatten)]
    pub(crate) agent: Agent,
}

// The same for a command with `--observe`, which needs no receipt.
#[derive(clap::Args)]
pub(crate) struct Rehearser {
    /// The receipt's name or id. A root's name follows later grants
    #[arg(long, short, value_name = "R", required_unless_present = "observe")]
    receipt: Option<ReceiptRef>,
    #[command(flatten)]
    agent: Agent,
}

impl Rehearser {
    pub(crate) fn named(&self) -> Option<Caller> {
        Some(Caller { receipt: self.receipt.clone()?, agent: self.agent.clone() })
    }

    pub(crate) fn required(&self) -> Result<Caller> {
        self.named().context("--receipt is needed")
    }
}

// Who calls, and as part of what.
#[derive(Clone, clap::Args)]
pub(crate) struct Agent {
    /// The enrolled agent that calls
    #[arg(long = "agent", id = "agent", env = "REMIT_AGENT", value_name = "NAME", default_value = DEFAULT_AGENT)]
    pub(crate) name: Name,
    /// The task that it works on
    #[arg(long, env = "REMIT_TASK", value_name = "NAME")]
    pub(crate) task: Option<Name>,
    /// The run that it is part of
    #[arg(long, env = "REMIT_RUN", value_name = "NAME")]
    pub(crate) run: Option<Name>,
}

impl Agent {
    /// The gate outside this sandbox, or else the one at `REMIT_GATE`, if there is either.
    pub(crate) fn remote(&self, site: &Site) -> Result<Option<Box<dyn Counter>>> {
        Ok(match Hatch::find() {
            Some(hatch) => Some(Box::new(hatch)),
            None => site.remote(Some(&self.name))?.map(|client| Box::new(client) as _),
        })
    }

    pub(crate) fn identity(&self, home: &Home, gate: &Gate) -> Result<Identity> {
        let mut identity = match crate::person::agent_key()? {
            Some(key) => Identity::holding(&key),
            None => home.identity(gate, &self.name).map_err(|error| match error {
                // A failing store must not be mistaken for a missing member.
                HomeError::Gate(error) => anyhow::Error::from(error),
                error => error.into(),
            })?,
        };
        (identity.task, identity.run) = (self.task.clone(), self.run.clone());
        Ok(identity)
    }
}

impl Caller {
    pub(crate) fn check(&self, call: Presented) -> Check {
        Check::new(self.receipt.text(), self.agent.task.clone(), self.agent.run.clone(), call)
    }

    /// What makes a program's own calls come from the same agent, task and run.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let names = [Some(&self.agent.name), self.agent.task.as_ref(), self.agent.run.as_ref()];
        let all = ["REMIT_AGENT", "REMIT_TASK", "REMIT_RUN"].into_iter().zip(names);
        all.filter_map(|(variable, name)| Some((variable, name?.as_str())))
    }

    pub(crate) fn door(&self, client: Box<dyn Counter>) -> RemoteDoor {
        RemoteDoor::new(
            client,
            self.receipt.text(),
            self.agent.task.clone(),
            self.agent.run.clone(),
        )
    }

    /// What asks for a gateway outside this sandbox.
    pub(crate) fn opening(
        &self,
        server: Name,
        instruction_hash: Option<Digest>,
        wait: u16,
    ) -> Opening {
        let (task, run) = (self.agent.task.clone(), self.agent.run.clone());
        Opening { receipt: self.receipt.text(), task, run, server, instruction_hash, wait }
    }

    pub(crate) fn bind(&self, home: &Home, gate: &Gate) -> Result<Binding> {
        checkpoint::attend(home, gate)?;
        Ok(gate.bind(&self.receipt, self.agent.identity(home, gate)?)?)
    }
}

/// The hash that a caller presents for its `--instructions-file`.
pub(crate) fn presented_instructions(file: Option<&Path>) -> Result<Option<Digest>> {
    let Some(file) = file else { return Ok(None) };
    let text = read_file(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Some(instruction_hash(&[&text])))
}
