//! `remit model serve`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use remit_core::Source;
use remit_gate::{Decided, Held};
use remit_model::Gateway;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::site::{Caller, Site};
use crate::terminal::{self, BAD, BOLD, GOOD, Output};
use crate::{Exit, remote};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    caller: Caller,
    /// The port on this machine [default: any free one]
    #[arg(long, short, value_name = "PORT")]
    listen: Option<u16>,
    /// The agent. It gets the gateway's address and token in its environment, and the gateway ends with it
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(super) fn run(args: &Args, site: &Site, out: Output) -> Result<Exit> {
    ensure!(
        std::env::var_os(remote::GATE_VARIABLE).is_none_or(|address| address.is_empty()),
        "the model gateway works on this machine's own store, and REMIT_GATE names a gate elsewhere"
    );
    let (home, gate) = site.open()?;
    let (held, binding) = (gate.look(&args.caller.receipt)?, args.caller.bind(&home, &gate)?);
    let gateway = Gateway::bind(gate.into(), binding, args.listen.unwrap_or(0), Box::new(tell))?;
    if held.chain.model().is_some_and(|(_, standing)| standing.is_none()) {
        terminal::warning(&format!(
            "every request will be refused until the operator runs `remit model commit --receipt {}`",
            args.caller.receipt.text()
        ));
    }
    let (url, token) = (format!("http://{}", gateway.address()), gateway.token());
    let variables = [
        ("ANTHROPIC_BASE_URL", url.clone()),
        ("ANTHROPIC_API_KEY", token.into()),
        ("OPENAI_BASE_URL", format!("{url}/v1")),
        ("OPENAI_API_KEY", token.into()),
    ];
    let Some((program, arguments)) = args.command.split_first() else {
        out.result(&json!({ "url": url, "token": token }), || {
            let lines =
                variables.map(|(name, value)| format!("\n  export {name}={value}")).concat();
            format!(
                "{GOOD}Serving{GOOD:#} the model at {BOLD}{url}{BOLD:#}. Give the agent:{lines}"
            )
        })?;
        gateway.run()?;
        return Ok(Exit::Success);
    };

    // Otherwise the agent could read the provider's key from this process's environment or memory.
    #[cfg(linux)]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .context("cannot hide the provider's key from the agent")?;
    let mut command = Command::new(program);
    for variable in key_variables(&held).chain(["ANTHROPIC_AUTH_TOKEN"]) {
        command.env_remove(variable);
    }
    command.args(arguments).envs(variables).envs(args.caller.variables());
    command.envs(site.tenant.iter().map(|tenant| ("REMIT_TENANT", tenant.as_str())));
    // The terminal sends these to the agent too, which may only mean to stop one answer.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut terminations = Signals::new([SIGTERM])?;
    thread::Builder::new()
        .spawn(|| gateway.run().inspect_err(|error| terminal::error(&error.to_string())))?;
    let mut child =
        command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
    let pid = Pid::from_child(&child);
    thread::Builder::new()
        .spawn(move || terminations.forever().try_for_each(|_| kill_process(pid, Signal::TERM)))?;
    let status = child.wait()?;
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}

/// Where the provider's key is read from. Other servers' variables stay, for their own gateways.
fn key_variables(held: &Held) -> impl Iterator<Item = &str> {
    let provider = held.chain.model().and_then(|(pin, _)| held.declared(pin.provider.as_ref()?));
    provider.into_iter().flat_map(|declared| {
        declared.server.credentials().filter_map(move |name| {
            match declared.source(name)?.local()? {
                Source::Env(variable) => Some(variable.as_str()),
                Source::File(_) | Source::Command(_) | Source::Oauth(_) => None,
            }
        })
    })
}

fn tell(Decided { entry, held, decision, .. }: &Decided) {
    let standing = remit_core::Standing::default();
    let explanation = remit_scope::explain(&held.policy, &held.chain, &standing, decision);
    terminal::note(&format!(
        "remit: {BAD}{}{BAD:#} {} For more: remit why {}",
        decision.verdict,
        explanation.because,
        entry.unwrap_or_default()
    ));
}
