//! The home's files, the store, and what the receipts in force let an agent reach.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use remit_audit::Vouched;
use remit_core::{Class, CompiledPolicy, Member};
use remit_gate::{Gate, Held, Home, now};
use remit_oauth::Vault;
use remit_scope::words::count;
use remit_scope::{exposes, secret_file};

use super::Finding;
use super::Status::{Exposed, Protected, Unknown};
use crate::terminal::local;

const OTHERS_WRITE: u32 = 0o022;
const OTHERS_ANY: u32 = 0o077;

/// The home's own files, and those elsewhere that hold a key, a passphrase, a PIN or a token.
pub(super) fn files(home: &Home, secrets: &[PathBuf]) -> Vec<Finding> {
    let finding =
        |status, message: String| Finding::new("permissions", "the home", status, message);
    let Ok(listed) = home.folder().read_dir() else {
        return vec![finding(Unknown, "Its files cannot be listed.".into())];
    };
    let own = listed.flatten().map(|entry| entry.path()).filter(|path| home.owns(path));
    let private: BTreeSet<PathBuf> = own.chain(secrets.iter().cloned()).collect();
    let private = private.into_iter().map(|path| (path, OTHERS_ANY));
    let paths = private.chain([(home.folder().into(), OTHERS_WRITE)]);
    let mut findings = Vec::new();
    for (path, forbidden) in paths {
        if path.metadata().is_ok_and(|file| file.mode() & forbidden != 0) {
            let message = format!("Other users have access to {}.", path.display());
            findings.push(finding(Exposed, message).advise("Run `chmod go-rwx` on it."));
        }
    }
    if findings.is_empty() {
        findings.push(finding(
            Protected,
            "The keys and the store are closed to other users, root aside.".into(),
        ));
    }
    findings
}

/// The files from which the policy and the receipts in force take credentials.
pub(super) fn credential_files(policy: &CompiledPolicy, receipts: &[Held]) -> Vec<PathBuf> {
    let own = receipts.iter().filter(is_live_root).flat_map(|held| &held.receipt().credentials);
    let files =
        own.chain(&policy.credentials).filter_map(|(_, credential)| secret_file(credential));
    files.map(PathBuf::from).collect()
}

pub(super) fn tokens(home: &Home) -> Option<Finding> {
    let message = format!(
        "They are sealed with {}, which is not encrypted, so any program of this user can read them.",
        Vault::new(home.folder()).key_file()?.display()
    );
    let finding = Finding::new("tokens", "OAuth tokens", Exposed, message);
    Some(finding.advise("Gates must open them unattended. Back up `keys` and `tokens` apart."))
}

pub(super) fn store(size: u64) -> Finding {
    let message = format!(
        "Its last checkpoint, over {}, is signed by the log's key.",
        count(size, "entry", "entries")
    );
    Finding::new("store", "the store", Protected, message)
        .advise("Only `remit audit` checks every entry.")
}

pub(super) fn invitations(policy: &CompiledPolicy) -> impl Iterator<Item = Finding> {
    let invited = |member: &Member| {
        let until = local(member.invited_until?);
        policy.vouches_for(member.public_key.id()).ok()?;
        let (status, message) = match policy.invited_by(&member.public_key, now()) {
            Ok(_) => (
                Exposed,
                format!("Until {until}, whoever has the invitation can enrol as this person."),
            ),
            Err(_) => (
                Protected,
                format!("The invitation ended unused at {until}. Nobody can sign as this person."),
            ),
        };
        Some(Finding::new("invitation", member.name.as_str(), status, message))
    };
    policy.members.iter().filter_map(invited)
}

/// A child reaches nothing that its root does not, so only roots are looked at.
pub(super) fn receipts(home: &Home, receipts: &[Held], secrets: &[PathBuf]) -> Vec<Finding> {
    let outside = secrets.iter().filter(|file| !home.owns(file));
    let places = [home.folder().join("keys")].into_iter().chain(outside.cloned());
    let places: Vec<PathBuf> = places.filter_map(|place| place.canonicalize().ok()).collect();
    let mut findings = Vec::new();
    for held in receipts.iter().filter(is_live_root) {
        let (receipt, name) = (held.receipt(), &held.anchor.name);
        if let Some(place) = places.iter().find(|place| exposes(receipt, &place.to_string_lossy()))
        {
            let message = format!("\"{name}\" lets its agent reach {}.", place.display());
            let finding = Finding::new("reach", "a receipt", Exposed, message);
            findings.push(finding.advise("Grant it again with a boundary on that path."));
        }
        if receipt.scope.iter().any(|rule| rule.class == Class::Executes) {
            let message = format!(
                "\"{name}\" lets its agent run programs, and the gate does not see what they do."
            );
            findings.push(Finding::new("executes", "a receipt", Exposed, message));
        }
    }
    findings
}

fn is_live_root(held: &&Held) -> bool {
    held.receipt().parent.is_none() && ["active", "scheduled"].contains(&held.status())
}

/// What no look at this machine can settle. Leaving it out would pass for a clean bill.
pub(super) fn separation() -> Finding {
    let user = "An agent with a shell under this user can call tools around the gate, edit the store, and watch a passphrase or PIN being typed.";
    let run = if cfg!(linux) { "with `remit run`, or " } else { "" };
    Finding::new("separation", "this user", Exposed, user).advise(format!(
        "Start such agents {run}as another user or on another machine with REMIT_GATE."
    ))
}

/// Goes by what is stored, and asks no witness.
pub(super) fn witnesses(gate: &Gate) -> Result<Finding> {
    let (policy, finding) =
        (gate.policy()?, |status, message| Finding::new("witness", "the log", status, message));
    let by = &policy.transparency;
    let last =
        gate.countersigned()?.map(|last| Vouched::new(&last, &policy.log, by)).transpose()?;
    Ok(match last.filter(|last| last.confirms(by).witnessed) {
        Some(Vouched { checkpoint, witnesses, .. }) => {
            let witnesses = count(witnesses.len() as u64, "witness", "witnesses");
            let message = format!(
                "{witnesses} cosigned {} of its {} entries.",
                checkpoint.size,
                gate.size()?
            );
            finding(Protected, message)
                .advise("That holds only against whoever does not also run them.")
        }
        None if by.witnesses.is_empty() => {
            let message = "Whoever can sign with the log's key can rewrite or shorten a history that nobody else has seen.";
            finding(Exposed, message.into())
                .advise("Name a witness with `remit transparency add-witness`.")
        }
        None => finding(
            Exposed,
            "Too few witnesses cosigned the last checkpoint that they were shown.".into(),
        )
        .advise("`remit checkpoint` asks them again, and says what each answers."),
    })
}
