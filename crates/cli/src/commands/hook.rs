//! `remit hook`.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use remit_announce::Crier;
use remit_api::{Check, Checked, Counter, LocalCounter, Report, Word};
use remit_core::{Action, Digest, Reason, Unreadable};
use remit_gate::{Origin, Presented};
use remit_hooks::{Event, Host, Reply, Sighting};
use remit_mcp::WAIT_SECONDS;

use crate::site::{Caller, Site, presented_instructions};

/// Time to decide, beyond the wait for approval. With the default wait, it ends before Gemini's minute.
const SLACK_SECONDS: u64 = 10;
const LOCAL_PAUSE: Duration = Duration::from_millis(100);
const REMOTE_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "It reads one event on stdin. A refusal is the host's own JSON with status 0, and any error blocks the call with status 2."
)]
pub(crate) struct Args {
    /// claude-code, codex, cursor or gemini
    host: Host,
    #[command(flatten)]
    caller: Caller,
    /// Block the call if nothing is decided by then. Keep it below the host's timeout [default: 10 more than --wait]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    deadline: Option<u32>,
    #[command(flatten)]
    options: Options,
}

// What `setup` passes on to the hook.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// How long a call waits for approval before it is blocked with its request's id
    #[arg(long, value_name = "SECONDS", default_value_t = WAIT_SECONDS)]
    pub(crate) wait: u16,
    /// The instructions that the agent runs under, if the scope has `instructions = "…"`
    #[arg(long, value_name = "FILE")]
    pub(crate) instructions_file: Option<PathBuf>,
    /// Have Claude Code skip its own prompt for a call that the receipt allows
    #[arg(long)]
    pub(crate) skip_prompts: bool,
}

pub(crate) fn run(args: &Args, site: &Site) -> ! {
    let (reply, wait) = (Reply::to(args.host), u64::from(args.options.wait));
    let until = Instant::now() + Duration::from_secs(wait);
    reply.by(Duration::from_secs(args.deadline.map_or(wait + SLACK_SECONDS, u64::from)));
    match answer(args, site, &reply, until) {
        Ok(None) => reply.assent(args.options.skip_prompts),
        Ok(Some(reason)) => reply.refuse(&reason),
        Err(error) => reply.fail(&crate::terminal::causes(&error)),
    }
}

/// Ends a process whose command line does not parse, with a block if it was meant to be a hook.
pub(crate) fn misused(error: &clap::Error) -> ! {
    let words = std::env::args_os().skip(1).skip_while(|word| word != "hook");
    match words.filter_map(|word| word.to_str()?.parse().ok()).next() {
        Some(host) if error.use_stderr() => {
            let said = error.to_string();
            let cause = said.split("\n\n").next().unwrap_or_default().trim_start_matches("error:");
            Reply::to(host).fail(&cause.split_whitespace().collect::<Vec<_>>().join(" "))
        }
        _ => error.exit(),
    }
}

/// The reason to refuse, if there is one.
fn answer(args: &Args, site: &Site, reply: &Reply, until: Instant) -> Result<Option<String>> {
    let mut input = Vec::new();
    io::stdin().take(Event::BYTES as u64 + 1).read_to_end(&mut input)?;
    let (Sighting { action, cwd }, origin) = match Event::read(args.host, &input) {
        Ok(Event::Before(sighting, key)) => (sighting, Origin::Hook(key)),
        Ok(Event::Echo(sighting)) => (sighting, Origin::Echo),
        Ok(Event::Elsewhere) => reply.assent(false),
        Ok(Event::After(key, status, result)) => {
            reply.after_the_call();
            let report = Report { entry: None, hook: Some(key), status, result: None, cut: false };
            let report = result.iter().fold(report, |own, json| own.with_result(json.as_bytes()));
            return Desk::open(&args.caller, site)?.counter.report(&report).map(|_| Ok(None))?;
        }
        Err(error) if Event::is_after(args.host, &input) => {
            reply.after_the_call();
            return Err(error.into());
        }
        Err(error) => {
            let action = Action::Unreadable(Unreadable::new(&error.to_string()));
            (Sighting { action, cwd: None }, Origin::Hook(Digest::of(&input)))
        }
    };
    let instruction_hash = presented_instructions(args.options.instructions_file.as_deref())?;
    let call = Presented { action, cwd, instruction_hash, tool_version: None, definition: None };
    let check = Check { origin, ..args.caller.check(call) };
    let desk = Desk::open(&args.caller, site)?;
    let checked = desk.decide(&check, until, reply)?;
    desk.herald.as_ref().inspect(|herald| herald.finish());
    Ok((checked.decision != Word::Allow).then(|| reason(checked)))
}

/// A gate, wherever it is.
struct Desk {
    counter: Box<dyn Counter>,
    /// A gate elsewhere makes its own announcements.
    herald: Option<Arc<Crier>>,
    /// What shows the log to its witnesses, if that is due.
    round: Option<Command>,
}

impl Drop for Desk {
    fn drop(&mut self) {
        // If it cannot start, a later hook tries again.
        let _ = self.round.as_mut().map(Command::spawn);
    }
}

impl Desk {
    fn open(caller: &Caller, site: &Site) -> Result<Self> {
        if let Some(counter) = caller.agent.remote(site)? {
            return Ok(Self { counter, herald: None, round: None });
        }
        let (home, gate) = site.open()?;
        let gate = Arc::new(gate);
        if gate.expect_one_call()? {
            std::mem::forget(Arc::clone(&gate));
        }
        let round = super::transparency::checkpoint::attend_briefly(&home, &gate)?;
        let (identity, herald) = (caller.agent.identity(&home, &gate)?, site.herald(&home));
        let identify = Box::new(move |_: &_| Ok(identity.clone()));
        let counter = LocalCounter { gate, herald: herald.clone(), identify };
        Ok(Self { counter: Box::new(counter), herald: Some(herald), round })
    }

    /// Asks again once a request is answered, since only a decision can use the approval.
    fn decide(&self, check: &Check, until: Instant, reply: &Reply) -> Result<Checked> {
        let pause = if self.herald.is_some() { LOCAL_PAUSE } else { REMOTE_PAUSE };
        let mut checked = self.counter.check(check, None)?;
        while let (Word::Ask, Some(request)) = (checked.decision, checked.request) {
            thread::sleep(pause.min(until.saturating_duration_since(Instant::now())));
            if Instant::now() >= until || !reply.is_awaited() {
                break;
            }
            if self.counter.request(request)?.status != "pending" {
                checked = self.counter.check(check, None)?;
            }
        }
        Ok(checked)
    }
}

fn reason(Checked { reason, message, request, link, entry, .. }: Checked) -> String {
    let next = match (request.map(|request| request.short()), link, entry) {
        (Some(id), Some(link), _) => {
            format!(" The user can open {link} or run `remit approve {id}`.")
        }
        (Some(id), None, _) => format!(" The user can run `remit approve {id}`."),
        (None, _, Some(entry)) => format!(" The user can run `remit why {entry}`."),
        (None, _, None) => String::new(),
    };
    format!("{}: {message}{next}", reason.unwrap_or(Reason::GateUnavailable))
}
