//! Opening the database: making and migrating it, or reading it where nothing can be written.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use pipe_host::{Context, Error, Result, disk_space};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};

use super::failure;

pub(super) const DATABASE: &str = "record.db";
const LOG: &str = "record.db-wal";

/// One for each format version, oldest first. A released one is never edited.
const MIGRATIONS: &[M<'static>] = &[M::up(concat!(include_str!("format-1.sql"), include_str!("format-1-memory.sql")))];

pub(super) fn for_writing(dir: &Path) -> Result<Connection> {
    fs::create_dir_all(dir).at("create", dir)?;
    // It holds copies of the project's files, however private those are.
    pipe_host::files::make_private(dir);
    // Two processes must not migrate, or switch the journal, at once.
    let folder = File::open(dir).at("open", dir)?;
    folder.lock().at("lock", dir)?;
    let unmerged = dir.join(LOG).exists();
    let refused = |cause| failure("open", dir, &cause);
    let mut connection = Connection::open(dir.join(DATABASE)).map_err(refused)?;
    connection.busy_timeout(Duration::from_secs(60)).map_err(refused)?;
    let format = format_of(&connection).map_err(refused)?;
    if format > MIGRATIONS.len() as i64 {
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, unmerged).map_err(refused)?;
        return Err(Error::input(format!(
            "{} was written by a newer version of pipe (format {format}; this one reads up to {}). \
                 It is left as it is: upgrade pipe.",
            dir.join(DATABASE).display(),
            MIGRATIONS.len()
        )));
    }
    let ignore = dir.join(".gitignore");
    if !ignore.metadata().is_ok_and(|file| file.len() > 0) {
        fs::write(&ignore, "*\n").at("write", &ignore)?;
    }
    start_journal(&connection, dir.join(DATABASE).metadata().is_ok_and(|file| file.len() == 0)).map_err(refused)?;
    match Migrations::from_slice(MIGRATIONS).to_latest(&mut connection) {
        Err(rusqlite_migration::Error::RusqliteError { err, .. }) => return Err(refused(err)),
        migrated => migrated.at("set up", &dir.join(DATABASE))?,
    }
    Ok(connection)
}

pub(super) fn for_reading(dir: &Path) -> Result<Connection> {
    if dir.join(DATABASE).exists() {
        return for_writing(dir).or_else(|error| {
            let connection = disk_space::refusal(dir).and_then(|_| without_writing(dir).ok());
            let is_current = |connection: &Connection| format_of(connection) == Ok(MIGRATIONS.len() as i64);
            connection.filter(is_current).ok_or(error)
        });
    }
    let mut connection = Connection::open_in_memory().doing("open an empty record")?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).doing("open an empty record")?;
    Ok(connection)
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

fn format_of(connection: &Connection) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Even a reader needs a file of shared memory beside the database. Where that cannot be made nobody is writing, so
/// this one takes no locks, and indexes what a kill has left in the log by itself.
fn without_writing(dir: &Path) -> rusqlite::Result<Connection> {
    let path = dir.join(DATABASE);
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let options = if dir.join(LOG).exists() { "vfs=unix-none" } else { "immutable=1" };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{escaped}?{options}"), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(connection)
}
