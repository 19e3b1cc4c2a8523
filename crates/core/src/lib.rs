//! Records, keys, rules and the decision.
//!
//! Nothing here reads a file, a socket or a clock, so the gate and an offline auditor reach the
//! same verdict by calling the same [`decide`].

mod action;
mod approval;
mod assess;
mod attested;
mod authority;
mod caller;
pub mod canonical;
mod chain;
mod confinement;
mod decide;
mod declared;
mod digest;
mod facts;
pub mod flow;
pub mod json;
mod key;
pub mod limits;
pub mod model;
mod name;
mod narrowing;
mod note_key;
mod number;
mod oauth_scopes;
mod passkey;
pub mod path;
mod pinning;
mod placement;
mod programs;
mod proof;
mod reason;
mod records;
pub mod risk;
mod rules;
mod signed;
mod standing;
pub mod text;
mod time;
mod tuning;
mod verdict;

pub use action::{Action, Call, Unreadable};
pub use approval::{Fatigue, Pace};
pub use approval::{History, Proposal, Request, Seen, State, Terms, Used, View, Vote};
pub use attested::Attested;
pub use authority::{AdmitError, CompiledPolicy};
pub use chain::{Chain, CompiledReceipt, Link};
pub use confinement::is_public;
pub use decide::{Question, decide, weigh};
pub use declared::{
    DeclarationError, Declarations, Declared, is_loopback, private_address, web_address,
};
pub use digest::{Digest, DigestError};
pub use facts::{Asserted, Facts, Observed, Started};
pub use key::{Algorithm, Custodian, KeyError, PublicKey, SigningKey, random};
pub use name::{Name, NameError};
pub use narrowing::Widening;
pub use note_key::{NoteKey, NoteKeyError, NotePurpose};
pub use number::{Amount, Number};
pub use oauth_scopes::is_oauth_scope;
pub use passkey::{Binary, Ceremony, Passkey, PasskeyError};
pub use pinning::{Pin, UNLISTED};
pub use placement::Placement;
pub use proof::{Claims, Proof, ProofError, Proven};
pub use reason::Reason;
pub use records::Suggested;
pub use records::{
    Answer, Approval, Bearer, Ceiling, Credential, Decision, Enrolment, Finding, Gap, Issuer, Kind,
    LogIdentity, Member, Outcome, OutsideScope, Policy, Probe, Prompts, Receipt, Reconciliation,
    Record, RecordError, RefusedDelegation, Revocation, Role, Server, Setting, Source, Spelt,
    Status, Surface, Target, TimeWindow, Trust, Verification, decode, encode, instruction_hash,
    spell,
};
pub use records::{Attestation, Enclave, Launch, Platform, Quote, Step, Voucher};
pub use records::{
    Capabilities, Parameter, ProgramPin, SCRIPT_REQUEST, SCRIPT_SERVER, ScriptRequest, ScriptSeen,
    script_endpoint,
};
pub use records::{Capability, Denied, KernelDenial, KernelScope, Operation};
pub use records::{Catalogue, Definition, DefinitionError, Drift, Manifest, Sighting};
pub use records::{Concern, Discovery, Watched};
pub use records::{Confined, Endpoint, Protections, Sandbox};
pub use records::{Confirmation, Confirmed, Countersigned, Erasure};
pub use records::{Grant, OauthClient, Program, Service};
pub use records::{Lock, LockSeen, Package, PackageChange};
pub use records::{TimestampAuthority, Transparency, TransparencyError, Witness};
pub use rules::{
    Boundary, Class, Condition, Doubt, Evidence, Files, Line, Listing, Literal, Miss, Objection,
    Review, Rule, RuleError, RuleSet, TestName, ToolPattern, Verify, escape_glob, host_of,
    mail_domains, redirect_arguments, values_of,
};
pub use signed::{Draft, Signable, Signed, Verified, VerifyError};
pub use standing::{Budget, Charge, Revoked, Standing};
pub use time::Time;
pub use tuning::{Supposed, Tuning};
pub use verdict::{Cause, Problem, RuleId, Verdict};
