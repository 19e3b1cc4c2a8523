//! One hook call as a whole process, with its durable decision, beside a Rust program that does nothing.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};
use serde_json::{Value, json};

use crate::race::{Target, race, repeat, row};
use crate::workload::{ALLOWED_LIMIT, Installation, arguments, scope};

const RULES: usize = 20;
/// Enough for each batch to include the hook that folds the journal into the store.
const BATCH: usize = 20;

pub fn run(scratch: &Path, remit: &Path) -> Result<()> {
    // No connection stays open, since that would spare each hook the recovery of the journal.
    let Installation { gate, folder, .. } = Installation::new(scratch, &scope(0..RULES))?;
    drop(gate);
    let (home, remit) = (folder.path().canonicalize()?, remit.canonicalize()?);
    let project = tempfile::tempdir_in(scratch)?;
    let project = project.path().canonicalize()?;
    fs::write(project.join("Cargo.toml"), "")?;
    let command = |words: &str| {
        let mut command = Command::new(&remit);
        command.env("REMIT_HOME", &home).current_dir(&project).args(words.split(' '));
        command
    };
    for words in ["new edit --name starter", "grant scope.toml --yes"] {
        ensure!(command(words).output()?.status.success(), "`remit {words}` failed");
    }

    let event = |tool: String, input: Value| {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "bench", "tool_use_id": "CALL",
            "cwd": project, "tool_name": tool, "tool_input": input,
        });
        event.to_string()
    };
    let call = event(format!("mcp__s__tool_{}", RULES - 1), arguments(RULES, ALLOWED_LIMIT));
    let line =
        event("Bash".into(), json!({ "command": "cargo test --workspace 2>&1 | tail -n 30" }));
    let batch = |mut command: Command, event: String| {
        let mut calls = 0;
        move || {
            repeat(BATCH, || {
                calls += 1;
                let id = format!("{}-{calls}", event.len());
                assents(&mut command, &event.replace("CALL", &id))
            })
        }
    };
    let empty = std::env::current_exe()?.with_file_name("empty");
    [&remit, &empty].into_iter().try_for_each(|program| forget(program))?;
    let [ours, starter, floor] = race([
        &mut batch(command("hook claude-code --receipt bench"), call.clone()),
        &mut batch(command("hook claude-code --receipt starter"), line),
        &mut batch(Command::new(empty), call),
    ])?;
    let floor = ("an empty Rust program", floor);
    row("One hook call, 20 rules", ours, floor, Target::AtMost(5.0));
    row("The same, a shell line under `remit new edit`", starter, floor, Target::None);
    Ok(())
}

/// Has the kernel read a program back from the disk, as it does after a restart. One that was just written
/// is in larger pieces of memory, and starts sooner.
fn forget(program: &Path) -> Result<()> {
    let file = fs::File::open(program)?;
    file.sync_all()?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

/// To Claude Code, silence with status 0 is assent.
fn assents(command: &mut Command, event: &str) -> Result<()> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    // The empty program may have ended already. A hook that got no event would refuse.
    let _ = child.stdin.take().context("no stdin")?.write_all(event.as_bytes());
    let output = child.wait_with_output()?;
    ensure!(output.status.success() && output.stdout.is_empty(), "the call was refused");
    Ok(())
}
