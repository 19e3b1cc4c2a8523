//! `remit-lsm run`: a command under the LSM and nothing else.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use remit_core::{Capability, Name, Status};
use remit_gate::{DEFAULT_AGENT, Home, ReceiptRef};
use remit_lsm::{Loader, LoaderError};
use rustix::process::{Signal, geteuid, set_parent_process_death_signal};
use signal_hook::consts::{SIGINT, SIGQUIT};

use crate::{cell, plan};

const REFUSED: u8 = 1;
const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The receipt's name or id
    #[arg(long, short, value_name = "R")]
    receipt: ReceiptRef,
    /// The enrolled agent that holds it
    #[arg(long, env = "REMIT_AGENT", value_name = "NAME", default_value = DEFAULT_AGENT)]
    agent: Name,
    /// The task that it works on
    #[arg(long, env = "REMIT_TASK", value_name = "NAME")]
    task: Option<Name>,
    /// The run that it is part of
    #[arg(long, env = "REMIT_RUN", value_name = "NAME")]
    run: Option<Name>,
    /// The tenant [default: the owner's own]
    #[arg(long, env = "REMIT_TENANT", value_name = "NAME")]
    tenant: Option<Name>,
    /// The installation's folder [default: the platform's data folder]
    #[arg(long, env = "REMIT_HOME", value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<u8> {
    ensure!(!geteuid().is_root(), "root could detach the program, so run this as another user");
    let home = Home::open(&Home::locate(args.home.as_deref())?)?;
    let gate = home.gate(args.tenant.clone())?;
    let mut identity = home.identity(&gate, &args.agent)?;
    (identity.task, identity.run) = (args.task.clone(), args.run.clone());
    // By its id, so that the plan and the launch cannot be under two grants of one name.
    let held = gate.look(&args.receipt)?;
    let binding = gate.bind_to(&held, identity)?;

    let cwd = std::env::current_dir()?;
    let applied = plan::protections(&held, home.folder(), &cwd)?;
    let gaps = applied.gaps.clone();
    let ticket = match gate.launch(&binding, &args.command, &cwd.to_string_lossy(), applied)? {
        Ok(ticket) => ticket,
        Err(refused) => {
            eprintln!("{}: {}", refused.decision.verdict, refused.message());
            return Ok(REFUSED);
        }
    };
    gaps.iter().for_each(|gap| eprintln!("remit: not enforced: {gap}"));
    // The terminal sends these to the command too, and it is for that to act on them.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut waiting = Command::new(std::env::current_exe()?);
    let mut child = waiting.args(["enter", "--"]).args(&args.command).spawn()?;
    let (ended, otherwise) = match Loader::start(&gate, &binding, &ticket, child.id()) {
        Ok(mut loader) => {
            let ended = watch(&mut child, &mut loader);
            (loader.finish().and(ended), Status::Failed)
        }
        Err(error) => (Err(error), Status::NotSent),
    };
    gate.report(ticket, if matches!(ended, Ok(0)) { Status::Succeeded } else { otherwise });
    gate.flush()?;
    match ended {
        Err(lapsed @ LoaderError::Lapsed(_)) => {
            eprintln!("stopped: {lapsed}");
            Ok(REFUSED)
        }
        ended => Ok(ended?),
    }
}

/// The command's exit status, as a shell would give it.
fn watch(child: &mut Child, loader: &mut Loader<'_>) -> Result<u8, LoaderError> {
    loop {
        if let Some(status) = child.try_wait()? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX));
        }
        loader.tend()?;
        std::thread::sleep(POLL);
    }
}

/// Becomes the command once it sees for itself that it is confined, and dies with its parent.
pub(crate) fn enter(command: &[OsString]) -> Result<u8> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // Otherwise a setuid program would make it root.
    rustix::thread::set_no_new_privs(true)?;
    let began = Instant::now();
    while !cell::holds(Path::new("/proc/self"))? {
        ensure!(began.elapsed().as_secs() < Capability::SECONDS, "no loader has confined this");
        std::thread::sleep(Duration::from_millis(10));
    }
    let error = Command::new(program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot start {}", program.display()))
}
