//! `remit new`: a scope to start from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use remit_core::Name;
use remit_hooks::Host;
use remit_hooks::starter::{Repository, Starter, Work};
use serde_json::json;

use crate::terminal::{self, GOOD, Output, shown};
use crate::{Exit, scope_file, site};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What the agent is to do in the project in this folder
    #[arg(value_enum)]
    work: Choice,
    /// Write rules for this agent alone, and let it run in the sandbox: claude-code, codex, cursor or gemini
    #[arg(long, value_name = "HOST")]
    host: Vec<Host>,
    /// The receipt's name [default: this folder's]
    #[arg(long)]
    name: Option<Name>,
    /// The file to write, which must not exist; `-` is stdout
    #[arg(long, short, value_name = "FILE", default_value = "scope.toml")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    /// Read it, and change nothing
    Review,
    /// Edit it, test it and commit
    Edit,
}

pub(crate) fn run(args: &Args, out: Output) -> Result<Exit> {
    let project = std::env::current_dir()?;
    let home = PathBuf::from(remit_gate::user_home().context("there is no home folder; set HOME")?);
    ensure!(
        !home.canonicalize().unwrap_or(home.clone()).starts_with(&project),
        "a scope for {} would take in your whole home folder; run this in a project's",
        project.display()
    );
    let own = project.file_name().and_then(|name| Name::nearest(&name.to_string_lossy()));
    let name = args.name.clone().or(own).context("this folder's name is no name; pass --name")?;
    let file = (args.out != Path::new("-")).then(|| real(&args.out)).transpose()?;
    let repository = Repository::around(&project);
    let starter = Starter {
        work: match args.work {
            Choice::Review => Work::Review,
            Choice::Edit => Work::Edit,
        },
        name: &name,
        hosts: &args.host,
        project: &project,
        repository: repository.as_ref(),
        file: file.as_deref(),
        home: &home,
        keys: &site::home_folder()?,
        program: &std::env::current_exe()?,
        find_program: &scope_file::find_program,
    };
    let text = starter.text();
    warn_of_git(&starter);
    let Some(file) = &file else {
        out.result(&json!({ "name": name, "scope": text }), || text.trim_end().into())?;
        return Ok(Exit::Success);
    };
    scope_file::create(&args.out, &text)?;
    for folder in starter.build_folders() {
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    for folder in starter.host_folders() {
        // It will hold the agent's login.
        let made = remit_files::create_private_folder(&folder);
        made.with_context(|| format!("cannot make {}", folder.display()))?;
    }
    for (file, empty) in
        starter.host_files().iter().filter(|(file, _)| file.symlink_metadata().is_err())
    {
        let made = remit_files::create_private(file, empty.as_bytes());
        made.with_context(|| format!("cannot make {}", file.display()))?;
    }

    out.result(&json!({ "name": name, "file": file.to_string_lossy() }), || advice(args, &name))?;
    Ok(Exit::Success)
}

fn advice(args: &Args, name: &Name) -> String {
    let word = |text: &str| shown(shlex::try_quote(text).unwrap_or(text.into()));
    let (file, name) = (word(&args.out.to_string_lossy()), word(name.as_str()));
    let (host, command, note) = match args.host.first() {
        // Codex cannot build its own sandbox inside another.
        Some(Host::Codex) => ("codex", "codex --sandbox danger-full-access", ""),
        Some(host) => (host.name(), host.program(), ""),
        None => ("HOST", "COMMAND", " To run an agent in its sandbox, write it with --host HOST."),
    };
    let (note, run) = match cfg!(linux) {
        true => (note, format!("\n  remit run --receipt {name} -- {command}")),
        false => (" Its [sandbox] holds only on Linux.", String::new()),
    };
    format!(
        "{GOOD}Wrote{GOOD:#} {file}.{note} Read it, and then:\n  remit grant {file}\n  remit setup {host} --receipt {name}{run}"
    )
}

/// Where Git will fail under the scope, or give away what it hides.
fn warn_of_git(starter: &Starter<'_>) {
    let Some(repository) = starter.repository else { return };
    if starter.work_tree().is_none() {
        return terminal::warning(&format!(
            "the repository at {} takes in your home folder, so the sandbox does not show it and Git will not work there",
            repository.top.display()
        ));
    }
    for file in repository.tracked_secrets() {
        terminal::warning(&format!(
            "Git tracks {file}, which the scope hides: the agent can read it from the history, and `git add -A` will fail in the sandbox; take it out of Git and change its secrets, or take it out of the scope"
        ));
    }
    for file in repository.unignored_secrets() {
        terminal::warning(&format!(
            "Git does not ignore {file}, which the scope hides, so `git add -A` will fail in the sandbox; add it to .gitignore"
        ));
    }
}

/// The file in its real folder, from which `grant` will read its relative paths.
fn real(file: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(file)?;
    let folder = whole.parent().unwrap_or(&whole).canonicalize();
    let folder = folder.with_context(|| format!("cannot write {}", file.display()))?;
    Ok(folder.join(whole.file_name().unwrap_or_default()))
}
