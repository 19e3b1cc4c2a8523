//! `remit run`: a command, confined by a receipt's sandbox.

#[cfg(linux)]
mod hatch;
#[cfg(linux)]
mod lsm;
#[cfg(linux)]
mod rehearse;
#[cfg(linux)]
mod secrets;
mod stage;
#[cfg(linux)]
mod supervise;
#[cfg(linux)]
mod warden;

#[cfg(linux)]
pub(crate) use supervise::run;

pub(crate) use stage::Stage;

use crate::site::Rehearser;

#[derive(clap::Args)]
#[command(after_help = "Example: remit run --receipt work -- claude

Exit status: the command's own; 1 if the receipt refuses it or ends while it runs; 2 if it could not start.")]
pub(crate) struct Args {
    #[command(flatten)]
    caller: Rehearser,
    /// Rehearse: throw away all that it changes, and add its calls to this file for `remit discover`
    #[arg(long, value_name = "CALLS.jsonl", num_args = 0..=1, default_missing_value = "calls.jsonl", conflicts_with = "lsm", value_parser = recording)]
    observe: Option<std::path::PathBuf>,
    /// Do not say what the kernel cannot enforce. The log still does
    #[arg(long, short)]
    quiet: bool,
    /// Hold it with the eBPF LSM as well, which needs remit-lsm to be installed
    #[arg(long)]
    lsm: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(flatten)]
    stage: Stage,
}

#[cfg(not(linux))]
pub(crate) fn run(_: &Args, _: &crate::site::Site) -> anyhow::Result<crate::Exit> {
    anyhow::bail!(
        "`remit run` needs Linux, whose kernel does the confining; hook and mcp work here"
    )
}

/// Otherwise `--observe echo hi` would record `hi` in a file called `echo`.
fn recording(name: &str) -> Result<std::path::PathBuf, &'static str> {
    let problem = "a recording's name ends in .jsonl; put `--` before the command";
    name.ends_with(".jsonl").then(|| name.into()).ok_or(problem)
}
