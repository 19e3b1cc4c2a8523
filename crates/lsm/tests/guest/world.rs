//! A fresh installation that belongs to an ordinary user, and that root has pinned.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const USER: u32 = 1000;
pub(crate) const PIN: &str = "/etc/remit/lsm/test.json";

pub(crate) struct World(TempDir);

/// A shell that is given one line at a time.
pub(crate) struct Shell {
    pub(crate) child: Child,
    output: BufReader<ChildStdout>,
}

impl World {
    pub(crate) fn new() -> Self {
        require_guest();
        let world = Self(tempfile::Builder::new().prefix("a world").tempdir_in("/srv").unwrap());
        std::os::unix::fs::chown(world.0.path(), Some(USER), Some(USER)).unwrap();
        world.sh("chmod 755 . && mkdir -p work/.git/hooks docs tools private
            echo note >docs/note && echo secret >private/key && remit init --no-passphrase");
        fs::create_dir_all(Path::new(PIN).parent().unwrap()).unwrap();
        fs::write(PIN, world.sh("remit trust")).unwrap();
        world
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// A line of shell, as the user.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.0.path()).uid(USER).gid(USER);
        command.env("REMIT_HOME", self.path("home")).env("HOME", self.path("private"));
        command
    }

    #[track_caller]
    pub(crate) fn sh(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// The exit status and the complaint of a line that fails.
    pub(crate) fn failure(&self, line: &str) -> (i32, String) {
        let Output { status, stderr, .. } = self.command(line).output().unwrap();
        (status.code().unwrap(), String::from_utf8(stderr).unwrap())
    }

    /// Grants `work`, with these lines under `[sandbox]`.
    pub(crate) fn grant(&self, sandbox: &str) {
        let scope = format!("expires = '1h'\n[sandbox]\n{sandbox}");
        fs::write(self.path("work.toml"), scope).unwrap();
        self.sh("remit grant work.toml --yes");
    }

    pub(crate) fn log(&self, kind: &str) -> Vec<Value> {
        let lines = self.sh("remit log --json");
        let entries = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["kind"] == kind).collect()
    }

    /// The operation and the target of each denial that the log lists.
    pub(crate) fn denials(&self) -> Vec<String> {
        let brief = |entry: &Value| {
            let [operation, target] =
                ["operation", "target"].map(|name| &entry["denied"]["attempt"][name]);
            Some(format!(
                "{} {}",
                operation.as_str()?,
                target.as_str()?.replace(&self.path(""), "")
            ))
        };
        self.log("kernel-denial").iter().filter_map(brief).collect()
    }

    pub(crate) fn audit(&self) {
        self.sh("remit trust >trust && remit export --out all && remit audit all --trust trust");
    }
}

impl Shell {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut shell = Self { output: BufReader::new(child.stdout.take().unwrap()), child };
        shell.allows(&["true"]);
        shell
    }

    /// What a line prints if it succeeds, and if it fails.
    pub(crate) fn run(&mut self, line: &str) -> Result<String, String> {
        writeln!(self.child.stdin.as_mut().unwrap(), "({line}) 2>&1; echo \"=$?\"").unwrap();
        let mut printed = String::new();
        for line in (&mut self.output).lines() {
            match line.unwrap().as_str() {
                "=0" => return Ok(printed),
                status if status.starts_with('=') => return Err(printed),
                text => printed += text,
            }
        }
        panic!("the shell ended at {line}: {printed}")
    }

    #[track_caller]
    pub(crate) fn allows(&mut self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.run(line).err(), None, "{line}");
        }
    }

    /// With the error that the program gives, so that a mistyped line does not pass.
    #[track_caller]
    pub(crate) fn refuses(&mut self, lines: &[&str]) {
        for line in lines {
            let ran = self.run(line);
            assert!(
                ran.as_ref().is_err_and(|why| why.contains("not permitted")),
                "{line}: {ran:?}"
            );
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// These tests change the whole machine.
pub(crate) fn require_guest() {
    let boot = fs::read_to_string("/proc/cmdline").unwrap();
    assert!(boot.contains("remit.test_guest"), "run this with scripts/test-lsm");
}

/// The cgroups and the folders of pins that exist.
pub(crate) fn cells() -> usize {
    let entries = ["/sys/fs/cgroup/remit", "/sys/fs/bpf/remit"].map(fs::read_dir);
    entries
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.as_ref().unwrap().path().is_dir())
        .count()
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let pause = |_| std::thread::sleep(Duration::from_millis(100));
    assert!((0..1200).map(pause).any(|()| holds()), "it never happened");
}
