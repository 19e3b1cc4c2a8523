//! Rewriting the tables without the rows that were erased.
//!
//! `VACUUM FULL` reports success in two cases where it has not done that. It copies each old row that
//! some transaction could still see, or that a setting keeps, and it only warns of a table that the user may not rewrite.

use std::thread;
use std::time::{Duration, Instant};

use super::Session;
use super::connection::{Connection, Request, UNHURRIED};
use crate::StoreError;
use crate::db::Row;

const TABLES: &str = "entries, receipts, spent, requests, evidence, memos";
/// By default, a standby says what it still needs every ten seconds.
const PATIENCE: Duration = Duration::from_secs(15);

/// The id of the next transaction, which comes after every erasure so far.
const NEXT: &str = "SELECT (txid_snapshot_xmax(txid_current_snapshot()) % 4294967296)::text";
/// Sessions and standbys that can see the time before a transaction. This session is among them while
/// an earlier one is still writing, in any database. Autovacuum, which holds nothing back, has no user.
const ONLOOKERS: &str = "
    SELECT 1 FROM (
        SELECT backend_xmin AS oldest FROM pg_stat_activity
        WHERE usesysid IS NOT NULL AND (datname IS NULL OR datname = current_database())
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS held WHERE age(oldest) > age(?1::xid)";
/// The setting went with version 16.
const DEFERRED: &str =
    "SELECT 1 FROM pg_settings WHERE name = 'vacuum_defer_cleanup_age' AND setting <> '0'";

impl Session {
    pub(crate) fn compact(&self) -> Result<(), StoreError> {
        // The lease is not given back, so this setting ends with it.
        let unhurried = Request::new(UNHURRIED, &[i64::from(false).into()]);
        let (mut lease, _) = self.database.start(&[unhurried])?;
        lease.take_time();
        if !lease.rows(DEFERRED, &[])?.is_empty() {
            return Err(StoreError::Uncompacted("vacuum_defer_cleanup_age is not 0"));
        }
        outlast_onlookers(&mut lease)?;
        let before = files(&mut lease)?;
        lease.script(&format!("VACUUM FULL {TABLES}"))?;
        match files(&mut lease)?.iter().any(|file| before.contains(file)) {
            true => Err(StoreError::Uncompacted("this user does not own the tables")),
            false => Ok(()),
        }
    }
}

fn outlast_onlookers(connection: &mut Connection) -> Result<(), StoreError> {
    let next: String = Row::Postgres(&connection.row(NEXT)?).get(0)?;
    let start = Instant::now();
    while !connection.rows(ONLOOKERS, &[next.as_str().into()])?.is_empty() {
        if start.elapsed() >= PATIENCE {
            let cause = "an older transaction or a standby can still see it";
            return Err(StoreError::Uncompacted(cause));
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

/// The number of each table's file. A rewrite makes a new one.
fn files(connection: &mut Connection) -> Result<Vec<u64>, StoreError> {
    let query = "SELECT pg_relation_filenode(unnest(string_to_array(?1, ', '))::regclass)::bigint";
    connection
        .rows(query, &[TABLES.into()])?
        .iter()
        .map(|row| Row::Postgres(row).count(0))
        .collect()
}
