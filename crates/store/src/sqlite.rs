//! A SQLite file in WAL mode, with full syncing.

use std::fs::{Metadata, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, ToSql, params_from_iter};

use crate::db::{Row, Value};
use crate::{Access, FORMAT_VERSION, LOCK_WAIT, MOVED, Migrations, StoreError, lacking};

/// "remt", kept as SQLite's `application_id`. The format is its `user_version`.
const APPLICATION_ID: i64 = 0x7265_6d74;
const MIGRATIONS: &Migrations = &[
    include_str!("../migrations/sqlite/1-log.sql"),
    include_str!("../migrations/sqlite/2-memos.sql"),
];

/// The device and inode of each file behind each connection of this process.
static IN_USE: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(crate) struct File {
    db: Connection,
    /// The files behind the connection, with the device and inode that each had when opened.
    files: Vec<(PathBuf, Option<(u64, u64)>)>,
}

/// Whether this process has a file open as part of a store. Closing any descriptor of such a file drops
/// SQLite's locks on it, and other processes may then corrupt it.
pub fn is_in_use(file: &Metadata) -> bool {
    in_use().contains(&(file.dev(), file.ino()))
}

fn in_use() -> MutexGuard<'static, Vec<(u64, u64)>> {
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn create(path: &Path) -> Result<(), StoreError> {
    // SQLite gives its side files the permissions of this one.
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    let db = connect(path)?;
    write_ahead(&db)?;
    migrate(&db)
}

impl File {
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        if !path.try_exists()? {
            return Err(StoreError::damaged("its file is missing"));
        }
        let db = connect(path)?;
        if db.pragma_query_value(None, "application_id", |row| row.get::<_, i64>(0))?
            != APPLICATION_ID
        {
            return Err(StoreError::damaged("its file is empty, or belongs to another program"));
        }
        let is_older = !lacking(MIGRATIONS, format(&db)?)?.is_empty();
        if !db.is_readonly(MAIN_DB)? {
            write_ahead(&db)?;
            // If this fails, the journal only grows, and a write will say what is wrong.
            let _ = shorten_journal(&db);
        }
        if is_older {
            migrate(&db)?;
        }
        let real = path.canonicalize()?;
        let files = ["", "-wal", "-shm"].map(|suffix| {
            let mut name = real.clone().into_os_string();
            name.push(suffix);
            let file = PathBuf::from(name);
            let inode = inode(&file);
            (file, inode)
        });
        in_use().extend(files.iter().filter_map(|(_, inode)| *inode));
        Ok(Self { db, files: files.into() })
    }

    pub(crate) fn scratch() -> Result<Self, StoreError> {
        let db = Connection::open("")?;
        migrate(&db).map(|()| Self { db, files: Vec::new() })
    }

    pub(crate) fn begin(&self, access: Access) -> Result<(), StoreError> {
        // SQLite would go on with a deleted file, where no revocation could ever arrive.
        if self.files.iter().any(|(file, opened)| inode(file) != *opened) {
            return Err(StoreError::Replaced);
        }
        // Taking the write lock before the first read closes the race in which two processes both
        // see room in a budget.
        self.run(if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" }, &[])?;
        // A later release may have migrated the file since it was opened, or moved the log.
        match format(&self.db)? {
            FORMAT_VERSION => Ok(()),
            other => Err(StoreError::format(other)),
        }
    }

    pub(crate) fn roll_back(&self) {
        if !self.db.is_autocommit() {
            // If this fails too, the next `begin` does, and reports it.
            let _ = self.run("ROLLBACK", &[]);
        }
    }

    pub(crate) fn run(&self, statement: &str, params: &[Value<'_>]) -> Result<(), StoreError> {
        Ok(self.db.prepare_cached(statement)?.execute(params_from_iter(params)).map(drop)?)
    }

    pub(crate) fn visit(
        &self,
        query: &str,
        params: &[Value<'_>],
        visit: &mut dyn FnMut(Row<'_>) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let mut query = self.db.prepare_cached(query)?;
        let mut rows = query.query(params_from_iter(params))?;
        while let Some(row) = rows.next()?
            && visit(Row::Sqlite(row))?
        {}
        Ok(())
    }

    pub(crate) fn retire(&self) -> Result<(), StoreError> {
        Ok(self.db.pragma_update(None, "user_version", MOVED)?)
    }

    /// A page that is read only once costs less to read than its fresh memory costs to get.
    pub(crate) fn keep_few_pages(&self) -> Result<(), StoreError> {
        Ok(self.db.execute_batch("PRAGMA cache_size = 14")?)
    }

    pub(crate) fn overwrite_what_is_freed(&self) -> Result<(), StoreError> {
        Ok(self.db.pragma_update(None, "secure_delete", true)?)
    }

    pub(crate) fn compact(&self) -> Result<(), StoreError> {
        self.db.execute_batch("VACUUM")?;
        // SQLite does not wait for another's checkpoint, which a journal this long soon sets off.
        let start = Instant::now();
        while self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |is_busy| is_busy.get(0))? {
            if start.elapsed() >= LOCK_WAIT {
                return Err(StoreError::Locked);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let mut all = in_use();
        for inode in self.files.iter().filter_map(|(_, inode)| *inode) {
            all.iter().position(|own| *own == inode).map(|at| all.swap_remove(at));
        }
    }
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    // SQLite's own handler backs off to 100 ms, so a busy neighbour would starve this process.
    db.busy_handler(Some(|tries: i32| {
        std::thread::sleep(Duration::from_millis(1));
        Duration::from_millis(tries.unsigned_abs().into()) < LOCK_WAIT
    }))?;
    db.set_prepared_statement_cache_capacity(48);
    // On macOS only `fullfsync` reaches the disk itself.
    db.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF",
    )?;
    Ok(db)
}

/// The format is read again under the lock, since another process may have come first.
fn migrate(db: &Connection) -> Result<(), StoreError> {
    db.execute_batch("BEGIN IMMEDIATE")?;
    let steps = lacking(MIGRATIONS, format(db)?)?.concat();
    Ok(db.execute_batch(&format!(
        "{steps} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
    ))?)
}

fn format(db: &Connection) -> Result<i64, StoreError> {
    Ok(db.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
}

/// A copy by `VACUUM INTO` has a rollback journal instead, under which a reader holds up every decision.
fn write_ahead(db: &Connection) -> Result<(), StoreError> {
    let mode: String = db.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    if mode != "wal" {
        return Err(StoreError::System("its file system cannot hold a write-ahead log".into()));
    }
    // The side files appear with the next read.
    format(db).map(drop)
}

/// The first process to open a store reads its whole journal, and a hook leaves that behind. Folded in now,
/// it is overwritten from its start by the next write, and such a sync is quicker than one of a file that grows.
fn shorten_journal(db: &Connection) -> rusqlite::Result<()> {
    const SHORT_PAGES: i64 = 64;
    let unfolded = |row: &rusqlite::Row<'_>| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?);
    if db.query_row("PRAGMA wal_checkpoint(NOOP)", [], unfolded)? > SHORT_PAGES {
        db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
    }
    Ok(())
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    // Once a file's times have been read, Linux stamps its next write anew, and the sync must write that too.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
        if let Ok(file) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
            return Some((makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino));
        }
    }
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl ToSql for Value<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Integer(number) => number.map(ValueRef::Integer),
            Self::Text(text) => text.as_deref().map(ValueRef::from),
            Self::Bytes(bytes) => bytes.as_deref().map(ValueRef::Blob),
        };
        value.to_sql(to)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DiskFull) => Self::Full,
            // The statements are fixed, so a missing table or a row of the wrong shape is damage too.
            Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown) | None => {
                Self::damaged(error)
            }
            Some(_) => Self::System(error.to_string()),
        }
    }
}
