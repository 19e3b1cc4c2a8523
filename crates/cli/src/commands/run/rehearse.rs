//! `remit run --observe`: a command whose every effect is thrown away, and whose calls are recorded.
//!
//! It can do less than the person could by running it bare, so it needs no signature, and the log
//! does not hear of it.

use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use remit_api::{
    Check, Checked, Counter, Hatch, Opening, Outlook, Prospect, Report, Reported, RequestState,
    Word,
};
use remit_core::{Action, Call, Digest, Endpoint, Reason, Sandbox, is_public};
use remit_gate::{Binding, Gate, GateError, Held, Home, Origin};
use remit_mcp::Launch;
use remit_sandbox::{Layout, Proxy, Terms, Vacant, Warden, Wishes};
use serde_json::json;

use super::{Args, hatch, secrets, supervise};
use crate::Exit;
use crate::commands::observe;
use crate::recording::Recorder;
use crate::site::{self, Site, is_console};
use crate::terminal::{self, DIM, shown};

struct Rehearsal {
    recorder: Arc<Recorder>,
    connect: Vec<Endpoint>,
    /// The installation, if there is one yet.
    opened: Option<(Home, Gate)>,
    /// The receipt whose sandbox and servers it borrows.
    borrowed: Option<(Held, Binding)>,
}

pub(super) fn run(args: &Args, file: &Path, site: &Site, vacant: Vacant) -> Result<Exit> {
    let (caller, stage) = (args.caller.named(), &args.stage);
    let is_set_up = site::home_folder()?.exists();
    let opened = (caller.is_some() || is_set_up).then(|| site.open()).transpose()?;
    opened.iter().try_for_each(|(home, _)| remit_server::Notice::check(home))?;
    let borrowed = caller.zip(opened.as_ref()).map(|(caller, (home, gate))| {
        anyhow::Ok((gate.look(&caller.receipt)?, caller.bind(home, gate)?))
    });
    let borrowed = borrowed.transpose()?;
    let held = borrowed.as_ref().map(|(held, _)| held);
    let policy = opened.as_ref().map(|(_, gate)| gate.policy()).transpose()?;

    let sandbox = Sandbox { pins: Default::default(), ..stage.sandbox(held)? };
    let own = held.map(|held| Terms::of(&held.chain, &held.policy).boundaries);
    let standing = || Vec::from_iter(policy.iter().map(|own| (None, own.boundaries.as_slice())));
    let home = opened.as_ref().map(|(home, _)| home).zip(policy.as_deref());
    let layout = Layout::draw(&Wishes {
        terms: Terms { sandboxes: vec![&sandbox], boundaries: own.unwrap_or_else(standing) },
        secrets: secrets::files(home, held),
        own: supervise::own_program()?,
        hatch: Hatch::PATH.as_ref(),
        folder: &env::current_dir().context("the working folder is gone")?,
        lsm: false,
    })?;
    let ready = vacant.furnish(layout.throwaway())?;
    let withheld =
        Vec::from_iter(secrets::variables(policy.as_deref(), held).map(|name| (name.into(), None)));

    let recorder = Recorder::open(file, stage.replay.as_deref())?.into();
    let rehearsal =
        Arc::new(Rehearsal { recorder, connect: stage.connect.clone(), opened, borrowed });
    let proxy = Proxy::start(ready.inside(), rehearsal.clone(), stage.connect.iter())?;
    let gateways = hatch::open(ready.hatch()?, rehearsal)?;
    if !args.quiet {
        let reach = Vec::from_iter(stage.connect.iter().map(Endpoint::to_string)).join(", ");
        let reach = if reach.is_empty() { "no host".into() } else { format!("only {reach}") };
        terminal::note(&format!(
            "{DIM}remit: rehearsing; no change to a file is kept, and it can reach {}{DIM:#}",
            shown(reach)
        ));
    }
    let timed_out = Arc::new(AtomicBool::new(false));
    if let Some(seconds) = stage.timeout {
        let (inside, timed_out) = (ready.inside(), Arc::clone(&timed_out));
        thread::Builder::new().spawn(move || {
            thread::sleep(Duration::from_secs(seconds.into()));
            timed_out.store(true, Ordering::SeqCst);
            inside.kill();
        })?;
    }
    let status = ready.start(&args.command, withheld.into_iter().chain(proxy.variables()))?.wait();
    gateways.close();
    Ok(match status {
        Some(_) => Exit::Success,
        None if timed_out.load(Ordering::SeqCst) => {
            terminal::note("remit: the rehearsal's time ran out, and it was ended");
            Exit::Refused
        }
        None => Exit::CouldNotRun,
    })
}

impl hatch::Host for Rehearsal {
    fn counter(&self) -> &dyn Counter {
        self
    }

    fn launch(&self, Opening { server, .. }: Opening) -> Result<Launch> {
        let ((_, gate), (_, binding)) = self.opened.as_ref().zip(self.borrowed.as_ref()).with_context(|| {
            format!("to rehearse with the declared server \"{server}\", start with a --receipt that may reach it")
        })?;
        let reached = observe::declared(gate, binding, &server)?;
        Ok(observe::standing_in(server, reached, Arc::clone(&self.recorder)))
    }

    fn recorder(&self) -> Option<&Recorder> {
        Some(&self.recorder)
    }
}

/// Hooks are told to go ahead, since the kernel sees to it that nothing comes of what they let through.
impl Counter for Rehearsal {
    fn check(&self, check: &Check, _: Option<&str>) -> Result<Checked, GateError> {
        let presented = check.clone().into_presented().ok();
        let Some((Action::Call(call), cwd)) = presented.map(|own| (own.action, own.cwd)) else {
            return Ok(Checked::refused(Reason::MalformedCall));
        };
        match check.origin {
            Origin::Gateway => {
                return Err(GateError::Remote("in a rehearsal no call reaches a server".into()));
            }
            Origin::Agent | Origin::Hook(_) if !check.dry_run => {
                self.recorder.rehearsed(&call, cwd).map_err(GateError::Remote)?;
            }
            Origin::Agent | Origin::Hook(_) | Origin::Echo => {}
        }
        let message = "Allowed, as everything is in a rehearsal.".into();
        Ok(Checked {
            decision: Word::Allow,
            reason: None,
            message,
            ..Checked::refused(Reason::MalformedCall)
        })
    }

    fn report(&self, _: &Report) -> Result<Reported, GateError> {
        Ok(Reported { entry: 0 })
    }

    fn result(&self, _: &remit_api::ToolResult) -> Result<remit_api::Scanned, GateError> {
        Ok(remit_api::Scanned { entry: None })
    }

    fn request(&self, _: Digest) -> Result<RequestState, GateError> {
        Err(GateError::Remote("a rehearsal makes no requests".into()))
    }

    fn outlook(&self, prospect: &Prospect) -> Result<Outlook, GateError> {
        let (none, reachable) = (Digest([0; 32]), prospect.tools.clone());
        Ok(Outlook { policy: none, receipt: none, reason: None, reachable, pinned: None })
    }
}

impl Warden for Rehearsal {
    fn admit(&self, to: &Endpoint) -> Result<Vec<IpAddr>, String> {
        let call =
            Call::new("run:connect".into(), Some(json!({ "host": to.host(), "port": to.port() })));
        call.iter().try_for_each(|call| self.recorder.rehearsed(call, None))?;
        let refusal = |reason: Reason| {
            format!("Refused by remit: {reason}. A rehearsal reaches only what --connect lists.")
        };
        if !self.connect.iter().any(|listed| listed.covers(to)) {
            return Err(refusal(Reason::ActionNotInScope));
        }
        let found =
            || (to.host(), to.port()).to_socket_addrs().into_iter().flatten().map(|own| own.ip());
        let addresses = to.address().map_or_else(|| found().collect(), |address| vec![address]);
        let is_meant = |own: &IpAddr| {
            to.address().is_some()
                || to.is_loopback() && own.is_loopback()
                || is_public(own.to_canonical())
        };
        if self.opened.as_ref().is_some_and(|(home, _)| is_console(home, to, &addresses)) {
            Err(refusal(Reason::ActionExplicitlyDenied))
        } else if addresses.iter().all(is_meant) {
            Ok(addresses)
        } else {
            Err(refusal(Reason::PrivateAddress))
        }
    }
}
