//! The part of a run that stays outside: it asks the gate, serves the sandbox, and ends it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use remit_api::Hatch;
use remit_core::{Gap, Protections, Reason, Server, Status};
use remit_gate::{Binding, Gate, Held, Home, Shelter};
use remit_sandbox::{Inside, Layout, Proxy, Terms, Wishes};

use super::warden::Outside;
use super::{Args, hatch, lsm, secrets};
use crate::Exit;
use crate::commands::why::Case;
use crate::site::Site;
use crate::terminal::{self, BAD, DIM, shown};

/// How often the store is asked whether the receipt still holds.
const WATCH: Duration = Duration::from_millis(200);

pub(crate) fn run(args: &Args, site: &Site) -> Result<Exit> {
    ensure!(
        Hatch::find().is_none(),
        "this is already inside `remit run`, and one run cannot hold another"
    );
    ensure!(
        env::var_os(crate::remote::GATE_VARIABLE).is_none_or(|address| address.is_empty()),
        "`remit run` works on this machine's own store, and REMIT_GATE names a gate elsewhere"
    );
    let sandbox = remit_sandbox::split()?;
    if let Some(file) = &args.observe {
        return super::rehearse::run(args, file, site, sandbox);
    }
    let (caller, (home, gate)) = (args.caller.required()?, site.open()?);
    // The proxy must be able to tell the console's address, to keep the command from it.
    remit_server::Notice::check(&home)?;
    crate::commands::transparency::checkpoint::attend(&home, &gate)?;
    // By id: what the kernel was told cannot follow the name to a later grant.
    let held = gate.look(&caller.receipt)?;
    let identity = caller.agent.identity(&home, &gate)?;
    let binding = gate.bind_to(&held, identity.clone())?;

    let folder = env::current_dir().context("the working folder is gone")?;
    let layout = draw(&home, &held, &folder, args.lsm)?;
    let is_astray = !layout.reads(&folder);
    let sandbox = sandbox.furnish(layout)?;
    let launched =
        gate.launch(&binding, &args.command, &folder.to_string_lossy(), sandbox.applied().clone())?;
    let ticket = match launched {
        Ok(ticket) => ticket,
        Err(refused) => return refusal(&gate, refused.entry.unwrap_or_default()),
    };
    if is_astray {
        terminal::warning(&format!(
            "the working folder {} is not one that the sandbox can read",
            folder.display()
        ));
    }
    for gap in sandbox.applied().gaps.iter().filter(|_| !args.quiet) {
        terminal::note(&format!("{DIM}remit: not enforced: {gap}{DIM:#}"));
    }

    let outside = Arc::new(Outside::new(site, home, gate, binding, held, identity));
    let stopped = Arc::new(OnceLock::new());
    let start = || {
        let lsm =
            args.lsm.then(|| lsm::Layer::add(&outside, &ticket, sandbox.inside())).transpose()?;
        let listed = outside.held.chain.sandboxes().flat_map(|sandbox| &sandbox.connect);
        let proxy = Proxy::start(sandbox.inside(), outside.clone(), listed)?;
        let gateways = hatch::open(sandbox.hatch()?, outside.clone())?;
        let (watched, inside, stopped) =
            (Arc::clone(&outside), sandbox.inside(), Arc::clone(&stopped));
        let applied = sandbox.applied().clone();
        thread::Builder::new().spawn(move || watch(&watched, &applied, &inside, &stopped))?;
        let withheld = secrets::variables(Some(&outside.held.policy), Some(&outside.held))
            .map(|name| (name.into(), None));
        anyhow::Ok((
            sandbox.start(&args.command, withheld.chain(proxy.variables()))?,
            gateways,
            lsm,
        ))
    };
    let ended = start().map(|(running, gateways, lsm)| {
        let status = match lsm {
            Some(lsm) => lsm.attend(running, &stopped),
            None => running.wait(),
        };
        gateways.close();
        status
    });
    let outcome = match &ended {
        Ok(Some(status)) if status.success() => Status::Succeeded,
        Ok(_) => Status::Failed,
        Err(_) => Status::NotSent,
    };
    outside.counter.gate.report(ticket, outcome);
    if let Err(error) = outside.counter.gate.flush() {
        terminal::warning(&format!(
            "the run's outcome could not be logged, and reads as unknown: {error}"
        ));
    }
    outside.finish();
    match (ended?, stopped.get()) {
        (Some(_), _) => Ok(Exit::Success),
        (None, Some(why)) => {
            terminal::note(&format!("{BAD}stopped{BAD:#} {}", shown(why)));
            Ok(Exit::Refused)
        }
        (None, None) => Ok(Exit::CouldNotRun),
    }
}

/// Hooks name this program as it was typed, which may be a link to it.
pub(super) fn own_program() -> Result<PathBuf> {
    let real = env::current_exe()?;
    let typed = env::args_os().next().and_then(|name| which::which(name).ok());
    Ok(typed.filter(|typed| typed.canonicalize().is_ok_and(|found| found == real)).unwrap_or(real))
}

fn draw(home: &Home, held: &Held, folder: &std::path::Path, lsm: bool) -> Result<Layout> {
    let mut layout = Layout::draw(&Wishes {
        terms: Terms::of(&held.chain, &held.policy),
        secrets: secrets::files(Some((home, &held.policy)), Some(held)),
        own: own_program()?,
        hatch: Hatch::PATH.as_ref(),
        folder,
        lsm,
    })?;
    for path in layout.unwritten() {
        terminal::warning(&format!(
            "`write` lists {}, which does not exist, and cannot be made inside",
            path.display()
        ));
    }
    let shelter = Shelter(layout.changes());
    review_servers(held, &shelter, &mut layout);
    shelter.raise();
    Ok(layout)
}

/// Says now what would otherwise show only in an MCP client's log.
fn review_servers(held: &Held, shelter: &Shelter, layout: &mut Layout) {
    let declared = held.chain.root().servers.iter().chain(&held.policy.servers);
    for (name, server) in declared.filter(|(name, _)| hatch::names(held, name)) {
        let Server::Program(program) = server else { continue };
        match shelter.plan(&program.command, &program.folder) {
            Ok(plan) => plan.given.iter().for_each(|folder| {
                layout.admit(Gap::Server {
                    name: name.clone(),
                    folder: folder.to_string_lossy().into(),
                });
            }),
            Err(error) => {
                terminal::warning(&format!("the server \"{name}\" will not be started: {error}"))
            }
        }
    }
}

fn refusal(gate: &Gate, entry: u64) -> Result<Exit> {
    let Case { decision, explanation, .. } = Case::load(gate, entry)?;
    terminal::note(&format!(
        "{BAD}{}{BAD:#} run:launch\n{}\nThe command was not started. For more: remit why {entry}",
        decision.verdict, explanation.because
    ));
    Ok(Exit::Refused)
}

/// Ends the sandbox when its receipt no longer holds, or when that cannot be known.
fn watch(outside: &Outside, applied: &Protections, inside: &Inside, stopped: &OnceLock<String>) {
    let lapse = |binding: &Binding| -> Result<String> {
        thread::sleep(WATCH);
        // A gate of its own never queues behind a call that waits to write.
        let gate = outside.home.gate(outside.counter.gate.tenant().cloned())?;
        loop {
            let held = gate.look(binding.reference())?;
            if let Some(reason) = binding.lapsed(&held) {
                return Ok(format!(
                    "{reason}: receipt \"{}\" no longer holds",
                    held.receipt().name
                ));
            }
            if !held.locks_hold()
                && let Some(entry) = gate.halts(binding, applied.clone())?
            {
                let Case { decision, explanation, .. } = Case::load(&gate, entry)?;
                let reason = decision.verdict.reason().unwrap_or(Reason::DependencyDrift);
                return Ok(format!("{reason}: {}", explanation.because.trim_end_matches('.')));
            }
            thread::sleep(WATCH);
        }
    };
    let why = lapse(&outside.binding)
        .unwrap_or_else(|error| format!("{}: {error}", Reason::GateUnavailable));
    stopped.get_or_init(|| why + ", so the command and all that it started were ended");
    inside.kill();
}
