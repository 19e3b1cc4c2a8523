//! A hook's event, as each host could have sent it.

use remit_core::{Action, canonical};
use remit_hooks::{Event, Host};
use serde_json::json;

use crate::world::{assert_visible, parsed};

pub fn run(input: &[u8]) {
    for host in Host::ALL {
        let Some(seen) = read(host, input) else { continue };
        // Neither the order of members nor the spelling of strings changes what is decided.
        let Some(value) = parsed(input) else { continue };
        let pretty = serde_json::to_vec_pretty(&value).unwrap();
        for same in [pretty, canonical::to_string(&value).into()] {
            assert_eq!(read(host, &same).as_ref(), Some(&seen));
        }
    }
}

fn read(host: Host, input: &[u8]) -> Option<String> {
    let event = Event::read(host, input).inspect_err(|error| assert_visible(&error.to_string()));
    let (sighting, key) = match event.ok()? {
        Event::Before(sighting, key) => (sighting, Some(key)),
        Event::Echo(sighting) => (sighting, None),
        Event::After(key, status, _) => return Some(format!("{key} {status:?}")),
        Event::Elsewhere => return Some(String::new()),
    };
    let logged = canonical::to_string(&json!(sighting.action));
    let back: Action = serde_json::from_value(parsed(logged.as_bytes()).unwrap()).unwrap();
    assert_eq!(back.digest(), sighting.action.digest(), "an auditor reads the same call");
    let Some(call) = sighting.action.call() else { return Some(format!("{key:?}")) };
    let is_other = |other: &Host| call.tool().starts_with(&format!("{}:", other.server()));
    assert!(!Host::ALL.iter().filter(|other| **other != host).any(is_other), "{}", call.tool());
    Some(format!("{key:?} {logged} {:?}", sighting.cwd))
}
