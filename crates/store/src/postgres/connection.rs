//! One connection, driven by the thread that uses it.

use std::collections::HashMap;
use std::error::Error as _;
use std::fmt;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Error, NoTls, Row, Statement};

use super::url::Address;
use crate::db::Value;
use crate::{FORMAT_VERSION, LOCK_WAIT, Migrations, StoreError, lacking};

const MIGRATIONS: &Migrations = &[
    include_str!("../../migrations/postgres/1-log.sql"),
    include_str!("../../migrations/postgres/2-memos.sql"),
];
/// How long a round trip may take, which includes the wait for the lock.
const PATIENCE: Duration = LOCK_WAIT.saturating_mul(2);
const LONG_PATIENCE: Duration = Duration::from_secs(24 * 3600);

const POOLED: &str =
    "its session changes between transactions; connect directly, or set the pooler to session mode";

/// A node that is cut off or frozen loses the lock after a while. Every query is a look-up by an index,
/// and its plan is kept, so it must not be one that suits only a table that is still small. Syncing is
/// set even where it is right, since a reload would otherwise change it.
const SETTINGS: &str = "
    SELECT set_config(name, CASE WHEN setting IN ('off', 'local') THEN 'on' ELSE setting END, false)
    FROM pg_settings WHERE name = 'synchronous_commit';
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off;";

/// Hosted databases often limit a role's statements, which would cut off work on the whole log. The
/// parameter says whether this holds only for the transaction. The second setting came with version 17.
pub(super) const UNHURRIED: &str = "SELECT set_config(name, '0', ?1 <> 0) FROM pg_settings
    WHERE name IN ('statement_timeout', 'transaction_timeout')";

pub(super) struct Connection {
    client: Client,
    statements: HashMap<String, Statement>,
    driver: Driver,
}

/// It has no thread of its own, so a round trip costs no switch between threads.
struct Driver {
    runtime: Option<Runtime>,
    patience: Duration,
}

/// One run of a statement.
#[derive(Debug)]
pub(super) struct Request {
    pub(super) text: String,
    pub(super) params: Vec<Param>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Param {
    One(Value<'static>),
    Many(Vec<Value<'static>>),
}

impl Request {
    pub(super) fn new(text: &str, params: &[Value<'_>]) -> Self {
        let params = params.iter().map(|value| Param::One(value.clone().into_owned()));
        Self { text: text.into(), params: params.collect() }
    }

    pub(super) fn bytes(&self) -> usize {
        let values = self.params.iter().flat_map(|param| match param {
            Param::One(value) => std::slice::from_ref(value),
            Param::Many(values) => values,
        });
        values.map(Value::bytes).sum()
    }
}

impl Connection {
    pub(super) fn open(address: &Address) -> Result<Self, StoreError> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let mut driver = Driver { runtime: Some(runtime), patience: PATIENCE };
        let client = driver.connect(address)?;
        let connection = Self { client, statements: HashMap::new(), driver };
        let (schema, wait) = (&address.schema, LOCK_WAIT.as_millis());
        connection.script(&format!(
            "{SETTINGS} SET lock_timeout = {wait}; SET search_path = \"{schema}\""
        ))?;
        Ok(connection)
    }

    /// The store's format, unless the schema holds no store.
    pub(super) fn format(&mut self) -> Result<Option<i64>, StoreError> {
        let about = "SELECT current_setting('server_encoding'),
            (SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'format')";
        let about = self.row(about)?;
        // Any other would be found out only by the first call with a character that it lacks.
        let encoding: String = about.try_get(0).map_err(StoreError::damaged)?;
        if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            return Err(StoreError::Refused(format!(
                "its encoding is {encoding}, and a log needs UTF8"
            )));
        }
        if about.try_get::<_, i64>(1).map_err(StoreError::damaged)? == 0 {
            return Ok(None);
        }
        format_in(self.rows("SELECT version FROM format", &[])?).map(Some)
    }

    /// Makes the schema and its tables, or brings them up to date, in one transaction.
    pub(super) fn migrate(&mut self, schema: &str) -> Result<(), StoreError> {
        self.take_time();
        // The log's own lock may not exist yet. This one is "remt".
        self.script(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1919249780)",
        )?;
        self.rows(UNHURRIED, &[i64::from(true).into()])?;
        // `IF NOT EXISTS` would need the right to make schemas even where an administrator has made it.
        if self.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?1", &[schema.into()])?.is_empty()
        {
            self.script(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        if self.format()?.is_none() {
            self.script(
                "CREATE TABLE format (version BIGINT PRIMARY KEY); INSERT INTO format VALUES (0)",
            )?;
        }
        let locked = self.rows("SELECT version FROM format FOR UPDATE", &[])?;
        let steps = lacking(MIGRATIONS, format_in(locked)?)?.concat();
        self.script(&format!("{steps} UPDATE format SET version = {FORMAT_VERSION}; COMMIT"))?;
        self.hurry();
        Ok(())
    }

    pub(super) fn rows(
        &mut self,
        query: &str,
        params: &[Value<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        Ok(self.exchange(&[Request::new(query, params)])?.concat())
    }

    /// The answer to a query that always has one row.
    pub(super) fn row(&mut self, query: &str) -> Result<Row, StoreError> {
        self.rows(query, &[])?.pop().ok_or_else(|| StoreError::damaged("an answer is missing"))
    }

    /// Sends all the requests before it waits for an answer, and gives the rows of each.
    pub(super) fn exchange(&mut self, requests: &[Request]) -> Result<Vec<Vec<Row>>, StoreError> {
        let Self { client, statements, driver } = self;
        driver.wait(async {
            let mut prepared = Vec::new();
            for Request { text, params } in requests {
                let statement = match statements.get(text) {
                    Some(known) => known.clone(),
                    None => {
                        let types: Vec<Type> = params.iter().map(Param::kind).collect();
                        let spelt = text.replace('?', "$").replace("AND +", "AND ");
                        let new = client.prepare_typed(&spelt, &types).await?;
                        statements.entry(text.clone()).or_insert(new).clone()
                    }
                };
                prepared.push((statement, params.iter().map(Param::erased).collect::<Vec<_>>()));
            }
            // A request is queued when it is first polled. One that cannot be must stop the rest, or a
            // commit would go without it.
            let mut sent = Vec::new();
            for (statement, params) in &prepared {
                let mut answer = Box::pin(client.query(statement, params));
                sent.push(match tokio::task::unconstrained(&mut answer).now_or_never() {
                    Some(early) => Either::Left(ready(Ok(early?))),
                    None => Either::Right(answer),
                });
            }
            let mut answers = Vec::new();
            for answer in sent {
                answers.push(answer.await?);
            }
            Ok(answers)
        })
    }

    pub(super) fn script(&self, statements: &str) -> Result<(), StoreError> {
        self.driver.wait(self.client.batch_execute(statements))
    }

    /// Nothing waits for the answer. If the connection is lost, its next user finds out.
    pub(super) fn roll_back(&mut self) {
        let _ = self.driver.wait(async {
            self.client.batch_execute("ROLLBACK").now_or_never();
            tokio::task::yield_now().await;
            Ok(())
        });
    }

    pub(super) fn take_time(&mut self) {
        self.driver.patience = LONG_PATIENCE;
    }

    pub(super) fn hurry(&mut self) {
        self.driver.patience = PATIENCE;
    }
}

pub(super) fn format_in(rows: Vec<Row>) -> Result<i64, StoreError> {
    match rows.as_slice() {
        [row] => row.try_get(0).map_err(StoreError::damaged),
        _ => Err(StoreError::damaged("the table `format` does not hold one row")),
    }
}

fn attended((client, connection): (Client, impl Future<Output: Send> + Send + 'static)) -> Client {
    tokio::spawn(connection);
    client
}

impl Driver {
    /// The driver would try each host itself, but waits for ever on one that accepts and says nothing.
    fn connect(&mut self, address: &Address) -> Result<Client, StoreError> {
        let tls = address.tls()?;
        let connect = async |host: &Config| {
            Ok(match tls.clone() {
                Some(tls) => attended(host.connect(tls).await?),
                None => attended(host.connect(NoTls).await?),
            })
        };
        let mut causes = String::new();
        let early = address.earlier.iter().zip(1..).find_map(|(host, number)| {
            self.patience = host.get_connect_timeout().copied().unwrap_or(PATIENCE);
            let note = |error| match error {
                StoreError::Unreachable(cause) | StoreError::Refused(cause) => {
                    causes += &format!("host {number}: {cause}; ")
                }
                other => causes += &format!("host {number}: {other}; "),
            };
            self.wait(connect(host)).map_err(note).ok()
        });
        self.patience = PATIENCE;
        early.map_or_else(|| self.wait(connect(&address.last)), Ok).map_err(|error| match error {
            StoreError::Unreachable(cause) | StoreError::Refused(cause) if !causes.is_empty() => {
                StoreError::Unreachable(format!("{causes}the last host: {cause}"))
            }
            alone => alone,
        })
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, StoreError> {
        let bounded = async { tokio::time::timeout(self.patience, work).await.ok() };
        let answer = tokio::task::block_in_place(|| self.runtime.as_ref()?.block_on(bounded));
        let silence = || format!("no answer in {} seconds", self.patience.as_secs());
        Ok(answer.ok_or_else(|| StoreError::Unreachable(silence()))??)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // The client is gone by now, so one more turn sends the server its goodbye.
        let _ = self.wait(tokio::task::yield_now().map(Ok));
        // A plain drop would wait for a look-up of the host's name, and panics in an async task.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("Connection")
    }
}

impl Param {
    fn kind(&self) -> Type {
        match self {
            Self::One(Value::Integer(_)) => Type::INT8,
            Self::One(Value::Text(_)) => Type::TEXT,
            Self::One(Value::Bytes(_)) => Type::BYTEA,
            Self::Many(values) => match values.first() {
                Some(Value::Integer(_)) | None => Type::INT8_ARRAY,
                Some(Value::Text(_)) => Type::TEXT_ARRAY,
                Some(Value::Bytes(_)) => Type::BYTEA_ARRAY,
            },
        }
    }

    fn erased(&self) -> &(dyn ToSql + Sync) {
        match self {
            Self::One(value) => value,
            Self::Many(values) => values,
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.as_deref().to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.as_deref().to_sql_checked(kind, out),
        }
    }

    fn accepts(kind: &Type) -> bool {
        [Type::INT8, Type::TEXT, Type::BYTEA].contains(kind)
    }

    to_sql_checked!();
}

/// The codes are those of the manual's appendix A. An error's detail can quote a row, so it is left out.
impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let Some(said) = error.as_db_error() else {
            let cause = error.source().map(|cause| format!(": {cause}"));
            return Self::Unreachable(format!("{error}{}", cause.unwrap_or_default()));
        };
        let (code, message) = (said.code().code(), said.message().to_owned());
        match (code, code.get(..2)) {
            ("55P03", _) => Self::Locked,
            ("53100", _) => Self::Full,
            // A statement that this session prepared is missing, or another session's is there.
            ("26000" | "42P05", _) => Self::Refused(POOLED.into()),
            ("42P01" | "42703", _) | (_, Some("23" | "XX")) => Self::Damaged(message),
            ("25P03" | "25006" | "53300", _) | (_, Some("08" | "57")) => Self::Unreachable(message),
            _ => Self::Refused(message),
        }
    }
}
