//! `remit setup`: putting the gate into a coding agent's configuration.

mod tokens;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use remit_api::{Counter, Hatch, Prospect};
use remit_core::text;
use remit_gate::{Held, ReceiptRef, read_file};
use remit_hooks::Host;
use remit_hooks::setup::{Change, Level, Place, Wiring, obstacles, places};
use remit_hooks::starter::{Repository, main_tools};
use serde_json::json;

use super::hook;
use crate::Exit;
use crate::person::{self, AGENT_KEY_VARIABLE, Consent};
use crate::site::{self, Site};
use crate::terminal::{self, BOLD, GOOD, Output, WARN, shown};
use tokens::Keeper;

/// In the home, what undoing needs.
const RECORDS: &str = "setup";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// claude-code, codex, cursor or gemini
    host: Host,
    /// The receipt's name or id. A root's name follows later grants
    #[arg(long, short, value_name = "R", required_unless_present = "undo")]
    receipt: Option<ReceiptRef>,
    /// Change your own settings, which hold in every project, and not those in this folder
    #[arg(long)]
    user: bool,
    /// Take out what this command put in
    #[arg(long)]
    undo: bool,
    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Move the tokens in the servers' `env` into the gate, without asking. --yes alone leaves them
    #[arg(long, conflicts_with = "undo")]
    move_tokens: bool,
    #[command(flatten)]
    hook: hook::Options,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) fn run(args: &Args, site: &Site, out: Output) -> Result<Exit> {
    ensure!(
        Hatch::find().is_none(),
        "this cannot be done inside `remit run`; use another terminal"
    );
    let user = PathBuf::from(remit_gate::user_home().context("there is no home folder; set HOME")?);
    let project = std::env::current_dir()?;
    let level = if args.user { Level::User } else { Level::Project(&project) };
    let (places, records) = (places(args.host, level, &user), site::home_folder()?.join(RECORDS));
    let (changes, keeper) = match args.receipt.as_ref().filter(|_| !args.undo) {
        Some(receipt) => {
            let folder = if args.user { &user } else { &project };
            let mut keeper = keeper(args, site, receipt, folder)?;
            let wiring = wiring(args, site, receipt)?;
            let install = |place| Change::install(place, &wiring, &records, &mut keeper);
            (places.iter().map(install).collect::<Result<Vec<_>, _>>()?, keeper)
        }
        None => {
            let undo = |place: &Place| Change::undo(place, args.host, &records);
            (places.iter().map(undo).collect::<Result<_, _>>()?, Keeper::absent())
        }
    };

    let is_needed = changes.iter().any(|change| !change.lines.is_empty());
    let review: String = changes.iter().map(review).chain(keeper.review()).collect();
    if !review.is_empty() {
        args.consent.show(&review, out)?;
    }
    if is_needed && !args.dry_run {
        if !args.consent.is_presumed() && !person::agrees("Make these changes?", "make them")? {
            terminal::note("Nothing was changed.");
            return Ok(Exit::Refused);
        }
        keeper.commit(&args.consent)?;
        changes.iter().try_for_each(Change::apply)?;
        Repository::around(&project)
            .filter(|_| !args.undo)
            .inspect(|git| warn_of_git(git, &changes));
    }

    // Only now, so that a line's number is the one that the person will find.
    let obstacles = if args.undo { Vec::new() } else { obstacles(args.host, level, &user) };
    obstacles.iter().for_each(|obstacle| terminal::warning(obstacle));
    let files =
        changes.iter().filter(|change| !change.lines.is_empty() || !change.notes.is_empty());
    let files = files.map(|Change { path, lines, notes, .. }| {
        json!({ "path": path.to_string_lossy(), "changes": lines, "notes": notes })
    });
    let result = json!({
        "host": args.host.name(),
        "changed": is_needed && !args.dry_run,
        "files": files.collect::<Vec<_>>(),
        "declared": keeper.declared(),
        "obstacles": obstacles,
    });
    let is_partial = changes.iter().any(|change| change.is_partial);
    out.result(&result, || match obstacles.is_empty() || args.dry_run {
        true if is_partial => format!("{WARN}Not all is undone.{WARN:#} Edit each server that still goes through remit; `remit declare` shows those whose tokens were moved."),
        true => summary(args, is_needed),
        false => format!("The hooks are written, but {WARN}{} is not held to the receipt{WARN:#} until that is mended.", args.host),
    })?;
    Ok(Exit::success_if(!is_partial))
}

/// Finds the receipt first, since a hook that names none would block every call.
fn keeper(args: &Args, site: &Site, receipt: &ReceiptRef, folder: &Path) -> Result<Keeper> {
    let (tools, server) = (main_tools(args.host), args.host.server());
    let (lapse, is_reached, keeper) = match site.remote(None)? {
        Some(client) => {
            let (receipt, server) = (receipt.text(), server.parse()?);
            let outlook =
                client.outlook(&Prospect { receipt, server, tools, task: None, run: None })?;
            (None, !outlook.reachable.is_empty(), Keeper::absent())
        }
        None => {
            let (home, gate) = site.open()?;
            let held = gate.look(receipt)?;
            warn_of_spelling(args.host, &held);
            let is_reached = tools.iter().any(|tool| held.chain.may_reach(&held.policy, tool));
            let is_asked = !args.consent.is_presumed() && !args.dry_run;
            let wish = (args.move_tokens || !is_asked).then_some(args.move_tokens);
            let lapse = held.lapse().map(|_| held.status());
            (lapse, is_reached, Keeper::new(home, gate, &held, folder, wish)?)
        }
    };
    if let Some(status) = lapse {
        terminal::warning(&format!("receipt {receipt} is {status}, so calls will be blocked"));
    } else if !is_reached {
        terminal::warning(&format!(
            "no rule of {receipt} lets {} read a file or run a command; its tools are `{server}:…`, and `remit new` writes rules for them",
            args.host
        ));
    }
    Ok(keeper)
}

fn warn_of_git(git: &Repository, changes: &[Change]) {
    for Change { path, .. } in
        changes.iter().filter(|own| !own.lines.is_empty() && git.takes(&own.path))
    {
        terminal::warning(&format!(
            "Git does not ignore {}, which now holds this machine's paths; keep it out of commits",
            path.display()
        ));
    }
}

/// A rule or a boundary does not hold at the hook for a tool whose name the host rewrites.
fn warn_of_spelling(host: Host, held: &Held) {
    let rules = held.chain.receipts().flat_map(|receipt| &receipt.scope).map(|rule| &rule.tools);
    let boundaries = held.chain.receipts().flat_map(|receipt| &receipt.boundaries);
    let boundaries = boundaries.chain(&held.policy.boundaries).map(|boundary| &boundary.tools);
    let missed = rules.chain(boundaries).flat_map(|tools| {
        tools.iter().filter_map(|tool| {
            let respelt = host.respelt(tool.as_str())?;
            let is_missed = !tools.iter().any(|other| other.matches(&respelt));
            is_missed.then(|| format!("{} as {respelt}", tool.as_str()))
        })
    });
    let missed = Vec::from_iter(BTreeSet::from_iter(missed)).join(", ");
    if !missed.is_empty() {
        terminal::warning(&format!(
            "{host}'s hooks spell {}; a rule or a boundary needs that spelling too",
            text::shorten(&missed, 400)
        ));
    }
}

fn wiring(args: &Args, site: &Site, receipt: &ReceiptRef) -> Result<Wiring> {
    let text = |path: PathBuf| {
        let text = path.to_str().map(String::from);
        text.with_context(|| format!("the path {} is not UTF-8", path.display()))
    };
    let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let mut env = Vec::new();
    if set("REMIT_HOME").or(set("XDG_DATA_HOME")).is_some() {
        env.push(("REMIT_HOME".into(), text(site::home_folder()?)?));
    }
    env.extend(site.tenant.iter().map(|tenant| ("REMIT_TENANT".into(), tenant.to_string())));
    let key = person::named_agent_key()?;
    env.extend(key.map(|key| (AGENT_KEY_VARIABLE.into(), key.reference().to_string())));
    for name in ["REMIT_GATE", "REMIT_AGENT"] {
        env.extend(set(name).map(|value| (name.into(), value)));
    }
    let hook::Options { wait, instructions_file, skip_prompts } = &args.hook;
    ensure!(
        !skip_prompts || args.host == Host::ClaudeCode,
        "only Claude Code lets a hook skip its prompt; leave out --skip-prompts"
    );
    let instructions = |file: &PathBuf| {
        read_file(file).with_context(|| format!("cannot read {}", file.display()))?;
        text(std::path::absolute(file)?)
    };
    Ok(Wiring {
        host: args.host,
        program: text(program()?)?,
        receipt: receipt.text(),
        instructions: instructions_file.as_ref().map(instructions).transpose()?,
        env,
        wait: *wait,
        skips_prompts: *skip_prompts,
    })
}

/// This program as `PATH` has it, since a package manager's link outlasts the version behind it.
fn program() -> Result<PathBuf> {
    let own = std::env::current_exe()?.canonicalize()?;
    let is_own = |found: &PathBuf| found.canonicalize().is_ok_and(|real| real == own);
    Ok(which::which("remit").ok().filter(|found| found.is_absolute()).filter(is_own).unwrap_or(own))
}

fn review(Change { path, lines, notes, .. }: &Change) -> String {
    let notes = notes.iter().map(|note| format!("note: {note}"));
    let lines: String =
        lines.iter().cloned().chain(notes).map(|line| format!("  {}\n", shown(line))).collect();
    if lines.is_empty() {
        lines
    } else {
        format!("{BOLD}{}{BOLD:#}\n{lines}", shown(path.display()))
    }
}

fn summary(&Args { host, undo, dry_run, user, .. }: &Args, is_needed: bool) -> String {
    let flag = if user { " --user" } else { "" };
    match (is_needed, undo) {
        (false, true) if user => format!("Your settings for {host} have nothing to undo."),
        (false, true) => "This folder has nothing to undo. Your own settings take --user.".into(),
        (false, false) => format!("{host} is already set up so."),
        _ if dry_run => "Nothing was changed.".into(),
        (true, true) => format!("{GOOD}Undone.{GOOD:#} Start {host} again."),
        (true, false) => format!(
            "{GOOD}Done.{GOOD:#} {} To take it out: remit setup {}{flag} --undo",
            match host {
                Host::Codex =>
                    "Codex skips a new hook until you trust it, so start it and do that in /hooks."
                        .into(),
                Host::Gemini => format!(
                    "Start {host} again. It skips hooks in a folder that you have not trusted."
                ),
                _ => format!("Start {host} again."),
            },
            host.name()
        ),
    }
}
