//! What an audit found.

use remit_core::{AdmitError, Digest, Name, Time, Verdict, VerifyError, limits, text};
use remit_tlog::CheckpointError;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::{Erased, Outside, Shortfall, Wait};

/// The result of an audit.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Whether the export is whole and nothing in it breaks a rule.
    pub valid: bool,
    /// Whether the export is exactly what the log signed. If not, the first alteration is the only
    /// finding and nothing is counted, since no other line can be laid at the gate's door.
    pub intact: bool,
    /// The first faults.
    pub findings: Vec<Finding>,
    /// How many faults there are in all.
    pub faults: u64,
    /// The receipt that the export is about, unless it is of the whole log.
    pub receipt: Option<Digest>,
    /// The size of the log when the export was made.
    pub log_size: u64,
    /// The root of its tree.
    pub root: Option<Digest>,
    /// When the export was made, by the gate's clock.
    pub exported_at: Option<Time>,
    /// The number of entries in the export.
    pub entries: u64,
    /// The decisions that were replayed.
    pub decisions: Tally,
    /// Approvals that calls used. The replay shows that none was used twice.
    pub approvals_used: u64,
    /// Calls that the gateway let through, whose outcome is unknown and that nobody has reconciled.
    pub unknown_outcomes: u64,
    /// Launches whose evidence was verified again, by what it rests on.
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub launches: std::collections::BTreeMap<remit_core::Voucher, u64>,
    /// The receipts, oldest first.
    pub receipts: Vec<ReceiptSummary>,
    /// The roots that the owner erased, with what could not be replayed of each.
    pub erased: Vec<Erased>,
    /// What witnesses and the timestamp authority signed.
    pub outside: Outside,
    /// The size of the earlier checkpoint that the export was held against.
    pub against: Option<u64>,
}

impl Report {
    pub(crate) fn altered(finding: Finding) -> Self {
        Self { findings: vec![finding], faults: 1, ..Self::default() }
    }
}

/// Decisions, by verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// Allowed.
    pub allow: u64,
    /// Held for approval.
    pub ask: u64,
    /// Denied.
    pub deny: u64,
}

impl Tally {
    pub(crate) fn count(&mut self, verdict: &Verdict) {
        *match verdict {
            Verdict::Allow { .. } => &mut self.allow,
            Verdict::Ask { .. } => &mut self.ask,
            Verdict::Deny { .. } => &mut self.deny,
        } += 1;
    }
}

/// One receipt of an export.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceiptSummary {
    /// Its id.
    pub id: Digest,
    /// Its name.
    pub name: Name,
    /// The policy's name for its signer.
    pub signer: Option<Name>,
    /// The receipt that it narrows.
    pub parent: Option<Digest>,
    /// Its entry.
    pub entry: u64,
    /// When it was revoked.
    pub revoked_at: Option<Time>,
    /// The entry of its widest revocation.
    #[serde(skip)]
    pub revoked_by: Option<u64>,
    /// The decisions under it.
    pub decisions: Tally,
}

/// A fault, and the line of the export that shows it.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct Finding {
    /// The line, from 1.
    pub line: u64,
    /// What is wrong there.
    pub fault: Fault,
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut finding = to.serialize_struct("Finding", 2)?;
        finding.serialize_field("line", &self.line)?;
        finding.serialize_field("message", &self.fault.to_string())?;
        finding.end()
    }
}

/// What can be wrong with an export, or with the log that it shows.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Fault {
    #[error("the file is empty")]
    Empty,
    #[error("it is longer than {} MiB", limits::LINE_BYTES >> 20)]
    TooLong,
    #[error("it cannot be read: {}", text::visible(&text::shorten(.0, 300)))]
    Unreadable(String),
    #[error("an entry is spread over several lines, as `jq` prints it; `jq -c` keeps each on one")]
    Spread,
    #[error("it is not the opening of an export: {0}")]
    NoOpening(String),
    #[error("{0}; the line was changed, or the trust file is for another log")]
    Checkpoint(CheckpointError),
    #[error("it was changed: its contents do not match its hash")]
    Edited,
    #[error(
        "entry {found} is here, where entry {expected} belongs; a line was dropped, added or moved"
    )]
    OutOfPlace { expected: u64, found: u64 },
    #[error(
        "it is number {found} of its stream, where number {expected} belongs; a line was dropped, added or moved"
    )]
    Gap { expected: u64, found: u64 },
    #[error("it comes earlier in the log than the line before it; a line was added or moved")]
    OutOfOrder,
    #[error("its hash is not the one that line {next} follows; one of the two was changed")]
    Unchained { next: u64 },
    #[error("it is not in the tree that the log signed")]
    NotIncluded,
    #[error("it does not belong in this export")]
    Foreign,
    #[error("the policy that comes before it is missing; a line was dropped or moved")]
    NoFirstPolicy,
    #[error(
        "it names another receipt or tenant than the one on line {next}; one of the two was changed"
    )]
    OtherReceipt { next: u64 },
    #[error(
        "the signed head ends its stream with another entry; this line or an earlier one was changed"
    )]
    WrongEnd,
    #[error(
        "the head lists {listed} entries, but {found} come before it; lines were dropped or added"
    )]
    WrongCount { listed: u64, found: u64 },
    #[error("the entries before it do not make the tree that the log signed")]
    WrongRoot,
    #[error("the head is not valid: {0}")]
    Head(VerifyError),
    #[error("it is not the opening that the head signs")]
    OtherOpening,
    #[error("it was added after the signed head")]
    AfterHead,
    #[error("the export is cut off here: the signed head that closes it is missing")]
    CutOff,
    #[error("the export is cut off in the middle of this line")]
    CutInLine,
    #[error(
        "the checkpoints before it are not those that it signs; a line was changed, dropped or added"
    )]
    OtherMilestones,
    #[error("its record was removed, and no erasure that the owner signed accounts for that")]
    NoErasure,

    #[error(
        "the log's first {0} entries are not those of the earlier checkpoint: it was rewritten or forked"
    )]
    Forked(u64),
    #[error(
        "the log has {found} entries, and had {kept} at the earlier checkpoint: it was rolled back, or the export is older"
    )]
    RolledBack { kept: u64, found: u64 },
    #[error(
        "nothing here links the earlier checkpoint to this one; ask for an export made with `--against` that checkpoint"
    )]
    Unlinked,
    #[error(transparent)]
    Shortfall(Shortfall),
    #[error(transparent)]
    Countersignature(CheckpointError),
    #[error("it is dated {claimed}, but was not yet in the log that {by} saw at {seen}")]
    Backdated { claimed: Time, by: String, seen: Time },
    #[error("entry {entry} is dated {claimed}, but {by} had seen it at {seen}")]
    Postdated { entry: u64, claimed: Time, by: String, seen: Time },
    #[error("entry {} was first seen by outsiders {} seconds after its own time", .0.entry, .0.seconds)]
    SeenLate(Wait),
    #[error("no outsider has seen the entries from {0} on, so their times are the gate's word")]
    NeverSeen(u64),
    #[error("its checkpoint does not hold the root receipt that it confirms")]
    FalseConfirmation,
    #[error("it comes after its receipt was erased")]
    AfterErasure,

    #[error("its time is earlier than that of the entry before it")]
    ClockWentBack,
    #[error("this {0} is filed under another stream")]
    Misfiled(&'static str),
    #[error("this {0} should not have been logged: {1}")]
    NotAdmitted(&'static str, AdmitError),
    #[error("its rules cannot be used: {0}")]
    Rules(remit_core::RuleError),
    #[error("no valid policy comes before it")]
    NoPolicy,
    #[error("no valid receipt was anchored before it")]
    Unanchored,
    #[error("it reports drift in a tool that is as it was pinned")]
    NoDrift,
    #[error("the receipt is anchored a second time")]
    AnchoredTwice,
    #[error("the gate recorded {recorded} for {tool}, but the receipt gives {replayed}")]
    WrongVerdict { tool: String, recorded: String, replayed: String },
    #[error("the gate decided {tool} with other rules, charges or approvals than the log gives")]
    WrongCharges { tool: String },
    #[error("the gate gave {tool} another risk score or data flow than the log gives")]
    WrongAssessment { tool: String },
    #[error("it is not the reading of a result of entry {0}, tagged as that call's source is")]
    StrayReading(u64),
    #[error(
        "it goes uncharged as a repeat of entry {0}, which is not the same call waiting for input or on its way from a hook"
    )]
    FalseRepeat(u64),
    #[error("it reports on entry {0}, which is not an allowed call that awaits its outcome")]
    StrayOutcome(u64),
    #[error("it is about a request that was never made")]
    NoRequest,
    #[error("it attests a launch, but {0}")]
    FalseAttestation(String),
    #[error("its attested facts are not those that the log bears out")]
    FalselyAttested,
    #[error("it is not the read that verifies entry {0}, or its finding does not follow")]
    FalseVerification(u64),
    #[error("entry {0} did not start a process under this receipt and the eBPF LSM")]
    StrayDenial(u64),
}
