//! Jobs: work made of many runs, which can be stopped and resumed as one.

use pipe_host::{Context, Error, Result};
use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Record, json_column, new_id, only, to_json, variant_column, variant_name};
use crate::time::Moment;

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

#[derive(Clone, Copy)]
pub struct Jobs<'a>(pub(super) &'a Record);

impl Jobs<'_> {
    /// Records a job as running in this process.
    pub fn start(self, kind: &str, plan: &impl Serialize) -> Result<Job> {
        let id = new_id();
        let sql = "INSERT INTO jobs (id, kind, owner, state, started_ms, plan) VALUES (?, ?, ?, 'running', ?, ?)";
        self.0.execute(sql, params![id, kind, self.0.owners.own_name()?, Moment::now().0, to_json(plan)?])?;
        self.get(kind, &id)
    }

    /// Takes over a job that no process has.
    pub fn claim(self, job: &Job) -> Result<()> {
        let sql = "UPDATE jobs SET owner = ?, state = 'running', ended_ms = NULL WHERE id = ? AND owner = ?";
        if job.state == JobState::Running || self.0.execute(sql, [self.0.owners.own_name()?, &job.id, &job.owner])? == 0
        {
            return Err(Error::input(format!("{} {} is running in another process", job.kind, job.id)));
        }
        self.0.stops().withdraw(&job.id)
    }

    pub fn end(self, id: &str, state: JobState, result: &impl Serialize) -> Result<()> {
        let sql = "UPDATE jobs SET state = ?, ended_ms = ?, result = ? WHERE id = ?";
        self.0.execute(sql, params![variant_name(state), Moment::now().0, to_json(result)?, id]).map(drop)
    }

    /// The job of this kind that an id, a prefix of one or `last` names.
    pub fn get(self, kind: &str, name: &str) -> Result<Job> {
        let found = if name == "last" { self.latest(kind, 1)?.pop() } else { self.find(name)? };
        found.filter(|job| job.kind == kind).ok_or_else(|| Error::input(format!("there is no {kind} `{name}` here")))
    }

    /// The job of any kind whose id starts with `prefix`.
    pub fn find(self, prefix: &str) -> Result<Option<Job>> {
        only("job", prefix, self.select("id >= ?1 AND id < ?1 || 'g' LIMIT 2", [prefix.to_lowercase()])?)
    }

    /// Newest first.
    pub fn latest(self, kind: &str, limit: u32) -> Result<Vec<Job>> {
        self.select("kind = ? ORDER BY seq DESC LIMIT ?", params![kind, limit])
    }

    /// Those that are running or interrupted, oldest first.
    pub fn unfinished(self) -> Result<Vec<Job>> {
        self.select(UNFINISHED, [])
    }

    pub(crate) fn all(self) -> Result<Vec<Job>> {
        self.select("true", [])
    }

    fn select(self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<Job>> {
        self.0.rows(&format!("SELECT * FROM jobs WHERE {condition}"), values, |row| {
            let (owner, state): (String, _) = (row.get("owner")?, variant_column(row, "state")?);
            Ok(Job {
                id: row.get("id")?,
                kind: row.get("kind")?,
                state: if state == JobState::Running && !self.0.owners.is_alive(&owner) {
                    JobState::Interrupted
                } else {
                    state
                },
                started: Moment(row.get("started_ms")?),
                ended: row.get::<_, Option<i64>>("ended_ms")?.map(Moment),
                plan: json_column(row, "plan")?,
                result: json_column(row, "result")?,
                owner,
            })
        })
    }
}
