//! How long a confined process tree outlasts its receipt.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use remit_gate::now;

use crate::race::slowest;
use crate::workload::Installation;

const ROUNDS: u64 = 20;
/// Every process ignores SIGTERM and holds the output open, and one has left the session.
const TREE: &str = "trap '' TERM; sleep 20 & setsid sleep 20 & echo up; wait";

pub fn run(scratch: &Path, remit: &Path) -> Result<()> {
    let Installation { gate, folder, .. } = Installation::new(scratch, "")?;
    let (home, remit) = (folder.path().canonicalize()?, remit.canonicalize()?);
    let project = tempfile::tempdir_in(scratch)?;
    let command = |words: &str| {
        let mut command = Command::new(&remit);
        command.env("REMIT_HOME", &home).current_dir(&project).args(words.split(' '));
        command
    };
    let sign = |words: &str| {
        ensure!(command(words).arg("--yes").output()?.status.success(), "`remit {words}` failed");
        Ok(())
    };
    // `end` returns once the receipt has ended, and gives the time at which it did.
    let outlasts = |life: &str, reason: &str, end: &dyn Fn() -> Result<Instant>| {
        let scope = format!("expires = '{life}'\n[sandbox]\nread = ['.']\nexec = ['/usr']");
        fs::write(project.path().join("brief.toml"), scope)?;
        sign("grant brief.toml")?;
        let mut run = command("run --quiet --receipt brief -- sh -c");
        let mut run = run.arg(TREE).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(run.stdout.take().context("no stdout")?);
        ensure!(output.read_line(&mut String::new())? > 0, "the command did not start");
        let ended = end()?;
        output.read_to_end(&mut Vec::new())?;
        let (time, said) = (ended.elapsed(), String::from_utf8(run.wait_with_output()?.stderr)?);
        ensure!(said.contains(reason), "it ended for another cause: {said}");
        Ok(time)
    };

    // Each round meets the gate's periodic look at another phase.
    let revoked = (0..ROUNDS).map(|round| {
        outlasts("1h", "RECEIPT_REVOKED", &|| {
            thread::sleep(Duration::from_millis(200 + 10 * round));
            let start = Instant::now();
            sign("revoke brief").map(|()| start)
        })
    });
    let second = Duration::from_secs(1);
    slowest("From `remit revoke` to a run's end", &revoked.collect::<Result<Vec<_>>>()?, second);
    let expired = (0..ROUNDS).map(|round| {
        outlasts(&format!("{}ms", 1000 + 10 * round), "RECEIPT_EXPIRED", &|| {
            let expires = gate.look(&"brief".parse()?)?.receipt().time_window.not_after;
            let end = Instant::now()
                + Duration::from_millis((expires.millis() - now().millis()).try_into()?);
            thread::sleep(end.saturating_duration_since(Instant::now()));
            Ok(end)
        })
    });
    slowest("From expiry to a run's end", &expired.collect::<Result<Vec<_>>>()?, second);
    Ok(())
}
