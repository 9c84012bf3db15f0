//! A run's steps.

use pipe_host::{Context, Result};
use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::runs::FAMILY;
use super::{Record, json_column, json_text, variant_column, variant_name};
use crate::agent::Usage;
use crate::time::{Moment, Spent};

/// What a step's body is. The types are in `run::steps`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// An `AgentCall`.
    Call,
    /// An `AgentCall` that met a rate limit or an outage, and was made again.
    Outage,
    /// The hash of a `Baseline`.
    Baseline,
    /// A `GateResult`.
    Gate,
    /// The `Attempt` that was chosen among candidates.
    Race,
    /// A `Hold`.
    Hold,
    /// A `Decision`.
    Decision,
    /// Nothing: a block has learned from the run.
    Learn,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    /// Unique in its run, and the same each time that the run is resumed.
    pub key: String,
    pub kind: StepKind,
    pub ended: Moment,
    /// That of the steps within it included.
    pub spent: Spent,
    /// Set where the step is an attempt at the answer.
    pub attempt: Option<u32>,
    pub usage: Usage,
    pub body: Value,
}

impl Step {
    /// A step that has just ended, and took nothing.
    pub fn new(kind: StepKind, key: &str, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_value(body).doing("encode a step")?;
        let (spent, usage) = (Spent::default(), Usage::default());
        Ok(Self { key: key.to_owned(), kind, ended: Moment::now(), spent, attempt: None, usage, body })
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.body).doing(&format!("read the recorded step {}", self.key))
    }
}

/// What the steps of a run or job, and of all the runs below it, add up to.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    /// The run's own alone.
    pub attempts: u32,
    pub steps: i64,
    pub usage: Usage,
}

#[derive(Clone, Copy)]
pub struct Steps<'a>(pub(super) &'a Record);

impl Steps<'_> {
    /// False if the run already has a step with that key.
    pub fn add(self, run: &str, step: &Step) -> Result<bool> {
        self.0.write_work(step.spent.total_s(), |db| insert(db, run, step))
    }

    /// In the order in which they ended.
    pub fn of(self, run: &str) -> Result<Vec<Step>> {
        self.select(run, "")
    }

    /// The same, less the agents' calls, which can be large.
    pub fn without_calls(self, run: &str) -> Result<Vec<Step>> {
        self.select(run, "AND kind NOT IN ('call', 'outage', 'race')")
    }

    fn select(self, run: &str, condition: &str) -> Result<Vec<Step>> {
        self.0.rows(&format!("SELECT * FROM steps WHERE run = ? {condition} ORDER BY seq"), [run], |row| {
            Ok(Step {
                key: row.get("key")?,
                kind: variant_column(row, "kind")?,
                ended: Moment(row.get("ended_ms")?),
                spent: Spent { work_s: row.get("work_s")?, wait_s: row.get("wait_s")? },
                attempt: row.get("attempt")?,
                usage: usage(row)?,
                body: json_column(row, "body")?,
            })
        })
    }

    /// `id` is a run's or a job's.
    pub fn totals(self, id: &str) -> Result<Totals> {
        let sql = format!(
            "{FAMILY} SELECT coalesce(max(attempt) FILTER (WHERE run = ?1), 0) AS attempts, count(*) AS steps,
                 sum(cost_usd) AS cost_usd, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens
             FROM family CROSS JOIN steps ON run = family.id"
        );
        let totals = self.0.rows(&sql, [id], |row| {
            Ok(Totals { attempts: row.get("attempts")?, steps: row.get("steps")?, usage: usage(row)? })
        });
        Ok(totals?.pop().unwrap_or_default())
    }
}

pub(super) fn insert(db: &Connection, run: &str, step: &Step) -> rusqlite::Result<bool> {
    let sql = "INSERT INTO steps
               (run, key, kind, ended_ms, work_s, wait_s, attempt, cost_usd, input_tokens, output_tokens, body)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
    // Capped so that no sum of them overflows, whatever an agent claims.
    let count = |tokens: Option<u64>| tokens.map(|tokens| tokens.min(1 << 48) as i64);
    let Step { key, kind, ended, spent, attempt, usage, body } = step;
    let (input, output) = (count(usage.input_tokens), count(usage.output_tokens));
    let (kind, body) = (variant_name(kind), json_text(body)?);
    let values =
        params![run, key, kind, ended.0, spent.work_s, spent.wait_s, attempt, usage.cost_usd, input, output, body];
    Ok(db.prepare_cached(sql)?.execute(values)? == 1)
}

fn usage(row: &rusqlite::Row<'_>) -> rusqlite::Result<Usage> {
    let count = |column: &str| row.get::<_, Option<i64>>(column).map(|tokens| tokens.map(i64::unsigned_abs));
    Ok(Usage {
        cost_usd: row.get("cost_usd")?,
        input_tokens: count("input_tokens")?,
        output_tokens: count("output_tokens")?,
    })
}
