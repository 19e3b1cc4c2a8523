//! The fuzz targets, in one binary so that they are linked once. `REMIT_FUZZ_TARGET` picks one.

#![no_main]

mod authproof;
mod bearer;
mod events;
mod exports;
mod hooks;
mod http;
mod installation;
mod loopback;
mod mcp;
mod model;
mod notes;
mod others;
mod records;
mod safescript;
mod scope;
mod settings;
mod shell;
mod webauthn;
mod world;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("REMIT_FUZZ_TARGET").unwrap().as_str() {
        "authproof" => authproof::run,
        "bearer" => bearer::run,
        "events" => events::run,
        "exports" => exports::run,
        "hooks" => hooks::run,
        "http" => http::run,
        "mcp" => mcp::run,
        "model" => model::run,
        "notes" => notes::run,
        "others" => others::run,
        "records" => records::run,
        "safescript" => safescript::run,
        "scope" => scope::run,
        "settings" => settings::run,
        "shell" => shell::run,
        "webauthn" => webauthn::run,
        other => panic!("there is no target {other}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
