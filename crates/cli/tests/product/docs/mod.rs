//! The manual, held to the binary.

mod command_lines;
#[cfg(target_os = "linux")]
mod following;
mod help;
mod links;
mod page;
mod promises;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod typing;

pub(crate) use help::listed;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Fails with every fault at once, so that one run shows all that needs mending.
#[track_caller]
fn none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
