//! Confinement by the Linux kernel. On other systems this crate is empty.
//!
//! A run is three processes besides the command:
//!
//! - The *front* is what the shell started. It passes signals in, and stops and ends as the command does.
//! - The *supervisor* holds the gate, the proxy and the servers. It has a session of its own, so that
//!   neither the terminal nor the command can stop it while the command goes on.
//! - *Init* is process 1 inside. It applies the protections, and all inside ends with it. It ends when
//!   either of the other two does.

#![cfg(target_os = "linux")]

mod base;
mod case;
mod cell;
mod channel;
mod crowd;
mod error;
mod filter;
mod front;
mod grants;
mod init;
mod layout;
mod lsm;
mod mounts;
mod proxy;
mod request;
mod resolve;
mod restrict;
mod search;
mod sys;

pub use cell::{Inside, Ready, Running, Vacant, split};
pub use crowd::serve;
pub use error::SandboxError;
pub use layout::{Layout, Terms, Wishes};
pub use proxy::{Proxy, Warden};
