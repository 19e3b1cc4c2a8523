//! A log that others can hold to its word: witnesses, timestamps, tiles, monitors and erasure.

mod clocks;
mod erasure;
mod faults;
pub(crate) mod outsiders;
mod protocol;
mod restoring;
mod tiles;
mod timestamps;
mod witnessed;

use std::fs;

use serde_json::{Value, json};

use crate::world::{Ran, World};

const ECHO: &str = "[[writes]]\ntool = 's:echo'\n";

fn echo(text: &str) -> Value {
    json!({ "tool": "s:echo", "arguments": { "text": text } })
}

impl World {
    fn log_key(&self) -> String {
        self.run("transparency --json").exits(0).json()["key"].as_str().unwrap().into()
    }

    /// Puts a copy of one folder in the place of another, as a backup or a restore does.
    fn copy_over(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        Ran::of(self.command("cp").args(["-r", from, to]), b"").exits(0);
    }

    /// Exports the log anew, and audits it with the trust file as it is.
    fn audit_with(&self, options: &str) -> Ran {
        self.run("export --out all.jsonl").exits(0);
        self.run(&format!("audit all.jsonl --trust trust.json {options}"))
    }
}
