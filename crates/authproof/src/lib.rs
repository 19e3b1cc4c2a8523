//! What the AuthProof JavaScript and Python SDKs sign: checking it, and drafting a scope from it.
//!
//! Those SDKs accept whichever key an artifact carries. Here the caller says whose keys count.
//! Nothing reads a file or a clock, and no artifact gives authority at a gate.

mod artifact;
mod batch;
mod chain;
mod commitment;
mod dialect;
mod flow;
mod import;
mod inspection;
mod log;
mod manifest;
mod members;
mod neighbours;
mod normal;
mod receipt;
mod revocation;
mod schema;
mod signature;
mod token;

pub use artifact::{Artifact, Beside, Finding, Mismatch};
pub use import::{Draft, ImportError};
pub use inspection::{Pins, Signers};
