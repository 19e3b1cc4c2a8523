//! Finding the facts that a decision needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use remit_core::{
    Action, Asserted, Call, Chain, Digest, Facts, Name, Observed, Unreadable, instruction_hash,
    limits, path,
};
use serde_json::Value;

use crate::binding::View;
use crate::links::Resolver;
use crate::{Binding, Held, Presented, Secrets, Whereabouts};

/// The folder that `~` stands for.
pub fn user_home() -> Option<String> {
    let home = std::env::home_dir()?.into_os_string().into_string().ok()?;
    home.starts_with('/').then(|| path::normalise(&home).into_owned())
}

/// Reads an instruction file. It must be a regular one, since a pipe in its place would stall the gate.
pub fn read_instructions(path: &Path) -> io::Result<Vec<u8>> {
    if path.metadata()?.is_file() {
        read_file(path)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Reads a program that is to be pinned, or checked against its pin.
fn read_program(path: &Path) -> io::Result<Vec<u8>> {
    let found = path.metadata()?;
    if !found.is_file() || found.len() > limits::PROGRAM_BYTES {
        return Err(io::Error::other("it is not a regular file of at most 1 GiB"));
    }
    let mut bytes = Vec::new();
    open(path)?.take(limits::PROGRAM_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// The SHA-256 of a program.
pub fn hash_program(path: &Path) -> io::Result<Digest> {
    read_program(path).map(|bytes| Digest::of(&bytes))
}

/// Reads a file of at most [`limits::FILE_BYTES`].
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if open(path)?.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > limits::FILE_BYTES
    {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is larger than {} MiB", limits::FILE_BYTES >> 20),
        ));
    }
    Ok(bytes)
}

/// Opens any file but the store's own, to which a receipt's path or an agent's link may lead.
fn open(path: &Path) -> io::Result<File> {
    let refusal = || io::Error::other("it is part of the store");
    if remit_store::is_in_use(&path.metadata()?) {
        return Err(refusal());
    }
    let file = File::open(path)?;
    if remit_store::is_in_use(&file.metadata()?) {
        // A link was changed between the two looks. Closing is what would do the harm.
        std::mem::forget(file);
        return Err(refusal());
    }
    Ok(file)
}

/// A call with any secret redacted, and its facts. One that would take too much looking up comes back
/// unreadable.
pub(crate) fn observe(
    binding: &Binding,
    view: &View,
    tenant: Option<&Name>,
    call: Presented,
) -> (Action, Facts) {
    let Held { policy, chain, .. } = &view.held;
    let (Presented { action, cwd, instruction_hash, tool_version, definition }, secrets) =
        redacted(call, &view.secrets);
    let Facts { observed, asserted, attested } = binding.facts(tenant);
    let mut facts = Facts {
        observed: Observed { secrets, ..observed },
        asserted: Asserted { tool_version, cwd, instruction_hash, ..asserted },
        attested,
    };
    let refused =
        |problem: String| (Action::Unreadable(Unreadable::new(&problem)), Facts::default());
    if [&facts.asserted.cwd, &facts.asserted.tool_version]
        .into_iter()
        .flatten()
        .any(|text| text.len() > limits::PATH_BYTES)
    {
        return refused(format!(
            "`cwd` or the tool's version is longer than {} bytes",
            limits::PATH_BYTES
        ));
    }
    let Action::Call(call) = &action else { return (action, facts) };
    crate::pinning::observe(view, call, definition.as_ref(), &mut facts);

    facts.observed.instruction_hashes = hash_instructions(chain);
    facts.observed.scan = chain.is_watched().then(|| remit_scan::arguments(call).into());
    if binding.identity.whereabouts == Whereabouts::Remote {
        return (action, facts);
    }

    // The home folder names a person, so it is recorded only when replay will need it.
    let is_own = binding.identity.whereabouts == Whereabouts::Here;
    let needed =
        is_own && (call.arguments().values().any(has_tilde) || chain.names_home(policy, call));
    facts.observed.home = needed.then(user_home).flatten();
    let mut resolver = Resolver::default();
    let mut look_up =
        |spelling: &str, wanted| resolver.note(spelling, wanted).map_or(Break(()), Continue);
    if chain.paths(policy, call, &facts, &mut look_up).is_break() {
        return refused(format!(
            "it names more than {} MiB of paths to look up",
            limits::LOOKUP_BYTES >> 20
        ));
    }
    facts.observed.ignores_case = resolver.ignores_case;
    facts.observed.links = resolver.into_links();
    (action, facts)
}

/// A call as it may be stored, and the credentials that had to be taken out of it.
fn redacted(call: Presented, secrets: &Secrets) -> (Presented, Vec<Name>) {
    if secrets.is_empty() {
        return (call, Vec::new());
    }
    let Presented { action, cwd, instruction_hash, tool_version, definition } = call;
    let (tool, arguments) = match action {
        Action::Call(call) => (call.tool().to_owned(), Some(call.into_arguments())),
        Action::Unreadable(unreadable) => (unreadable.problem().to_owned(), None),
    };
    let mut parts = [tool.into(), arguments.into(), cwd.into(), tool_version.into()];
    let found: BTreeSet<Name> = parts.iter_mut().flat_map(|part| secrets.redact(part)).collect();
    let [tool, arguments, cwd, tool_version] = parts;
    let [tool, cwd, tool_version] =
        [tool, cwd, tool_version].map(|part| part.as_str().map(str::to_owned));
    let tool = tool.unwrap_or_default();
    let action = if arguments.is_null() {
        Err(Unreadable::new(&tool))
    } else {
        Call::new(tool, Some(arguments))
    };
    (
        Presented { action: action.into(), cwd, instruction_hash, tool_version, definition },
        found.into_iter().collect(),
    )
}

/// By receipt, the hash of its instruction files, if all of them can be read.
pub(crate) fn hash_instructions(chain: &Chain) -> BTreeMap<Digest, Digest> {
    chain
        .receipts()
        .filter_map(|receipt| Some((receipt.id(), hash_files(&receipt.instruction_files)?)))
        .collect()
}

/// Files are read on every call: a modification time is the writer's to choose.
fn hash_files(files: &[String]) -> Option<Digest> {
    let texts = files
        .iter()
        .map(|file| read_instructions(file.as_ref()).ok())
        .collect::<Option<Vec<_>>>()?;
    (!texts.is_empty())
        .then(|| instruction_hash(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>()))
}

fn has_tilde(value: &Value) -> bool {
    match value {
        Value::String(text) => text.starts_with('~'),
        Value::Array(items) => items.iter().any(has_tilde),
        Value::Object(members) => {
            members.iter().any(|(key, member)| key.starts_with('~') || has_tilde(member))
        }
        _ => false,
    }
}
