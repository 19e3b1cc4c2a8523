//! The log and what is derived from it, in a SQLite file or a PostgreSQL schema that several
//! processes share.
//!
//! Between [`Store::begin`] and [`Store::commit`], a writer excludes every other writer in every
//! process, and its writes land together or not at all. `commit` returns only when they are on the
//! disk. A reader sees one state throughout and blocks nobody. The store checks no signature or hash.
//!
//! A write that fails may say so only at a later call in its transaction, at the latest at `commit`.

mod db;
mod entries;
mod erasure;
mod error;
mod memos;
mod postgres;
mod receipts;
mod requests;
mod sqlite;
mod tables;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use db::Db;
pub use entries::{Entry, Head, Lost, Order, Tip};
pub use error::StoreError;
pub use postgres::{Database, UrlError};
pub use receipts::Anchor;
pub use sqlite::is_in_use;
pub use tables::Difference;

/// The layout that this release reads and writes, which is the number of migrations that lead to it.
pub const FORMAT_VERSION: i64 = 2;
/// How long a writer waits for its turn.
const LOCK_WAIT: Duration = Duration::from_secs(5);
/// The format of a store whose log has gone on elsewhere.
const MOVED: i64 = -1;

/// One dialect's steps from an empty database to [`FORMAT_VERSION`].
type Migrations = [&'static str; FORMAT_VERSION as usize];

/// Where a store is.
#[derive(Clone, Debug)]
pub enum Location {
    /// In a SQLite file.
    File(PathBuf),
    /// In a PostgreSQL database.
    Postgres(Database),
}

/// It never shows a password.
impl fmt::Display for Location {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(to),
            Self::Postgres(database) => database.fmt(to),
        }
    }
}

/// One user of a store, with at most one transaction at a time.
#[derive(Debug)]
pub struct Store {
    db: Db,
}

/// What a transaction may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only read.
    Read,
    /// Read and write, alone.
    Write,
}

impl Store {
    /// Makes an empty store. A file must not exist, and only its owner can read it. A schema that
    /// holds a store already is left as it is.
    pub fn create(location: &Location) -> Result<Self, StoreError> {
        match location {
            Location::File(path) => sqlite::create(path)?,
            Location::Postgres(database) => database.create()?,
        }
        Self::open(location)
    }

    /// Opens a store, and brings an older format up to date. It never makes one, so a lost log cannot
    /// silently start again. PostgreSQL is not contacted before the first transaction.
    pub fn open(location: &Location) -> Result<Self, StoreError> {
        let db = match location {
            Location::File(path) => Db::Sqlite(sqlite::File::open(path)?),
            Location::Postgres(database) => Db::Postgres(postgres::Session::new(database)),
        };
        Ok(Self { db })
    }

    /// An empty store of this process's own, which is gone when it is dropped.
    pub fn scratch() -> Result<Self, StoreError> {
        Ok(Self { db: Db::Sqlite(sqlite::File::scratch()?) })
    }

    /// Starts a transaction, waiting up to five seconds for another writer, and gives the end of the
    /// log, unless that is empty.
    pub fn begin(&mut self, access: Access) -> Result<Option<Head>, StoreError> {
        let heads = self.db.begin(access, entries::HEAD, entries::head);
        Ok(heads.inspect_err(|_| self.roll_back())?.pop())
    }

    /// Lets the open transaction take as long as work on the whole log does.
    pub fn take_time(&mut self) -> Result<(), StoreError> {
        match &self.db {
            Db::Sqlite(_) => Ok(()),
            Db::Postgres(session) => session.take_time(),
        }
    }

    /// Makes the transaction durable. After an error it may or may not have landed.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        let committed = match &self.db {
            Db::Sqlite(file) => file.run("COMMIT", &[]),
            Db::Postgres(session) => session.commit(),
        };
        committed.inspect_err(|_| self.roll_back())
    }

    /// Ends the transaction, if one is open, and drops its writes.
    pub fn roll_back(&mut self) {
        match &self.db {
            Db::Sqlite(file) => file.roll_back(),
            Db::Postgres(session) => session.roll_back(),
        }
    }

    /// Once this commits, no process can use the store again, not even one that waits for the lock.
    pub fn retire(&mut self) -> Result<(), StoreError> {
        match &self.db {
            Db::Sqlite(file) => file.retire(),
            Db::Postgres(_) => self.db.run("UPDATE format SET version = ?1", db::params![MOVED]),
        }
    }

    /// Suits the store to a process that makes one decision, and says whether that may end without closing
    /// it. Closing a file folds its journal in, which costs several syncs and makes nothing more durable.
    pub fn expect_one_call(&self) -> Result<bool, StoreError> {
        match &self.db {
            Db::Sqlite(file) => file.keep_few_pages().map(|()| true),
            Db::Postgres(_) => Ok(false),
        }
    }
}

/// The migrations that a store of this format lacks.
fn lacking(all: &'static Migrations, format: i64) -> Result<&'static [&'static str], StoreError> {
    let done = usize::try_from(format).ok();
    done.and_then(|done| all.get(done..)).ok_or(StoreError::format(format))
}
