//! The record: every run, step and blob, in SQLite under `.pipe/`. Several processes can use it at once.
//!
//! All SQL is in this module. Each table is reached through a small view, such as [`Record::runs`].

mod blobs;
mod deliveries;
mod entries;
mod folder;
mod fts;
mod jobs;
mod marks;
mod open;
mod owners;
mod runs;
mod sealed;
mod steps;
mod stops;
mod stored_run;
mod sweeper;
#[cfg(test)]
mod tests;
mod versions;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pipe_host::files::{Blobs, Hash};
use pipe_host::{Context, Error, Result, disk_space, lock};
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Params, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use deliveries::{Deliveries, Intake};
pub use entries::Topic;
pub use fts::RunSearch;
pub use jobs::{Job, JobState};
pub use marks::Marks;
pub(crate) use owners::GcLock;
pub use steps::{Step, StepKind};
pub(crate) use stops::STOPPED;
pub use stored_run::{Draft, Kind, Parent, Report, RunInputs, Status, StoredRun};
pub(crate) use sweeper::Sweeper;
pub use versions::{Author, Provenance, Version, View};

/// The folder beside the harness file.
pub const FOLDER: &str = ".pipe";

/// Every write survives the death of the process. It is also forced to the disk where none has been for this long, or
/// where it holds a step that took this long.
const SYNC_AFTER: Duration = Duration::from_millis(100);

pub struct Record {
    folder: folder::RecordFolder,
    owners: owners::Owners,
    db: Mutex<Database>,
}

struct Database {
    connection: Connection,
    synced: Instant,
}

impl Record {
    /// Opens the record of the project in `project`, and makes or migrates it as needed.
    pub fn open(project: &Path) -> Result<Self> {
        Self::connect(project.join(FOLDER), open::for_writing)
    }

    /// For commands that only read: where the project has no record, an empty one that is written nowhere.
    /// On a full or read-only disk it is the record as it stands, and each write fails.
    pub fn open_existing(project: &Path) -> Result<Self> {
        Self::connect(project.join(FOLDER), open::for_reading)
    }

    fn connect(dir: PathBuf, open: fn(&Path) -> Result<Connection>) -> Result<Self> {
        let connection = open(&dir)?;
        connection.set_prepared_statement_cache_capacity(64);
        let db = Mutex::new(Database { connection, synced: Instant::now() });
        Ok(Self { owners: owners::Owners::new(&dir), folder: folder::RecordFolder::new(dir), db })
    }

    pub fn runs(&self) -> runs::Runs<'_> {
        runs::Runs(self)
    }

    pub fn steps(&self) -> steps::Steps<'_> {
        steps::Steps(self)
    }

    pub fn jobs(&self) -> jobs::Jobs<'_> {
        jobs::Jobs(self)
    }

    pub fn entries<T>(&self, topic: Topic<T>) -> entries::Entries<'_, T> {
        entries::Entries { record: self, topic }
    }

    pub fn sealed(&self) -> sealed::SealedValues<'_> {
        sealed::SealedValues(self)
    }

    pub fn versions(&self) -> versions::MemoryVersions<'_> {
        versions::MemoryVersions(self)
    }

    pub fn stops(&self) -> stops::Stops<'_> {
        stops::Stops(self)
    }

    pub fn deliveries(&self) -> Deliveries<'_> {
        Deliveries(self)
    }

    pub fn put_json(&self, value: &impl Serialize) -> Result<Hash> {
        self.put(to_json(value)?.as_bytes())
    }

    pub fn get_json<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        serde_json::from_slice(&self.get(hash)?).at("decode a value in", self.dir())
    }

    /// The `.pipe` folder.
    pub fn dir(&self) -> &Path {
        &self.folder.path
    }

    /// Where an apply in progress keeps what it needs to be undone.
    pub fn apply_journal(&self) -> PathBuf {
        self.dir().join("apply")
    }

    /// Fails where the record has been deleted since it was opened, or the project moved.
    pub fn check_in_place(&self) -> Result<()> {
        self.folder.check_in_place()
    }

    /// Keeps `pipe gc` off the record, and first waits for one that is under way.
    pub(crate) fn lock_out_gc(&self) -> Result<GcLock> {
        self.owners.lock_shared()
    }

    /// Waits until no other thread or process has the lock called `name`, and has it until the file is dropped.
    pub fn lock_file(&self, name: &str) -> Result<File> {
        let folder = self.dir().join("turns");
        let path = folder.join(name);
        let file = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).at("create", &path)?;
        file.lock().at("lock", &path).map(|()| file)
    }

    /// Changes with each write to the record, by any process.
    pub fn revision(&self) -> Result<String> {
        let sql = "SELECT data_version || '-' || total_changes() FROM pragma_data_version";
        self.read(|db| db.query_row(sql, [], |row| row.get(0)))
    }

    /// Runs queries. `query` must not call back into the record.
    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&lock(&self.db).connection).map_err(|cause| failure("read", self.dir(), &cause))
    }

    /// Runs `change` as one transaction. It must not call back into the record.
    fn write<T>(&self, change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.write_work(0.0, change)
    }

    /// Like [`Self::write`], for the result of work that took `took_s`.
    fn write_work<T>(&self, took_s: f64, change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.folder.check_not_deleted()?;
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
        commit().map_err(|cause| failure("write", self.dir(), &cause))
    }

    /// All the rows of a query.
    fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        row: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.read(|db| db.prepare_cached(sql)?.query_map(values, row)?.collect())
    }

    /// Runs one statement, and tells how many rows it changed.
    fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.write(|db| db.prepare_cached(sql)?.execute(values))
    }
}

/// SQLite says "disk I/O error" or "unable to open" for a full or read-only disk, so the system is asked for the cause.
fn failure(verb: &str, dir: &Path, cause: &rusqlite::Error) -> Error {
    use ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
    let is_disk_error = matches!(cause.sqlite_error_code(), Some(CannotOpen | DiskFull | ReadOnly | SystemIoFailure));
    let refusal = is_disk_error.then(|| disk_space::refusal(dir)).flatten();
    let cause = refusal.map_or_else(|| cause.to_string(), |refusal| refusal.to_string());
    Error::machine(format!("cannot {verb} the record in {}: {cause}", dir.display()))
}

/// An id for a run or a job.
pub fn new_id() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).doing("encode a value for the record")
}

/// [`to_json`], inside a transaction.
fn json_text(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}

/// Reads a column that holds JSON.
fn json_column<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str_or_null()?.unwrap_or("null")).map_err(unreadable)
}

/// Reads a column that holds the name of an enum's variant.
fn variant_column<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_value(row.get::<_, String>(column)?.into()).map_err(unreadable)
}

fn variant_name(variant: impl Serialize) -> String {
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
