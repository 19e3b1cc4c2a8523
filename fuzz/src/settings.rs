//! A host's settings file, which `setup` edits and puts back. The first part of an input names the host.

use std::fs;
use std::path::PathBuf;

use remit_core::Name;
use remit_hooks::Host;
use remit_hooks::setup::{Broker, Change, Level, Movable, Wiring, obstacles, places};

use crate::world::parts;

struct Willing;

impl Broker for Willing {
    fn declares(&self, _: &Name) -> bool {
        false
    }

    fn take(&mut self, _: &Name, _: &Movable) -> Result<(), String> {
        Ok(())
    }
}

pub fn run(input: &[u8]) {
    let [host, text] = parts(input);
    let Some(host) = str::from_utf8(host).ok().and_then(|name| name.parse::<Host>().ok()) else {
        return;
    };
    let home = PathBuf::from(std::env::var_os("REMIT_FUZZ_SCRATCH").unwrap()).join("settings");
    let (records, project) = (home.join("records"), home.join("project"));
    let wiring = Wiring {
        host,
        program: "/bin/remit".into(),
        receipt: "work".into(),
        instructions: None,
        env: vec![("REMIT_HOME".into(), "/gate".into())],
        wait: 45,
        skips_prompts: false,
    };
    let level = Level::Project(&project);
    for place in &places(host, level, &home) {
        let _ = fs::remove_dir_all(&home);
        // The user's own files could be wherever a variable puts them.
        let path = Change::undo(place, host, &records).map(|change| change.path).ok();
        let Some(path) = path.filter(|path| path.starts_with(&project)) else { continue };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        let install = || Change::install(place, &wiring, &records, &mut Willing);
        let Some(change) = install().ok().filter(|change| !change.lines.is_empty()) else {
            continue;
        };
        change.apply().unwrap();
        obstacles(host, level, &home);
        assert_eq!(install().unwrap().lines, [""; 0], "a second time changes nothing");
        Change::undo(place, host, &records).unwrap().apply().unwrap();
        assert_eq!(fs::read(&path).unwrap(), text, "undoing restores each byte");
    }
}
