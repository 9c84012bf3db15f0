//! Jobs: work made of many runs, which can be stopped and resumed as one.

use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Record, json_column, new_id, only, to_json, word, word_column};
use crate::time::Moment;
use pipe_host::{Context, Error, Result};

pub(super) const UNFINISHED: &str = "state IN ('running', 'interrupted') ORDER BY seq";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    Running,
    /// It can be resumed. A job whose process is gone shows this too.
    Interrupted,
    Stopped,
    Finished,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub id: String,
    /// Such as `batch` or `study`.
    pub kind: String,
    pub state: JobState,
    pub started: Moment,
    pub ended: Option<Moment>,
    /// All that is needed to go on with it.
    pub plan: Value,
    /// Null until it has ended.
    pub result: Value,
    owner: String,
}

impl Job {
    pub fn plan<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.plan).doing(&format!("read the plan of {} {}", self.kind, self.id))
    }
}

impl Record {
    /// Records a job as running in this process.
    pub fn start_job(&self, kind: &str, plan: &impl Serialize) -> Result<Job> {
        let id = new_id();
        let sql = "INSERT INTO jobs (id, kind, owner, state, started_ms, plan) VALUES (?, ?, ?, 'running', ?, ?)";
        self.execute(sql, params![id, kind, self.owner()?, Moment::now().0, to_json(plan)?])?;
        self.job(kind, &id)
    }

    /// Takes over a job that no process has.
    pub fn claim_job(&self, job: &Job) -> Result<()> {
        let sql = "UPDATE jobs SET owner = ?, state = 'running', ended_ms = NULL WHERE id = ? AND owner = ?";
        if job.state == JobState::Running || self.execute(sql, [self.owner()?, &job.id, &job.owner])? == 0 {
            return Err(Error::input(format!("{} {} is running in another process", job.kind, job.id)));
        }
        self.withdraw_stop(&job.id)
    }

    pub fn end_job(&self, id: &str, state: JobState, result: &impl Serialize) -> Result<()> {
        let sql = "UPDATE jobs SET state = ?, ended_ms = ?, result = ? WHERE id = ?";
        self.execute(sql, params![word(state), Moment::now().0, to_json(result)?, id]).map(drop)
    }

    /// The job of this kind that an id, a prefix of one or `last` names.
    pub fn job(&self, kind: &str, name: &str) -> Result<Job> {
        let found = if name == "last" { self.jobs(kind, 1)?.pop() } else { self.find_job(name)? };
        found.filter(|job| job.kind == kind).ok_or_else(|| Error::input(format!("there is no {kind} `{name}` here")))
    }

    /// The job of any kind whose id starts with `prefix`.
    pub fn find_job(&self, prefix: &str) -> Result<Option<Job>> {
        only("job", prefix, self.select_jobs("id >= ?1 AND id < ?1 || 'g' LIMIT 2", [prefix.to_lowercase()])?)
    }

    /// Newest first.
    pub fn jobs(&self, kind: &str, limit: u32) -> Result<Vec<Job>> {
        self.select_jobs("kind = ? ORDER BY seq DESC LIMIT ?", params![kind, limit])
    }

    /// Those that are running or interrupted, oldest first.
    pub fn unfinished_jobs(&self) -> Result<Vec<Job>> {
        self.select_jobs(UNFINISHED, [])
    }

    fn select_jobs(&self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<Job>> {
        self.rows(&format!("SELECT * FROM jobs WHERE {condition}"), values, |row| {
            let (owner, state): (String, _) = (row.get("owner")?, word_column(row, "state")?);
            Ok(Job {
                id: row.get("id")?,
                kind: row.get("kind")?,
                state: if state == JobState::Running && !self.is_alive(&owner) { JobState::Interrupted } else { state },
                started: Moment(row.get("started_ms")?),
                ended: row.get::<_, Option<i64>>("ended_ms")?.map(Moment),
                plan: json_column(row, "plan")?,
                result: json_column(row, "result")?,
                owner,
            })
        })
    }
}
