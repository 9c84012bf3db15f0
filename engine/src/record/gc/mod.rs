//! Freeing what old runs no longer need.
//!
//! A *trimmed* run keeps its report, artifact, verdicts, times and costs. It loses its starting files, its prompts and
//! tool calls, its earlier attempts' patches and the middle of its long outputs.

mod needed;
mod reach;

use std::collections::HashSet;
use std::fs;

use rusqlite::params;
use serde_json::{Value, json};

use super::{Record, to_json};
use crate::time::Moment;
use needed::Needed;
pub use needed::PAST_RUNS;
use pipe_host::files::Hash;
use pipe_host::{Context, Error, Result, text};
use reach::{Depth, Reach};

const TOPIC: &str = "trimmed";
/// How much of a trimmed call's reply stays. The report has the last reply whole.
const REPLY_BYTES: usize = 8000;
/// Runs to a transaction, so that a kill loses little work and the journal stays small.
const BATCH: usize = 200;

pub struct Trim<'a> {
    /// Runs and jobs that ended later stay whole.
    pub before: Moment,
    /// So do these studies, which a lock file names.
    pub studies: &'a [String],
    /// Only count.
    pub dry_run: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Trimmed {
    pub runs: usize,
    pub bytes: u64,
}

impl Record {
    /// `None` while a process is at work here: what it has stored but not yet named would look like garbage.
    pub fn trim(&self, trim: &Trim<'_>) -> Result<Option<Trimmed>> {
        let Some(_alone) = self.hold_alone()? else { return Ok(None) };
        let (needed, mut reach) = (Needed::find(self, trim)?, Reach::new(self));
        let old = needed.runs_to_trim();
        let mut bytes = 0;
        for runs in old.chunks(BATCH) {
            bytes += self.trim_steps(runs, trim.dry_run, &mut reach)?;
        }
        let just_trimmed: HashSet<&str> = old.iter().copied().collect();
        for run in needed.runs() {
            let sql = "SELECT terms FROM runs WHERE id = ?1 UNION ALL SELECT artifact FROM runs WHERE id = ?1";
            reach.follow_rows(sql, [run], needed.depth_of_run(run))?;
            if !just_trimmed.contains(run) {
                reach.follow_rows("SELECT body FROM steps WHERE run = ?", [run], needed.depth_of_run(run))?;
            }
        }
        for (job, depth) in needed.jobs() {
            let sql = "SELECT plan FROM jobs WHERE id = ?1 UNION ALL SELECT result FROM jobs WHERE id = ?1
                       UNION ALL SELECT body FROM entries WHERE key = ?1 AND ?2";
            reach.follow_rows(sql, params![job, depth == Depth::Whole], depth)?;
        }
        needed.task_sources().try_for_each(|source| reach.follow(source, Depth::Whole))?;
        reach.follow_rows("SELECT body FROM entries UNION ALL SELECT data FROM memory", [], Depth::Trimmed)?;
        bytes += self.sweep(&reach, trim.dry_run)?;
        if !trim.dry_run {
            self.compact()?;
        }
        Ok(Some(Trimmed { runs: old.len(), bytes }))
    }

    /// When `pipe gc` trimmed the run, if it has.
    pub fn trimmed(&self, run: &str) -> Result<Option<Moment>> {
        Ok(self.entries_for::<()>(TOPIC, run, 1)?.pop().map(|entry| entry.at))
    }

    /// For what cannot be done with a trimmed run.
    pub fn require_whole(&self, run: &str) -> Result<()> {
        self.trimmed(run)?.map_or(Ok(()), |at| {
            let lost = "its prompts, tool calls and starting files are gone; `show`, `diff` and `apply` still work";
            Err(Error::input(format!("`pipe gc` trimmed run {run} on {}: {lost}", at.local())))
        })
    }

    /// Gives the bytes saved, and marks what the steps still name.
    fn trim_steps(&self, runs: &[&str], dry_run: bool, reach: &mut Reach<'_>) -> Result<u64> {
        let (mut saved, mut shortened) = (0, Vec::new());
        for run in runs {
            let sql = "SELECT seq, kind IN ('call', 'outage'), body FROM steps WHERE run = ?";
            let steps: Vec<(i64, bool, String)> = self.rows(sql, [run], |row| row.try_into())?;
            for (seq, is_call, stored) in steps {
                let mut body: Value = serde_json::from_str(&stored).doing(&format!("read a step of run {run}"))?;
                if is_call {
                    trim_call(&mut body);
                    let text = to_json(&body)?;
                    saved += stored.len().saturating_sub(text.len()) as u64;
                    shortened.push((seq, text));
                }
                reach.follow_json(&body, Depth::Trimmed)?;
            }
        }
        if !dry_run {
            self.write(|db| {
                let mut update = db.prepare_cached("UPDATE steps SET body = ?2 WHERE seq = ?1")?;
                shortened.iter().try_for_each(|(seq, body)| update.execute(params![seq, body]).map(drop))?;
                let mut note =
                    db.prepare_cached("INSERT INTO entries (topic, key, at_ms, body) VALUES (?, ?, ?, 'null')")?;
                runs.iter().try_for_each(|run| note.execute(params![TOPIC, run, Moment::now().0]).map(drop))
            })?;
        }
        Ok(saved)
    }

    /// Removes the contents that nothing reaches, and gives their size.
    fn sweep(&self, reach: &Reach<'_>, dry_run: bool) -> Result<u64> {
        let mut stored: Vec<([u8; 32], u32)> =
            self.rows("SELECT hash, coalesce(length(bytes), 0) FROM blobs", [], |row| row.try_into())?;
        stored.retain(|(hash, _)| !reach.has(Hash(*hash)));
        let mut bytes: u64 = stored.iter().map(|(_, length)| u64::from(*length)).sum();
        if !dry_run {
            // In one transaction, since a stored list of files vouches for the contents that it names.
            self.write(|db| {
                let mut delete = db.prepare_cached("DELETE FROM blobs WHERE hash = ?")?;
                stored.iter().try_for_each(|(hash, _)| delete.execute([hash]).map(drop))
            })?;
        }
        // Files with other names are what a killed process was writing.
        for file in fs::read_dir(self.objects()).into_iter().flatten().flatten() {
            if !file.file_name().to_str().and_then(Hash::parse).is_some_and(|hash| reach.has(hash)) {
                let path = file.path();
                bytes += file.metadata().at("read", &path)?.len();
                if !dry_run {
                    fs::remove_file(&path).at("remove", &path)?;
                }
            }
        }
        Ok(bytes)
    }

    /// Gives the database's free pages back to the disk.
    fn compact(&self) -> Result<()> {
        let free: i64 = self.read(|db| db.pragma_query_value(None, "freelist_count", |row| row.get(0)))?;
        if free == 0 {
            return Ok(());
        }
        let compacted = pipe_host::lock(&self.db).connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        compacted.at("shrink the record, which is trimmed and sound, in", &self.dir)
    }
}

fn trim_call(call: &mut Value) {
    let reply = text::excerpt(call["output"].as_str().unwrap_or_default(), REPLY_BYTES).into_owned();
    for (field, left) in [("prompt", json!("")), ("events", json!([])), ("patch", json!({})), ("output", json!(reply))]
    {
        call[field] = left;
    }
}
