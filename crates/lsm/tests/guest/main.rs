//! The loader against a real kernel, and all else that needs a machine of its own.
//! `scripts/test-lsm` runs this as root in a virtual machine.
#![cfg(test)]

mod alone;
mod disks;
mod held;
mod kernel;
mod layered;
mod manual;
mod tokens;
mod world;
