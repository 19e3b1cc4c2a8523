//! `remit run`, with real programs under the real kernel, as root and as an ordinary user.

mod files;
mod gate;
mod limits;
mod network;
mod pins;
mod processes;
mod rehearsing;

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::has;
use crate::wire::{Wire, eventually};
use crate::world::{REMIT, Ran, World};

const NOBODY: u32 = 65534;
const ENV: &str = "[[boundaries]]\ntool = '*'\nany_arg = { glob = '**/.env' }\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Root,
    Ordinary,
}

/// A world in which all is done by one user. Commands start in its folder `work`.
struct Site {
    world: World,
    who: Who,
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs a test once for each user.
fn both(test: impl Fn(&mut Site)) {
    for who in [Who::Root, Who::Ordinary] {
        println!("as {who:?}");
        test(&mut Site::new(who));
    }
}

impl Site {
    fn new(who: Who) -> Self {
        let mut world = World::empty();
        world.write("work/a.txt", "inside\n");
        world.write("outside/b.txt", "private\n");
        fs::create_dir(world.path("user")).unwrap();
        // Another user may have no way to the build's folder.
        fs::create_dir(world.path("bin")).unwrap();
        let own = world.path("bin/remit");
        fs::hard_link(REMIT, &own).or_else(|_| fs::copy(REMIT, &own).map(drop)).unwrap();
        world.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", world.path("bin"))));
        world.env.push(("LC_ALL".into(), "C.UTF-8".into()));
        let site = Self { world, who };
        site.remit("init --no-passphrase").exits(0);
        site
    }

    /// Root is the real one if the tests run as root, and otherwise that of a user namespace.
    fn command(&self, words: &[&str]) -> Command {
        let prefix: &[&str] =
            if self.who == Who::Root && !is_root() { &["unshare", "-Ur"] } else { &[] };
        let words = [prefix, words].concat();
        let mut command = self.world.command(words[0]);
        command.args(&words[1..]).current_dir(self.world.path("work")).env_remove("TMPDIR");
        if self.who == Who::Ordinary && is_root() {
            let mut give = self.world.command("/usr/bin/find");
            give.args([
                ".",
                "-path",
                "./bin/remit",
                "-prune",
                "-o",
                "-exec",
                "chown",
                "-fh",
                "65534:65534",
                "{}",
                "+",
            ]);
            give.output().unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn remit(&self, words: &str) -> Ran {
        let words: Vec<_> = ["remit"].into_iter().chain(words.split_whitespace()).collect();
        Ran::of(&mut self.command(&words), b"")
    }

    /// Grants `work`, which can write the folder of that name and has these further lines.
    fn grant(&self, more: &str) -> &Self {
        self.grant_only(&format!("write = ['work']\n{more}"))
    }

    fn grant_only(&self, sandbox: &str) -> &Self {
        self.world
            .write("work.toml", format!("expires = '1h'\npin_tools = false\n[sandbox]\n{sandbox}"));
        self.remit("grant ../work.toml --yes").exits(0);
        self
    }

    fn confined(&self, words: &[&str]) -> Command {
        self.command(&[&["remit", "run", "--receipt", "work", "--"], words].concat())
    }

    fn run(&self, words: &[&str]) -> Ran {
        Ran::of(&mut self.confined(words), b"")
    }

    fn sh(&self, script: &str) -> Ran {
        self.run(&["sh", "-ec", script])
    }

    fn unconfined(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(&["sh", "-ec", script]), b"")
    }

    /// Each line fails inside, with these words, and is not stopped for a slip in the line itself.
    #[track_caller]
    fn refuses(&self, lines: &[(&str, &str)]) {
        for (line, complaint) in lines {
            let ran = self.sh(&format!("echo started; {line}"));
            assert!(
                ran.code != 0 && ran.out.starts_with("started") && ran.err.contains(complaint),
                "{line}: {ran:?}"
            );
            assert!(!ran.out.contains("private"), "{line}: {ran:?}");
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.world.path(name)).unwrap()
    }

    fn has(&self, name: &str) -> bool {
        fs::exists(self.world.path(name)).unwrap()
    }

    /// The decisions about one tool, as `remit log` gives them.
    fn decisions(&self, tool: &str) -> Vec<Value> {
        let mut lines = self.remit("log --json").exits(0).lines();
        lines.retain(|line| line["tool"] == tool);
        lines
    }

    /// What the last start logged as applied, from an export that passes its audit.
    fn applied(&self) -> Value {
        self.unconfined("cd ..; remit trust >trust.json; remit export --out all.jsonl; remit audit all.jsonl --trust trust.json").exits(0);
        let export = self.read("all.jsonl");
        let line = export.lines().rfind(|line| line.contains(r#""launch":"#)).unwrap();
        let rest = line.split_once(r#""launch":"#).unwrap().1;
        serde_json::Deserializer::from_str(rest).into_iter().next().unwrap().unwrap()
    }
}
