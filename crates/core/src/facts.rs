//! What a decision rests on besides the call and the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Attested, Confined, Digest, LockSeen, Name, Sighting};

/// The facts of one decision, by how they are known. They are recorded, so replay looks at nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    /// What the gate saw for itself.
    pub observed: Observed,
    /// What the caller said.
    pub asserted: Asserted,
    /// What an enclave's evidence shows.
    #[serde(default, skip_serializing_if = "Attested::is_empty")]
    pub attested: Attested,
}

impl Facts {
    /// The definition of the call's tool. What the gate saw counts before what it was told.
    pub fn tool_definition(&self) -> Option<&Sighting> {
        self.observed.tool_definition.as_ref().or(self.asserted.tool_definition.as_ref())
    }

    /// The same facts as a hook would have them, since it never learns a server's version.
    pub fn unversioned(&self) -> Self {
        let asserted = Asserted { tool_version: None, ..self.asserted.clone() };
        Self { observed: self.observed.clone(), asserted, attested: self.attested.clone() }
    }
}

/// Facts that the gate found by looking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Observed {
    /// The id of the agent key that the caller holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Digest>,
    /// The token by which the caller came, if it did not hold that key itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<String>,
    /// Whether the tool runs on another machine, so that no link was looked up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    /// The tenant in which the gate was opened, unless it is the owner's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Name>,
    /// The server that the gate started, if the call goes through it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Started>,
    /// A pinned tool, as its server listed it to a gateway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_definition: Option<Sighting>,
    /// By path, the lock files that the gate could read for this call.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dependencies: BTreeMap<String, LockSeen>,
    /// What `remit run` saw, if this is a confined process's doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confined: Option<Confined>,
    /// The Safescript program that the gate read, if this is its run or its request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Box<crate::ScriptSeen>>,
    /// What the model gateway saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Box<crate::model::ModelFacts>>,
    /// What a scan found in the arguments, if that could count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<Box<crate::risk::Scan>>,
    /// The credentials whose secrets were found in the call, and have been redacted from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Name>,
    /// The folder that `~` stands for, if the call uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// Paths that symbolic links lead elsewhere, with the real path, or null where it could not be
    /// found. A path that is not listed is its own real path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, Option<String>>,
    /// Whether a path that a restriction looks at goes through a folder that ignores case.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_case: bool,
    /// By receipt, the hash of its instruction files as the gate read them for this call.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub instruction_hashes: BTreeMap<Digest, Digest>,
}

/// How the gate started a server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Started {
    /// The [declaration](crate::Declared::digest) that it went by. With none, the command was the
    /// caller's, or the receipt was not in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declaration: Option<Digest>,
    /// The credentials that the server was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<Name>,
}

/// Facts that rest on the caller's word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Asserted {
    /// The task, as whoever started the caller named it. No call can set this or the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Name>,
    /// The run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Name>,
    /// What the holder signed about its model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Box<crate::model::ModelFacts>>,
    /// The version that the tool's server reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_version: Option<String>,
    /// A pinned tool, as the caller says that its server lists it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_definition: Option<Sighting>,
    /// The folder against which the tool resolves relative paths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The hash of the instructions that the caller presented.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction_hash: Option<Digest>,
}
