//! The writes of garbage collection. `crate::gc` decides what goes.

use std::fs;

use pipe_host::files::Hash;
use pipe_host::{Context, Result};
use rusqlite::params;

use super::blobs::OBJECTS;
use super::{GcLock, Marks, Record, Step, Topic, json_text};
use crate::time::Moment;

/// By the id of each trimmed run.
pub(super) const TRIMMED: Topic<()> = Topic::new("trimmed");

pub struct Sweeper<'a> {
    record: &'a Record,
    dry_run: bool,
    _alone: GcLock,
}

impl<'a> Sweeper<'a> {
    /// `None` while a process is at work here: a blob that it has stored but not yet named would look like garbage.
    pub fn lock(record: &'a Record, dry_run: bool) -> Result<Option<Self>> {
        Ok(record.owners.try_lock_alone()?.map(|_alone| Self { record, dry_run, _alone }))
    }

    /// Notes that these runs are trimmed, and gives the listed steps of each their new bodies.
    pub fn trim(&self, runs: &[(String, Vec<Step>)]) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        self.record.write(|db| {
            let mut update = db.prepare_cached("UPDATE steps SET body = ? WHERE run = ? AND key = ?")?;
            runs.iter().try_for_each(|(run, steps)| {
                steps
                    .iter()
                    .try_for_each(|step| update.execute(params![json_text(&step.body)?, run, step.key]).map(drop))?;
                TRIMMED.insert(db, run, Moment::now(), &())
            })
        })
    }

    /// Removes the blobs that are not marked, and gives their size.
    pub fn sweep(&self, marks: &Marks<'_>) -> Result<u64> {
        let mut stored: Vec<([u8; 32], u32)> =
            self.record.rows("SELECT hash, coalesce(length(bytes), 0) FROM blobs", [], |row| row.try_into())?;
        stored.retain(|(hash, _)| !marks.kept.contains(&Hash(*hash)));
        let mut bytes: u64 = stored.iter().map(|(_, length)| u64::from(*length)).sum();
        if !self.dry_run {
            // In one transaction, since a stored tree vouches for the blobs that it names.
            self.record.write(|db| {
                let mut delete = db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?;
                stored.iter().try_for_each(|(hash, _)| delete.execute([hash]).map(drop))
            })?;
        }
        // Files with other names are what a killed process was writing.
        for file in fs::read_dir(self.record.dir().join(OBJECTS)).into_iter().flatten().flatten() {
            if !file.file_name().to_str().and_then(Hash::parse).is_some_and(|hash| marks.kept.contains(&hash)) {
                let path = file.path();
                bytes += file.metadata().at("read", &path)?.len();
                if !self.dry_run {
                    fs::remove_file(&path).at("remove", &path)?;
                }
            }
        }
        self.compact().map(|()| bytes)
    }

    /// Gives the database's free pages back to the disk.
    fn compact(&self) -> Result<()> {
        let free: i64 = self.record.read(|db| db.pragma_query_value(None, "freelist_count", |row| row.get(0)))?;
        if free == 0 || self.dry_run {
            return Ok(());
        }
        let compacted =
            pipe_host::lock(&self.record.db).connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        compacted.at("shrink the record, which is trimmed and sound, in", self.record.dir())
    }
}
