//! The record: every run, step and content, in SQLite under `.pipe/`. Several processes can use it at once.

mod blobs;
mod entries;
mod gc;
mod jobs;
mod open;
mod owners;
mod place;
mod runs;
mod sealed;
mod steps;
#[cfg(test)]
mod tests;
mod words;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use entries::Entry;
pub use gc::{PAST_RUNS, Trim, Trimmed};
pub use jobs::{Job, JobState};
pub use owners::InUse;
pub use runs::{Kind, Parent, Report, RunInputs, Status, StoredRun};
pub use steps::{Step, StepKind, Totals};

use pipe_host::{Context, Error, Result, disk_space, lock};

/// The folder beside the harness file.
pub const FOLDER: &str = ".pipe";

/// Every write survives the death of the process. It is also forced to the disk where none has been for this long, or
/// where it holds a step that took this long.
const SYNC_AFTER: Duration = Duration::from_millis(100);

pub struct Record {
    dir: PathBuf,
    /// `None` for an empty record that is written nowhere.
    place: Option<place::Place>,
    db: Mutex<Database>,
    owner: OnceLock<owners::Owner>,
}

struct Database {
    connection: Connection,
    synced: Instant,
}

impl Record {
    fn around(dir: PathBuf, connection: Connection) -> Self {
        connection.set_prepared_statement_cache_capacity(64);
        let db = Mutex::new(Database { connection, synced: Instant::now() });
        Self { place: place::Place::of(&dir), dir, db, owner: OnceLock::new() }
    }

    /// The `.pipe` folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Runs queries. `query` must not call back into the record.
    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&lock(&self.db).connection).map_err(|cause| failure("read", &self.dir, &cause))
    }

    /// Runs `change` as one transaction. It must not call back into the record.
    pub fn write<T>(&self, change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.write_work(0.0, change)
    }

    /// Like [`Self::write`], for the result of work that took `took_s`.
    fn write_work<T>(&self, took_s: f64, change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.check_not_deleted()?;
        let mut db = lock(&self.db);
        let sync = db.synced.elapsed() >= SYNC_AFTER || took_s >= SYNC_AFTER.as_secs_f64();
        let commit = || {
            if sync {
                db.connection.execute_batch("PRAGMA synchronous = FULL")?;
            }
            let transaction = db.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit()?;
            if sync {
                db.synced = Instant::now();
                db.connection.execute_batch("PRAGMA synchronous = NORMAL")?;
            }
            Ok::<T, rusqlite::Error>(value)
        };
        commit().map_err(|cause| failure("write", &self.dir, &cause))
    }

    /// All the rows of a query.
    pub fn rows<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|db| db.prepare_cached(sql)?.query_map(values, row)?.collect())
    }

    /// Runs one statement, and tells how many rows it changed.
    pub fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<usize> {
        self.write(|db| db.prepare_cached(sql)?.execute(values))
    }
}

/// SQLite says "disk I/O error" or "unable to open" for a full or read-only disk, so the system is asked for the cause.
fn failure(verb: &str, dir: &Path, cause: &rusqlite::Error) -> Error {
    let refusal = is_of_the_disk(cause).then(|| disk_space::refusal(dir)).flatten();
    let cause = refusal.map_or_else(|| cause.to_string(), |refusal| refusal.to_string());
    Error::machine(format!("cannot {verb} the record in {}: {cause}", dir.display()))
}

fn is_of_the_disk(cause: &rusqlite::Error) -> bool {
    use ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
    matches!(cause.sqlite_error_code(), Some(CannotOpen | DiskFull | ReadOnly | SystemIoFailure))
}

/// An id for a run or a job.
pub fn new_id() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).doing("encode a value for the record")
}

/// [`to_json`], inside a transaction.
fn json_text(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}

/// Reads a column that holds JSON.
pub fn json_column<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str_or_null()?.unwrap_or("null")).map_err(unreadable)
}

/// Reads a column that holds the name of an enum's variant.
fn word_column<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_value(row.get::<_, String>(column)?.into()).map_err(unreadable)
}

fn word(variant: impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|word| word.as_str().map(String::from)).unwrap_or_default()
}

fn unreadable(cause: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, cause.into())
}

/// The one of `found` that `name` stands for.
fn only<T>(noun: &str, name: &str, mut found: Vec<T>) -> Result<Option<T>> {
    if found.len() > 1 {
        return Err(Error::input(format!("more than one {noun} starts with `{name}`: give more of its id")));
    }
    Ok(found.pop())
}
