//! The records of the log.

mod approval;
mod decision;
mod discovery;
mod effect;
mod enclave;
mod encoding;
mod enrolment;
mod erasure;
mod gap;
mod issuer;
mod kernel;
mod lock;
mod policy;
mod program;
mod receipt;
mod revocation;
mod sandbox;
mod server;
mod tools;
mod transparency;

use serde_json::Value;

pub use approval::{Answer, Approval};
pub use decision::{Decision, Outcome, RefusedDelegation, Status, Surface};
pub use discovery::{Concern, Discovery, Watched};
pub use effect::{Finding, Probe, Reconciliation, Verification};
pub use enclave::{Attestation, Enclave, Launch, Platform, Quote, Step, Voucher};
pub(crate) use encoding::Labelled;
pub use encoding::{Kind, RecordError, Spelt, decode, encode, spell};
pub use enrolment::Enrolment;
pub use erasure::Erasure;
pub use gap::Gap;
pub use issuer::{Bearer, Issuer};
pub use kernel::{Capability, Denied, KernelDenial, KernelScope, Operation};
pub use lock::{Lock, LockSeen, Package, PackageChange};
pub use policy::{LogIdentity, Member, Policy, Role, Suggested, Trust};
pub use program::{
    Capabilities, Parameter, ProgramPin, SCRIPT_REQUEST, SCRIPT_SERVER, ScriptRequest, ScriptSeen,
    script_endpoint,
};
pub use receipt::{Ceiling, OutsideScope, Prompts, Receipt, TimeWindow, instruction_hash};
pub use revocation::{Revocation, Target};
pub use sandbox::{Confined, Endpoint, Protections, Sandbox};
pub use server::{Credential, Grant, OauthClient, Program, Server, Service, Setting, Source};
pub use tools::{Catalogue, Definition, DefinitionError, Drift, Manifest, Sighting};
pub use transparency::{
    Confirmation, Confirmed, Countersigned, TimestampAuthority, Transparency, TransparencyError,
    Witness,
};

use crate::json::{self, Bounds};
use crate::model::{Commitment, ModelRecord, Reauthorization};
use crate::risk::{Reading, Reinstatement};
use crate::{Digest, Signed, text};

/// Anything that the log holds.
#[derive(Clone, Debug)]
pub enum Record {
    /// Who is trusted.
    Policy(Signed<Policy>),
    /// An invited person's passkey.
    Enrolment(Signed<Enrolment>),
    /// A publisher's word on a server's tools.
    Manifest(Signed<Manifest>),
    /// A tool that is not as it was pinned. The log's checkpoint is its signature.
    Drift(Drift),
    /// What an agent may do.
    Receipt(Signed<Receipt>),
    /// What outsiders signed about a root's anchor. The log's checkpoint is its signature.
    Confirmation(Confirmation),
    /// The end of a root whose bodies are removed.
    Erasure(Signed<Erasure>),
    /// A withdrawal.
    Revocation(Signed<Revocation>),
    /// The gate's answer to a call. The log's checkpoint is its signature.
    Decision(Decision),
    /// What came of an allowed call. The log's checkpoint is its signature.
    Outcome(Outcome),
    /// What a scan found in a result. The log's checkpoint is its signature.
    Reading(Reading),
    /// A person's word that a session may go on.
    Reinstatement(Signed<Reinstatement>),
    /// A step of attesting a launch. The log's checkpoint is its signature.
    Attestation(Attestation),
    /// A commitment to a model, or a yes to its update.
    Model(ModelRecord),
    /// A reviewer's answer.
    Approval(Signed<Approval>),
    /// What a resource showed after an effect. The log's checkpoint is its signature.
    Verification(Verification),
    /// A person's finding on an unknown outcome.
    Reconciliation(Signed<Reconciliation>),
    /// An attempt to hand on more than was held. The log's checkpoint is its signature.
    RefusedDelegation(RefusedDelegation),
    /// What the eBPF LSM refused. The log's checkpoint is its signature.
    KernelDenial(KernelDenial),
}

impl Record {
    /// Reads a record of any kind from its text. No signature is checked.
    pub fn from_slice(text: &[u8]) -> Result<Self, RecordError> {
        // The commonest kinds and the largest. A wrong guess ends at the first member.
        let quick = (Labelled::exactly(text).map(Self::Decision))
            .or_else(|| Labelled::exactly(text).map(Self::Outcome))
            .or_else(|| Signed::exactly(text).map(Self::Receipt));
        quick.map_or_else(|| Self::from_json(json::parse(text, Bounds::RECORD)?), Ok)
    }

    /// Reads a record of any kind. No signature is checked.
    pub fn from_json(value: Value) -> Result<Self, RecordError> {
        let kind = value.get("body").unwrap_or(&value).get("kind").unwrap_or(&Value::Null);
        match kind.as_str() {
            Some(Policy::KIND) => Signed::from_json(value).map(Self::Policy),
            Some(Enrolment::KIND) => Signed::from_json(value).map(Self::Enrolment),
            Some(Manifest::KIND) => Signed::from_json(value).map(Self::Manifest),
            Some(Drift::KIND) => decode(value).map(Self::Drift),
            Some(Receipt::KIND) => Signed::from_json(value).map(Self::Receipt),
            Some(Confirmation::KIND) => decode(value).map(Self::Confirmation),
            Some(Erasure::KIND) => Signed::from_json(value).map(Self::Erasure),
            Some(Revocation::KIND) => Signed::from_json(value).map(Self::Revocation),
            Some(Commitment::KIND | Reauthorization::KIND) => {
                ModelRecord::from_json(value).map(Self::Model)
            }
            Some(Decision::KIND) => decode(value).map(Self::Decision),
            Some(Attestation::KIND) => decode(value).map(Self::Attestation),
            Some(Approval::KIND) => Signed::from_json(value).map(Self::Approval),
            Some(Reconciliation::KIND) => Signed::from_json(value).map(Self::Reconciliation),
            Some(Verification::KIND) => decode(value).map(Self::Verification),
            Some(RefusedDelegation::KIND) => decode(value).map(Self::RefusedDelegation),
            Some(KernelDenial::KIND) => decode(value).map(Self::KernelDenial),
            Some(Reading::KIND) => decode(value).map(Self::Reading),
            Some(Reinstatement::KIND) => Signed::from_json(value).map(Self::Reinstatement),
            Some(Outcome::KIND) => decode(value).map(Self::Outcome),
            _ => Err(RecordError::Kind { expected: "a record", found: text::excerpt(kind) }),
        }
    }

    /// The receipt that the record is, or names as the one it is under.
    pub fn receipt(&self) -> Option<Digest> {
        match self {
            Self::Policy(_) | Self::Enrolment(_) => None,
            Self::Receipt(signed) => Some(signed.id()),
            Self::Confirmation(confirmation) => Some(confirmation.receipt),
            Self::Erasure(_) => None,
            Self::Manifest(_) => None,
            Self::Reading(reading) => Some(reading.receipt),
            Self::Reinstatement(signed) => Some(signed.unverified().receipt),
            Self::Drift(drift) => Some(drift.receipt),
            Self::Revocation(signed) => match signed.unverified().target {
                Target::Receipt(id) | Target::ReceiptOnly(id) => Some(id),
                _ => None,
            },
            Self::Attestation(attestation) => Some(attestation.receipt),
            Self::Model(record) => Some(record.receipt()),
            Self::Approval(signed) => Some(signed.unverified().receipt),
            Self::Reconciliation(signed) => Some(signed.unverified().receipt),
            Self::Decision(Decision { receipt, .. })
            | Self::Outcome(Outcome { receipt, .. })
            | Self::Verification(Verification { receipt, .. })
            | Self::KernelDenial(KernelDenial { receipt, .. })
            | Self::RefusedDelegation(RefusedDelegation { receipt, .. }) => Some(*receipt),
        }
    }

    /// The record's `kind`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Policy(_) => Policy::KIND,
            Self::Enrolment(_) => Enrolment::KIND,
            Self::Manifest(_) => Manifest::KIND,
            Self::Drift(_) => Drift::KIND,
            Self::Receipt(_) => Receipt::KIND,
            Self::Confirmation(_) => Confirmation::KIND,
            Self::Erasure(_) => Erasure::KIND,
            Self::Revocation(_) => Revocation::KIND,
            Self::Decision(_) => Decision::KIND,
            Self::Outcome(_) => Outcome::KIND,
            Self::Reading(_) => Reading::KIND,
            Self::Reinstatement(_) => Reinstatement::KIND,
            Self::Attestation(_) => Attestation::KIND,
            Self::Model(record) => record.kind(),
            Self::Approval(_) => Approval::KIND,
            Self::Verification(_) => Verification::KIND,
            Self::Reconciliation(_) => Reconciliation::KIND,
            Self::RefusedDelegation(_) => RefusedDelegation::KIND,
            Self::KernelDenial(_) => KernelDenial::KIND,
        }
    }
}
