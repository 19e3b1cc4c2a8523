//! `remit verify`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use remit_audit::Terms;
use remit_audit::export::Opening;
use remit_authproof::Artifact;
use remit_core::flow::DataFlowReceipt;
use remit_core::json::{self, Bounds};
use remit_core::model::ModelRecord;
use remit_core::{
    Digest, Kind, Manifest, PublicKey, Reason, Receipt, Record, Signable, Signed, VerifyError,
    limits,
};
use remit_gate::{GateError, now};
use remit_tlog::{Conflict, ProofFile};
use serde::Serialize;
use serde_json::{Value, json};

use super::authproof::{self, Related};
use super::transparency::{mirror, proof};
use crate::Exit;
use crate::signers::{Signers, Whose};
use crate::site::Site;
use crate::terminal::{BAD, GOOD, Output, local, shown};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A signed record, as `remit show ID --json` prints one, a .tlog-proof, a Data Flow Receipt, a chain proof, a monitor's evidence, an export, or an AuthProof SDK's artifact
    file: PathBuf,
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    related: Related,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
    valid: bool,
    reason: Option<Reason>,
    message: String,
    kind: Option<&'static str>,
    id: Option<Digest>,
    signer: Option<Digest>,
    signer_checked: bool,
}

pub(crate) fn run(args: &Args, site: &Site, out: Output) -> Result<Exit> {
    let text = read(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let signers = args.whose.signers(site)?;
    if let Some(artifact) = text.as_deref().and_then(Artifact::recognise) {
        return authproof::verify(&artifact, &args.related, &signers, out);
    }
    args.related.unused()?;
    let Some(text) = text else {
        let (Signers::Pinned(trust) | Signers::Local(trust, _)) = &signers else {
            bail!("an export is checked against pinned keys: remit audit FILE --trust FILE");
        };
        return super::audit::check(&args.file, trust, Terms::default(), out);
    };
    let pinned = || match &signers {
        Signers::Pinned(trust) | Signers::Local(trust, _) => Ok(trust),
        Signers::Anyone | Signers::Keys(_) => {
            bail!("this is checked against the log's pinned key: give --trust FILE")
        }
    };
    let written = remit_tlog::as_written(&text);
    if written.starts_with(ProofFile::HEADER) {
        return proof::verify(&written, pinned()?, out);
    }
    let is_evidence = |value: &Value| value.get("kind").is_some_and(|kind| kind == Conflict::KIND);
    if let Some(evidence) = json::parse(&text, Bounds::MESSAGE).ok().filter(is_evidence) {
        return mirror::verify(&evidence, &pinned()?.log, out);
    }
    if let Some(proof) = super::model::proof::claimed(&text) {
        let (Signers::Pinned(trust) | Signers::Local(trust, _)) = &signers else {
            bail!("a chain proof is checked against pinned keys: give --trust FILE");
        };
        return super::model::proof::verify(proof, trust, out);
    }
    let finding = match parse(&text) {
        Err(_) if let Some(flows) = super::flow::claimed(&text) => data_flow(flows, &signers)?,
        Ok(Record::Policy(policy)) => signature(policy, &signers)?,
        Ok(Record::Erasure(erasure)) => signature(erasure, &signers)?,
        Ok(Record::Revocation(revocation)) => signature(revocation, &signers)?,
        Ok(Record::Receipt(receipt)) => {
            in_force(signature(receipt.clone(), &signers)?, &receipt, &signers)?
        }
        Ok(Record::Enrolment(_)) => {
            bail!("an enrolment rests on the invitation before it; audit an export that holds both")
        }
        Ok(Record::Model(ModelRecord::Commitment(signed))) => signature(signed, &signers)?,
        Ok(Record::Model(ModelRecord::Reauthorization(signed))) => signature(signed, &signers)?,
        Ok(Record::Manifest(manifest)) => anchored(signature(manifest, &signers)?, &signers)?,
        Ok(Record::Approval(approval)) => signature(approval, &signers)?,
        Ok(Record::Reinstatement(signed)) => signature(signed, &signers)?,
        Ok(Record::Reconciliation(finding)) => signature(finding, &signers)?,
        Ok(
            Record::Decision(_)
            | Record::Attestation(_)
            | Record::Confirmation(_)
            | Record::Outcome(_)
            | Record::Reading(_)
            | Record::Drift(_)
            | Record::Verification(_)
            | Record::KernelDenial(_)
            | Record::RefusedDelegation(_),
        ) => {
            bail!("this record has no signature of its own; audit an export that holds it")
        }
        Err(error) => Finding {
            message: format!("This is not a signed record: {error}."),
            ..Finding::default()
        },
    };
    signers.warn();
    out.result(&finding, || verdict(finding.valid, &finding.message, finding.reason))?;
    Ok(Exit::success_if(finding.valid))
}

pub(super) fn verdict(valid: bool, message: &str, reason: Option<Reason>) -> String {
    let (style, word) = if valid { (GOOD, "Valid.") } else { (BAD, "Invalid.") };
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("{style}{word}{style:#} {}{reason}", shown(message))
}

/// The bytes of a file that holds one proof or checkpoint.
pub(super) fn read_whole(path: &Path) -> Result<Vec<u8>> {
    read(path)?.context("it is an export, and not a proof or a checkpoint")
}

/// The file's bytes, unless it is an export.
fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let (mut file, mut text) =
        (BufReader::new(File::open(path)?.take(limits::LINE_BYTES as u64 + 1)), Vec::new());
    file.read_until(b'\n', &mut text)?;
    if json::parse(&text, Bounds::MESSAGE)
        .is_ok_and(|first| first.get("kind").is_some_and(|kind| kind == Opening::KIND))
    {
        return Ok(None);
    }
    file.read_to_end(&mut text)?;
    anyhow::ensure!(
        text.len() <= limits::LINE_BYTES,
        "it is larger than {} MiB",
        limits::LINE_BYTES >> 20
    );
    json::refuse_utf16(&text)?;
    Ok(Some(text))
}

fn parse(text: &[u8]) -> Result<Record> {
    let mut value = json::parse(text, Bounds::RECORD)?;
    let claimed: Option<Value> = value.as_object_mut().and_then(|members| members.remove("id"));
    let record = Record::from_json(value)?;
    // A changed body is left for the signature to catch, since that names the better cause.
    if let (Record::Receipt(receipt), Some(claimed)) = (&record, &claimed)
        && *claimed != json!(receipt.id())
        && receipt.clone().verify(|_| true).is_ok()
    {
        bail!("its `id` is not the digest of its body");
    }
    anyhow::ensure!(
        claimed.is_none() || matches!(record, Record::Receipt(_)),
        "it has an unsigned member `id`"
    );
    Ok(record)
}

fn signature<T: Signable>(record: Signed<T>, signers: &Signers) -> Result<Finding> {
    let (id, key) = (record.id(), record.unverified().signer().clone());
    let trusted = |key: &PublicKey| -> Result<bool> {
        Ok(match signers {
            Signers::Anyone => true,
            Signers::Keys(keys) => keys.contains(key),
            Signers::Pinned(trust) | Signers::Local(trust, _)
                if T::KIND == DataFlowReceipt::KIND =>
            {
                *key == trust.log.public_key
            }
            Signers::Pinned(trust) => *key == trust.owner,
            Signers::Local(_, gate) if T::KIND == Manifest::KIND => {
                gate.policy()?.publisher(key).is_some()
            }
            Signers::Local(trust, gate) => {
                *key == trust.owner
                    || T::KIND != "policy" && gate.policy()?.vouches_for(key.id()).is_ok()
            }
        })
    };
    let (trusted, signer_checked) = (trusted(&key)?, !matches!(signers, Signers::Anyone));
    let (what, by) = (format!("The {} {}", T::KIND, id.short()), key.id().short());
    let (reason, message) = match record.verify(|_| trusted) {
        Ok(_) if signer_checked => (None, format!("{what} is signed by the trusted key {by}.")),
        Ok(_) => (
            None,
            format!("{what} is signed by key {by}, which was not checked against any trusted key."),
        ),
        Err(VerifyError::InvalidSignature) => {
            (Some(Reason::InvalidSignature), format!("{what} does not match its signature."))
        }
        Err(VerifyError::UntrustedSigner(_)) => (
            Some(Reason::UntrustedSigner),
            format!("{what} is signed by key {by}, which is not trusted."),
        ),
    };
    Ok(Finding {
        valid: reason.is_none(),
        reason,
        message,
        kind: Some(T::KIND),
        id: Some(id),
        signer: Some(key.id()),
        signer_checked,
    })
}

fn data_flow(flows: Result<Signed<DataFlowReceipt>>, signers: &Signers) -> Result<Finding> {
    let flows = match flows {
        Ok(flows) => flows,
        Err(error) => {
            let message = format!("This is not a Data Flow Receipt: {error}.");
            return Ok(Finding { message, ..Finding::default() });
        }
    };
    let (summary, is_consistent) =
        (super::flow::summary(flows.unverified()), flows.unverified().is_consistent());
    let signed = signature(flows, signers)?;
    let more = match (signed.valid, is_consistent) {
        (false, _) => return Ok(signed),
        (true, false) => "But its parts do not agree with each other.",
        (true, true) => &summary,
    };
    Ok(Finding { valid: is_consistent, message: format!("{} {more}", signed.message), ..signed })
}

/// A manifest is a publisher's word wherever it is found, so it is valid before it is in the log.
fn anchored(signed: Finding, signers: &Signers) -> Result<Finding> {
    let (Signers::Local(_, gate), Some(id), true) = (signers, signed.id, signed.valid) else {
        return Ok(signed);
    };
    let more = match gate.policy()?.manifests().contains_key(&id) {
        true => "It is in the log.",
        false => "It is not in the log yet; `remit manifest add` anchors it.",
    };
    Ok(Finding { message: format!("{} {more}", signed.message), ..signed })
}

/// A receipt with a good signature is valid only while it could be used.
fn in_force(signed: Finding, receipt: &Signed<Receipt>, signers: &Signers) -> Result<Finding> {
    if !signed.valid {
        return Ok(signed);
    }
    let (window, now) = (receipt.unverified().time_window, now());
    let revoked = match signers {
        Signers::Local(_, gate) => match gate.look(&receipt.id().into()) {
            Ok(held) => Some(held.status() == "revoked"),
            Err(GateError::Unknown(_)) => {
                return Ok(Finding {
                    valid: false,
                    message: format!("{} But it is not in the log.", signed.message),
                    ..signed
                });
            }
            Err(error) => return Err(error.into()),
        },
        Signers::Anyone | Signers::Keys(_) | Signers::Pinned(_) => None,
    };
    let (reason, more) = match revoked {
        Some(true) => (Some(Reason::ReceiptRevoked), "But it has been revoked.".into()),
        _ if now >= window.not_after => {
            (Some(Reason::ReceiptExpired), format!("But it ended at {}.", local(window.not_after)))
        }
        _ if now < window.not_before => (
            Some(Reason::ReceiptNotYetValid),
            format!("But it begins at {}.", local(window.not_before)),
        ),
        Some(false) => (None, format!("It is in force until {}.", local(window.not_after))),
        None => (
            None,
            format!(
                "It ends at {}. Only its log can say whether it was revoked.",
                local(window.not_after)
            ),
        ),
    };
    Ok(Finding {
        valid: reason.is_none(),
        reason,
        message: format!("{} {more}", signed.message),
        ..signed
    })
}
