//! The product, through its real binary, against real MCP servers and clients.

#![cfg(test)]

mod announcing;
mod approvals;
mod auditing;
mod authproof;
mod bridging;
mod capped;
mod commands;
mod compatibility;
#[cfg(target_os = "linux")]
mod confined;
mod credentials;
mod custody;
mod deciding;
mod declaring;
mod delegation;
mod discovery;
mod docs;
#[cfg(target_os = "linux")]
mod enclaves;
mod exercise;
mod fieldops;
mod forgery;
mod gateway;
mod gateway_ending;
mod gateway_refusals;
mod hooks;
mod http_endpoint;
mod http_upstream;
mod insight;
mod keys;
mod manual;
mod model;
mod oauth_inbound;
mod oauth_refusals;
mod oauth_upstream;
mod pins;
mod pipe;
mod races;
mod real_clients;
mod remote;
mod risk;
mod safescript;
mod scripted;
mod served;
mod server;
mod shell;
mod shell_against_shells;
mod storage;
mod stores;
mod transparency;
mod wire;
mod world;

/// A file that `scripts/test` installs or the tests bring along.
fn component(name: &str) -> String {
    let path = format!("{}/../../tests/components/{name}", env!("CARGO_MANIFEST_DIR"));
    assert!(std::fs::exists(&path).unwrap(), "{name} is missing; run scripts/test");
    path
}

#[track_caller]
fn has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
