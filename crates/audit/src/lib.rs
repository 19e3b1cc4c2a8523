//! The export format, and its offline check. Nothing here needs a store or a private key.

mod clock;
mod erasures;
pub mod export;
mod family;
pub mod inclusion;
mod integrity;
mod launches;
pub mod proof;
mod replay;
mod report;
mod rerun;
mod results;
mod vouching;

use std::io::{self, BufRead, Read};

use remit_core::json::{self, Bounds};
use remit_core::{Trust, limits};
use remit_tlog::Checkpoint;

pub use clock::{Outside, Wait};
pub use erasures::{Erased, Gap};
pub use report::{Fault, Finding, ReceiptSummary, Report, Tally};
pub use rerun::{Derived, Listener, Rerun};
pub use vouching::{Cosigner, Shortfall, Vouched};

use integrity::{Integrity, Item};
use replay::Replay;

/// What an auditor asks of an export, beyond the trust file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// A checkpoint that was kept earlier, and that the export must extend.
    pub against: Option<Checkpoint>,
    /// The seconds within which outsiders must have seen each entry.
    pub max_wait: Option<u64>,
}

/// Checks an export against pinned keys, a line at a time.
///
/// Memory grows with the number of receipts, requests, and calls that await an outcome or a check, and not with
/// the number of entries. The only error is a failure to read; all else is in the report.
pub fn audit(mut export: impl BufRead, trust: &Trust, terms: Terms) -> io::Result<Report> {
    let mut integrity = Integrity::new(trust, terms.against.map(|earlier| earlier.size));
    let mut replay = Replay::new(trust, terms);
    let (mut text, mut line) = (Vec::new(), 0);
    loop {
        text.clear();
        if export.by_ref().take(limits::LINE_BYTES as u64 + 1).read_until(b'\n', &mut text)? == 0 {
            break;
        }
        line += 1;
        if text.trim_ascii().is_empty() {
            continue;
        }
        let value = if text.len() > limits::LINE_BYTES {
            Err(Fault::TooLong)
        } else {
            json::parse(&text, Bounds::RECORD).map_err(|error| match text.last() {
                Some(b'\n') if text.trim_ascii() == b"{" => Fault::Spread,
                Some(b'\n') => Fault::Unreadable(error.to_string()),
                _ => Fault::CutInLine,
            })
        };
        match value
            .map_err(|fault| Finding { line, fault })
            .and_then(|value| integrity.read(line, value))
        {
            Ok(Item::Entry(header, leaf, record)) => replay.step(line, (&header, leaf), record),
            Ok(Item::Milestone(size, signed)) => replay.milestone(line, size, signed),
            Ok(Item::Opening(policies)) => replay.own_policies = policies,
            Ok(Item::Head) => {}
            Err(finding) => return Ok(Report::altered(finding)),
        }
    }
    Ok(integrity.finish(line).map_or_else(Report::altered, |sealed| replay.finish(sealed)))
}
