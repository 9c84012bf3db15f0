//! The record: every run, step and content, in SQLite under `.pipe/`. Several processes can use it at once.

mod blobs;
mod entries;
mod gc;
mod jobs;
mod owners;
mod runs;
mod steps;
#[cfg(test)]
mod tests;
mod words;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::Type;
use rusqlite::{Connection, Row, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use entries::Entry;
pub use gc::{PAST_RUNS, Trim, Trimmed};
pub use jobs::{Job, JobState};
pub use owners::InUse;
pub use runs::{Kind, Parent, Report, Status, StoredRun, Terms};
pub use steps::{Step, StepKind, Totals};

use crate::error::{Context, Error, Result};
use crate::lock;

/// The folder beside the harness file.
pub const FOLDER: &str = ".pipe";
const DATABASE: &str = "record.db";

/// One for each format version, oldest first. A released one is never edited.
const MIGRATIONS: &[M<'static>] =
    &[M::up(concat!(include_str!("format-1.sql"), include_str!("../memory/format-1.sql")))];

/// Every write survives the death of the process. It is also forced to the disk where none has been for this long, or
/// where it holds a step that took this long.
const SYNC_AFTER: Duration = Duration::from_millis(100);

pub struct Record {
    dir: PathBuf,
    db: Mutex<Database>,
    owner: OnceLock<owners::Owner>,
}

struct Database {
    connection: Connection,
    synced: Instant,
}

impl Record {
    /// Opens the record of the project in `project`, and makes or migrates it as needed.
    pub fn open(project: &Path) -> Result<Self> {
        let dir = project.join(FOLDER);
        let path = dir.join(DATABASE);
        fs::create_dir_all(&dir).at("create", &dir)?;
        // Two processes must not migrate, or switch the journal, at once.
        let folder = File::open(&dir).at("open", &dir)?;
        folder.lock().at("lock", &dir)?;
        let unmerged = dir.join(format!("{DATABASE}-wal")).exists();
        let mut connection = Connection::open(&path).at("open", &path)?;
        connection.busy_timeout(Duration::from_secs(60)).at("open", &path)?;
        let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).at("read", &path)?;
        if version > MIGRATIONS.len() as i64 {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, unmerged).at("close", &path)?;
            return Err(Error::input(format!(
                "{} was written by a newer version of pipe (format {version}; this one reads up to {}). \
                 It is left as it is: upgrade pipe.",
                path.display(),
                MIGRATIONS.len()
            )));
        }
        let ignore = dir.join(".gitignore");
        if !ignore.metadata().is_ok_and(|file| file.len() > 0) {
            fs::write(&ignore, "*\n").at("write", &ignore)?;
        }
        start_journal(&connection, path.metadata().is_ok_and(|file| file.len() == 0)).at("write", &path)?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).at("set up", &path)?;
        Ok(Self::around(dir, connection))
    }

    /// For commands that only read: where the project has no record, an empty one that is written nowhere.
    pub fn open_existing(project: &Path) -> Result<Self> {
        if project.join(FOLDER).join(DATABASE).exists() {
            return Self::open(project);
        }
        let mut connection = Connection::open_in_memory().doing("open an empty record")?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).doing("open an empty record")?;
        Ok(Self::around(project.join(FOLDER), connection))
    }

    fn around(dir: PathBuf, connection: Connection) -> Self {
        connection.set_prepared_statement_cache_capacity(64);
        Self { dir, db: Mutex::new(Database { connection, synced: Instant::now() }), owner: OnceLock::new() }
    }

    /// The `.pipe` folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Runs queries. `query` must not call back into the record.
    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&lock(&self.db).connection).at("read the record in", &self.dir)
    }

    /// Runs `change` as one transaction. It must not call back into the record.
    pub fn write<T>(&self, change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.write_work(0.0, change)
    }

    /// Like [`Self::write`], for the result of work that took `took_s`.
    fn write_work<T>(&self, took_s: f64, change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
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
        commit().at("write the record in", &self.dir)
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

fn start_journal(connection: &Connection, is_empty: bool) -> rusqlite::Result<()> {
    let switch = |mode| connection.pragma_update_and_check(None, "journal_mode", mode, |row| row.get::<_, String>(0));
    // An empty file has nothing to roll back, and a journal for its first page would cost three flushes.
    if is_empty {
        switch("off")?;
    }
    // Some network file systems cannot have a write-ahead log.
    if switch("wal")? != "wal" {
        switch("delete")?;
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL")
}

/// An id for a run or a job.
pub fn new_id() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).doing("encode a value for the record")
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
