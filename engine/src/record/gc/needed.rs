//! Which runs and jobs stay whole.

use std::collections::{BTreeMap, BTreeSet};

use super::reach::Depth;
use super::{TOPIC, Trim};
use crate::record::{Kind, Record, Status, word_column};
use pipe_host::Result;
use pipe_host::files::Hash;

/// How far back a study with no tasks file takes the signals of real runs.
pub const PAST_RUNS: u32 = 1000;

pub(super) struct Needed {
    runs: Vec<String>,
    jobs: Vec<String>,
    /// Runs and jobs.
    whole: BTreeSet<String>,
    trimmed_before: BTreeSet<String>,
    task_sources: BTreeSet<Hash>,
}

struct Run {
    id: String,
    parent: Option<String>,
    is_replay: bool,
    is_final: bool,
    is_old: bool,
}

impl Needed {
    pub fn find(record: &Record, trim: &Trim<'_>) -> Result<Self> {
        let sql = "SELECT id, parent, kind, status, coalesce(ended_ms, started_ms) <= ? AS old FROM runs ORDER BY seq";
        let runs = record.rows(sql, [trim.before.0], |row| {
            Ok(Run {
                id: row.get("id")?,
                parent: row.get("parent")?,
                is_replay: word_column::<Kind>(row, "kind")? == Kind::Replay,
                is_final: word_column::<Status>(row, "status")?.is_final(),
                is_old: row.get("old")?,
            })
        })?;
        // A job that was stopped can be resumed too.
        let sql = "SELECT id, state != 'finished' OR ended_ms > ? FROM jobs";
        let jobs: Vec<(String, bool)> = record.rows(sql, [trim.before.0], |row| row.try_into())?;
        let mut roots = trim.studies.to_vec();
        roots.extend(jobs.iter().filter(|(_, stays)| *stays).map(|(id, _)| id.clone()));
        for run in runs.iter().filter(|run| !run.is_final || !run.is_old) {
            roots.push(run.id.clone());
            if run.is_replay && !run.is_final {
                roots.extend(record.replay_plan(&run.id)?.map(|plan| plan.of));
            }
        }
        let trimmed = record.rows("SELECT key FROM entries WHERE topic = ?", [TOPIC], |row| row.get(0))?;
        Ok(Self {
            whole: with_descendants(roots, &runs),
            runs: runs.into_iter().map(|run| run.id).collect(),
            jobs: jobs.into_iter().map(|(id, _)| id).collect(),
            trimmed_before: trimmed.into_iter().collect(),
            task_sources: task_sources(record)?,
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = &str> {
        self.runs.iter().map(String::as_str)
    }

    pub fn runs_to_trim(&self) -> Vec<&str> {
        self.runs().filter(|run| !self.whole.contains(*run) && !self.trimmed_before.contains(*run)).collect()
    }

    pub fn depth_of_run(&self, run: &str) -> Depth {
        if self.whole.contains(run) && !self.trimmed_before.contains(run) { Depth::Whole } else { Depth::Trimmed }
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&str, Depth)> {
        self.jobs.iter().map(|job| (job.as_str(), if self.whole.contains(job) { Depth::Whole } else { Depth::Trimmed }))
    }

    pub fn task_sources(&self) -> impl Iterator<Item = Hash> {
        self.task_sources.iter().copied()
    }
}

fn with_descendants(mut pending: Vec<String>, runs: &[Run]) -> BTreeSet<String> {
    let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for run in runs {
        if let Some(parent) = &run.parent {
            children.entry(parent).or_default().push(&run.id);
        }
    }
    let mut found = BTreeSet::new();
    while let Some(id) = pending.pop() {
        pending.extend(children.remove(id.as_str()).into_iter().flatten().map(String::from));
        found.insert(id);
    }
    found
}

/// The starting files of each recent signal's latest run, which a later study may take as its tasks.
fn task_sources(record: &Record) -> Result<BTreeSet<Hash>> {
    let mut seen = BTreeSet::new();
    let runs = record.runs(Kind::Real, PAST_RUNS)?.into_iter().filter(|run| run.report.status != Status::Skipped);
    Ok(runs
        .filter(|run| seen.insert((run.inputs.task, run.inputs.from.clone())))
        .map(|run| run.inputs.source)
        .collect())
}
