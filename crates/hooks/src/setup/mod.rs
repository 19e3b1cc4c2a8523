//! Putting the gate into a host's configuration, and taking it out again.

mod document;
mod file;
mod handlers;
mod obstacles;
mod places;
mod servers;
mod tokens;

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use remit_core::{Digest, Kind, Name, decode, encode};
use remit_files::{create_private_folder, replace_private};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Host;
use document::Document;
pub use obstacles::obstacles;
pub(crate) use places::host_folder;
pub use places::{Level, Place, places};
pub use tokens::Movable;

/// How the host is to start the gate.
#[derive(Debug)]
pub struct Wiring {
    /// The host.
    pub host: Host,
    /// The path of `remit`.
    pub program: String,
    /// The receipt.
    pub receipt: String,
    /// The file of instructions that each call presents.
    pub instructions: Option<String>,
    /// The variables that say where the gate is, since a host passes on few.
    pub env: Vec<(String, String)>,
    /// For how many seconds a call waits for approval.
    pub wait: u16,
    /// Whether an allowed call skips the host's own prompt.
    pub skips_prompts: bool,
}

impl Wiring {
    /// What a hook and a gateway are both given.
    fn options(&self) -> impl Iterator<Item = &str> {
        let instructions = self.instructions.iter().flat_map(|file| ["--instructions-file", file]);
        ["--receipt", &self.receipt].into_iter().chain(instructions)
    }
}

/// Whoever can declare a server, so that the host need not hold its tokens.
pub trait Broker {
    /// Whether a server of this name is, or will be, declared. It can then be given no command.
    fn declares(&self, name: &Name) -> bool;
    /// Undertakes to declare a server with its tokens, or says why not.
    fn take(&mut self, name: &Name, server: &Movable) -> Result<(), String>;
}

/// A configuration file cannot be changed.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// It cannot be read or written.
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    /// It is not what the host would read.
    #[error("{}: {}; mend that, and run this again", .0.display(), .1)]
    Malformed(PathBuf, String),
    /// Something else wrote to it.
    #[error("{} changed in the meantime; close the agent, and run this again", .0.display())]
    Raced(PathBuf),
}

/// What is to be done to one file.
pub struct Change {
    /// The file.
    pub path: PathBuf,
    /// Each difference, for a person. No token is in them.
    pub lines: Vec<String>,
    /// What is left as it is, and why.
    pub notes: Vec<String>,
    /// Whether undoing leaves a server behind a gateway, for want of a record.
    pub is_partial: bool,
    before: Option<String>,
    after: Option<String>,
    record: Option<Record>,
    record_path: PathBuf,
    /// Where the record was found, which differs if the file has been moved.
    found_at: PathBuf,
}

/// What undoing needs. It can hold tokens, so it is kept with the gate's keys.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    /// The file.
    path: String,
    /// The file as it first was, if there was one.
    original: Option<String>,
    /// The hash of what was last written, if nobody else has changed the file since `original`.
    written: Option<Digest>,
    /// Each wrapped server's entry as it was, by its keys in the file.
    servers: BTreeMap<String, Value>,
}

impl Kind for Record {
    const KIND: &'static str = "setup";
}

impl Record {
    fn read(path: &Path) -> Result<Option<Self>, SetupError> {
        let read =
            |text: String| -> Result<Self, Box<dyn Error>> { Ok(decode(text.parse::<Value>()?)?) };
        let record = file::read(path)?.map(read).transpose();
        record.map_err(|error| SetupError::Malformed(path.into(), error.to_string()))
    }

    /// The record of the only file that was written with this text and is gone, as when its project was moved.
    fn left_behind(records: &Path, text: &str) -> Option<(PathBuf, Self)> {
        let written = Some(Digest::of(text.as_bytes()));
        let mut found = records.read_dir().ok()?.flatten().filter_map(|entry| {
            let record = Self::read(&entry.path()).ok()??;
            (record.written == written && !Path::new(&record.path).exists())
                .then(|| (entry.path(), record))
        });
        found.next().filter(|_| found.next().is_none())
    }
}

/// A file being changed.
struct Draft {
    document: Document,
    record: Record,
    lines: Vec<String>,
    notes: Vec<String>,
}

impl Change {
    /// Adds the hooks and wraps the servers. Nothing is written yet.
    pub fn install(
        place: &Place,
        wiring: &Wiring,
        records: &Path,
        broker: &mut dyn Broker,
    ) -> Result<Self, SetupError> {
        let (mut change, mut draft, is_first) = Self::open(place, records)?;
        let malformed = |problem| SetupError::Malformed(place.path.clone(), problem);
        if place.has_hooks {
            handlers::install(&mut draft, wiring).map_err(malformed)?;
        }
        for table in &place.servers {
            servers::wrap(&mut draft, table, wiring, broker).map_err(malformed)?;
        }
        if !draft.lines.is_empty() {
            let after = draft.document.text();
            let is_exact = is_first || change.is_as_written(&draft.record);
            if is_first {
                draft.record.original.clone_from(&change.before);
            }
            draft.record.written = is_exact.then(|| Digest::of(after.as_bytes()));
            (change.after, change.record) = (Some(after), Some(draft.record));
        }
        Ok(Self { lines: draft.lines, notes: draft.notes, ..change })
    }

    /// Takes out what [`Self::install`] put in, and keeps whatever else has changed since.
    pub fn undo(place: &Place, host: Host, records: &Path) -> Result<Self, SetupError> {
        let (mut change, mut draft, is_first) = Self::open(place, records)?;
        let malformed = |problem| SetupError::Malformed(place.path.clone(), problem);
        if place.has_hooks {
            handlers::remove(&mut draft, host).map_err(malformed)?;
        }
        for table in &place.servers {
            change.is_partial |=
                !servers::unwrap(&mut draft, table, !is_first).map_err(malformed)?;
        }
        let stranded = servers::stranded(&draft);
        change.is_partial |= !stranded.is_empty();
        draft.notes.extend(stranded);
        // What is left was wrapped for another project, in a file that they share.
        if !draft.record.servers.is_empty() && !draft.lines.is_empty() {
            change.after = Some(draft.document.text());
            change.record = Some(Record { original: None, written: None, ..draft.record });
        } else if !draft.lines.is_empty() {
            let is_exact = change.is_as_written(&draft.record);
            change.after =
                if is_exact { draft.record.original } else { Some(draft.document.text()) };
        }
        Ok(Self { lines: draft.lines, notes: draft.notes, ..change })
    }

    /// Writes the file, unless something else has since it was read.
    pub fn apply(&self) -> Result<(), SetupError> {
        if self.lines.is_empty() {
            return Ok(());
        }
        if file::read_settings(&self.path)? != self.before {
            return Err(SetupError::Raced(self.path.clone()));
        }
        let failed = |error| SetupError::Io(self.record_path.clone(), error);
        // The record is there first and goes last, so that no stop in between loses a token.
        if let Some(record) = &self.record {
            self.record_path.parent().map(create_private_folder).transpose().map_err(failed)?;
            replace_private(&self.record_path, encode(record).to_string().as_bytes())
                .map_err(failed)?;
        }
        file::replace(&self.path, self.after.as_deref())
            .map_err(|error| SetupError::Io(self.path.clone(), error))?;
        if (self.record.is_none() || self.found_at != self.record_path) && self.found_at.exists() {
            std::fs::remove_file(&self.found_at).map_err(failed)?;
        }
        Ok(())
    }

    fn open(place: &Place, records: &Path) -> Result<(Self, Draft, bool), SetupError> {
        let (path, before) = (place.path.clone(), file::read_settings(&place.path)?);
        let document = Document::parse(before.as_deref().unwrap_or_default(), &path)
            .map_err(|problem| SetupError::Malformed(path.clone(), problem))?;
        let id = Digest::of(path.as_os_str().as_encoded_bytes());
        let record_path = records.join(format!("{}.json", id.hex()));
        let (found_at, record) = match (&before, Record::read(&record_path)?) {
            (Some(text), None) => Record::left_behind(records, text).unzip(),
            (_, own) => (None, own.filter(|_| before.is_some())),
        };
        let found_at = found_at.unwrap_or(record_path.clone());
        let (is_first, (lines, notes)) = (record.is_none(), Default::default());
        let record = Record { path: path.to_string_lossy().into(), ..record.unwrap_or_default() };
        let draft = Draft { document, record, lines, notes };
        let (lines, notes, is_partial, after, record) = Default::default();
        let change =
            Self { path, lines, notes, is_partial, before, after, record, record_path, found_at };
        Ok((change, draft, is_first))
    }

    fn is_as_written(&self, record: &Record) -> bool {
        let now = self.before.as_ref().map(|text| Digest::of(text.as_bytes()));
        now.is_some() && now == record.written
    }
}

/// Words as a shell would need them.
fn line<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String, String> {
    shlex::try_join(words).map_err(|error| error.to_string())
}
