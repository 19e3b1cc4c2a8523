//! Declaring a configured server in the policy, so that its tokens are the gate's and not the host's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use remit_core::{Credential, Name, Policy, Program, Server, Setting, Signed, Source, Target};
use remit_files::{create_private_folder, replace_private};
use remit_gate::{Gate, Held, Home, Shelter, read_file};
use remit_hooks::setup::{Broker, Movable};
use remit_scope::programs;

use crate::commands::members::successor;
use crate::person::{self, Consent};
use crate::terminal::{self, BOLD, shown};
use crate::{review, scope_file};

/// In the home, a file for each token.
const FOLDER: &str = "secrets";

/// The declarations that are to be made. There can be none unless the gate is on this machine.
pub(super) struct Keeper(Option<Local>);

struct Local {
    home: Home,
    gate: Gate,
    /// The next policy.
    policy: Policy,
    /// The servers that the receipt declares for itself.
    own: BTreeSet<Name>,
    /// Where a server starts, unless it says otherwise.
    folder: PathBuf,
    /// What the receipt's sandbox can change.
    shelter: Shelter,
    /// Whether to move tokens. If that is not said, the person is asked about each server.
    wish: Option<bool>,
    added: Vec<Name>,
    files: Files,
}

type Files = BTreeMap<PathBuf, String>;

impl Keeper {
    pub(super) fn absent() -> Self {
        Self(None)
    }

    pub(super) fn new(
        home: Home,
        gate: Gate,
        held: &Held,
        folder: &Path,
        wish: Option<bool>,
    ) -> Result<Self> {
        let policy = successor(&*gate.policy()?);
        let own =
            held.chain.receipts().flat_map(|receipt| receipt.servers.keys()).cloned().collect();
        let (folder, added, files) = (folder.into(), Vec::new(), Files::new());
        let sandboxes = Vec::from_iter(held.chain.sandboxes().cloned());
        let shelter = Shelter(Box::new(move |path| {
            let is_in = |places: &[String]| places.iter().any(|place| path.starts_with(place));
            sandboxes.iter().any(|own| is_in(&own.write) && !is_in(&own.read_only))
        }));
        Ok(Self(Some(Local { home, gate, policy, own, folder, shelter, wish, added, files })))
    }

    pub(super) fn declared(&self) -> &[Name] {
        self.0.as_ref().map_or(&[], |local| &local.added)
    }

    fn changed(&self) -> Option<&Local> {
        self.0.as_ref().filter(|local| !local.added.is_empty())
    }

    pub(super) fn review(&self) -> Option<String> {
        let Local { policy, added, .. } = self.changed()?;
        let mut servers = policy.servers.clone();
        servers.retain(|name, _| added.contains(name));
        let mut credentials = policy.credentials.clone();
        credentials.retain(|_, credential| added.contains(&credential.audience));
        Some(format!(
            "\n{BOLD}Change to the policy{BOLD:#}, which you sign{}\n\nEvery receipt whose rules name these servers will reach them. A gateway that is given\nanother command under one of these names will be refused.\n",
            review::sections(&programs(&servers, &credentials))
        ))
    }

    /// The tokens are stored and declared before any file stops holding them.
    pub(super) fn commit(&self, consent: &Consent) -> Result<()> {
        let Some(Local { home, gate, policy, added, files, .. }) = self.changed() else {
            return Ok(());
        };
        let names: Vec<String> = added.iter().map(|name| format!("\"{name}\"")).collect();
        let policy = Policy { reason: format!("declare {}", names.join(", ")), ..policy.clone() };
        let policy = Signed::new(policy, &consent.unlock(home, &home.trust().owner)?)?;
        for (file, token) in files.iter() {
            file.parent().map(create_private_folder).transpose()?;
            replace_private(file, token.as_bytes())?;
        }
        Ok(gate.adopt(policy).map(drop)?)
    }
}

impl Broker for Keeper {
    fn declares(&self, name: &Name) -> bool {
        let declares =
            |local: &Local| local.own.contains(name) || local.policy.servers.contains_key(name);
        self.0.as_ref().is_some_and(declares)
    }

    fn take(&mut self, name: &Name, movable: &Movable) -> Result<(), String> {
        let is_declared = self.declares(name);
        let local = self.0.as_mut().ok_or("the gate is at REMIT_GATE")?;
        let (server, credentials, files) = local.declaration(name, movable)?;
        if is_declared {
            let is_stored = |(file, token): (&PathBuf, &String)| match local.files.get(file) {
                Some(waiting) => waiting == token,
                None => read_file(file).is_ok_and(|stored| stored == token.as_bytes()),
            };
            let is_same = !local.own.contains(name)
                && local.policy.servers.get(name) == Some(&server)
                && credentials
                    .iter()
                    .all(|(name, one)| local.policy.credentials.get(name) == Some(one))
                && files.iter().all(is_stored);
            if !is_same {
                return Err("this one differs; rename it".into());
            }
        }
        if !local.added.contains(name) && !local.wish.unwrap_or_else(|| is_wanted(name, movable)) {
            return Err("you did not ask to move them, as --move-tokens does".into());
        }
        if is_declared {
            return Ok(());
        }
        if let Server::Program(program) = &server
            && let Err(error) = local.shelter.plan(&program.command, &program.folder)
        {
            terminal::warning(&format!(
                "`remit run` will not start the server \"{name}\" once it is declared: {error}"
            ));
        }
        local.policy.servers.insert(name.clone(), server);
        local.policy.credentials.extend(credentials);
        local.files.extend(files);
        local.added.push(name.clone());
        Ok(())
    }
}

impl Local {
    fn declaration(
        &self,
        name: &Name,
        Movable { command, cwd, tokens, plain }: &Movable,
    ) -> Result<(Server, BTreeMap<Name, Credential>, Files), String> {
        let folder = self.folder.join(cwd.as_deref().unwrap_or("."));
        let folder =
            folder.canonicalize().map_err(|error| format!("its folder is lost: {error}"))?;
        let mut command = command.clone();
        if let Some(program) = command.first_mut() {
            let whole =
                if program.contains('/') { folder.join(&program) } else { (&program).into() };
            let whole: PathBuf = whole.components().collect();
            let found = scope_file::find_program(&whole.to_string_lossy());
            *program = found.ok_or_else(|| format!("there is no program {program}"))?;
        }
        let text =
            |(variable, value): &(String, String)| (variable.clone(), Setting::Text(value.clone()));
        let mut env: BTreeMap<_, _> = plain.iter().map(text).collect();
        let (mut credentials, mut files) = (BTreeMap::new(), Files::new());
        let in_force = self.gate.policy().map_err(|error| error.to_string())?;
        for (variable, token) in tokens {
            let credential: Name = format!("{name}.{variable}")
                .parse()
                .map_err(|_| format!("{name}.{variable} cannot be a credential's name"))?;
            let other = self.policy.credentials.get(&credential);
            if other.is_some_and(|other| other.audience != *name)
                || in_force.withdrawn().contains(&Target::Credential(credential.clone()))
            {
                return Err(format!("the credential \"{credential}\" is another's, or is revoked"));
            }
            // Two tenants may each have a server of this name.
            let tenant = self.gate.tenant().map(|tenant| format!("{tenant}+")).unwrap_or_default();
            let file = self.home.folder().join(FOLDER).join(format!("{tenant}{credential}"));
            let source = Source::File(file.to_string_lossy().into());
            env.insert(variable.clone(), Setting::Credential(credential.clone()));
            credentials.insert(credential, Credential { audience: name.clone(), source });
            files.insert(file, token.clone());
        }
        let folder = folder.to_string_lossy().into();
        Ok((Server::Program(Program { command, folder, env }), credentials, files))
    }
}

/// Where nobody can answer, the tokens stay, and the next question says what to pass.
fn is_wanted(name: &Name, movable: &Movable) -> bool {
    let variables: Vec<&str> =
        movable.tokens.iter().map(|(variable, _)| variable.as_str()).collect();
    let question = format!(
        "The agent can read the {} of the server \"{name}\". Move that into the gate?",
        shown(variables.join(" and "))
    );
    person::agrees(&question, "go on").unwrap_or(false)
}
