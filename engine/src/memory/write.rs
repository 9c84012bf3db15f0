//! Writing adaptive state, which takes a verified real run or a person.

use std::collections::BTreeSet;

use rusqlite::{Transaction, params};
use serde_json::Value;

use super::{ANY_TASK, Provenance, Source, Version, View, lineage, recall, terms};
use crate::block::FinishedRun;
use crate::gate::{Decision, Gate};
use crate::harness::Harness;
use crate::record::{Kind, Record, Status, StepKind, to_json};
use crate::run::{RunContext, steps};
use crate::tasks::Task;
use crate::time::Moment;
use pipe_host::{Error, Result};

const LINEAGE_NAMES: usize = 256;
const INDEXED_WORDS: usize = 300;
const INDEXED_PAIRS: usize = 32;

/// A version that is to be written. Its texts must have had their secrets struck.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub block: String,
    pub key: String,
    pub kind: String,
    pub text: String,
    /// The text by which it is recalled.
    pub cue: String,
    pub data: Value,
    /// That of what it was made from, beyond its writer's task and the version that it replaces.
    pub lineage: BTreeSet<String>,
    /// A count or an index: it is not listed, and takes no lineage from the version before.
    pub bookkeeping: bool,
}

impl Draft {
    pub fn new(block: &str, kind: &str, key: impl Into<String>, text: impl Into<String>) -> Self {
        Self { block: block.into(), kind: kind.into(), key: key.into(), text: text.into(), ..Self::default() }
    }
}

/// The right to write, with the provenance that all its writes get.
pub struct Writer<'a> {
    record: &'a Record,
    provenance: Provenance,
    lineage: Vec<String>,
}

impl<'a> Writer<'a> {
    /// `None` unless the run is real, sees live state, and was verified.
    pub fn for_run(context: &RunContext<'a>, finished: &FinishedRun<'_>) -> Result<Option<Self>> {
        if (context.kind(), context.view(), finished.report.status) != (Kind::Real, &View::Live, Status::Verified) {
            return Ok(None);
        }
        let steps = context.record().steps(context.id())?;
        let gates = steps::gates(&steps)?.into_iter().filter(|result| {
            matches!(result.gate, Gate::G2 | Gate::Final) && result.attempt == finished.report.attempts
        });
        let passed = gates.flat_map(|result| result.checks).filter(|check| check.passed && check.verifies);
        let decision = steps.iter().rfind(|step| step.kind == StepKind::Decision).map(|step| step.body::<Decision>());
        let provenance = Provenance {
            source: Source::Run,
            run: Some(context.id().to_owned()),
            agent: Some(context.redact(&agent_name(context.harness()))),
            evidence: Vec::from_iter(BTreeSet::from_iter(passed.map(|check| format!("passed {}", check.name)))),
            approver: decision.transpose()?.filter(|decision| decision.approved).map(|decision| decision.by),
        };
        Ok(Some(Self { record: context.record(), provenance, lineage: lineage(context.task()) }))
    }

    /// For what the person `name` has done, which `act` says in a few words.
    pub fn person(record: &'a Record, name: &str, act: &str) -> Self {
        let (evidence, approver) = (vec![act.to_owned()], Some(name.to_owned()));
        let provenance = Provenance { source: Source::Person, run: None, agent: None, evidence, approver };
        Self { record, provenance, lineage: Vec::new() }
    }

    pub(super) fn indexer(record: &'a Record) -> Self {
        let provenance =
            Provenance { source: Source::Record, run: None, agent: None, evidence: vec![], approver: None };
        Self { record, provenance, lineage: Vec::new() }
    }

    /// What it writes was learned from this run of `task`.
    pub fn about(mut self, run: &str, task: &Task) -> Self {
        (self.provenance.run, self.lineage) = (Some(run.to_owned()), lineage(task));
        self
    }

    /// Adds a version. To repeat the latest one is to add nothing, so a resumed run can write again.
    pub fn put(&self, draft: Draft) -> Result<Version> {
        let Draft { block, key, kind, text, cue, data, mut lineage, bookkeeping } = draft;
        let before = self.record.memory().get(&block, &key)?;
        lineage.extend(self.lineage.iter().cloned());
        if let Some(before) = before {
            let same_writer = !bookkeeping || before.provenance.run == self.provenance.run;
            if same_writer && before.body() == text && before.data == data {
                return Ok(before);
            }
            lineage.extend(before.lineage.into_iter().filter(|_| !bookkeeping));
        }
        if lineage.len() > LINEAGE_NAMES {
            lineage = BTreeSet::from([ANY_TASK.to_owned()]);
        }
        let terms = terms::of(&cue, INDEXED_WORDS, INDEXED_PAIRS).join(" ");
        self.append(Version { text: Some(text), data, lineage, terms, ..self.blank(block, key, kind) }, !bookkeeping)
    }

    /// Takes a key out of use. Its versions stay.
    pub fn retire(&self, version: &Version) -> Result<Version> {
        self.append(self.retirement(version), true)
    }

    /// Brings back version `to` of a key, as a new one. With no `to`, goes one further back each time.
    pub fn roll_back(&self, latest: &Version, to: Option<u32>) -> Result<Version> {
        let versions = self.record.memory().versions(&latest.block, &latest.key, u32::MAX)?;
        let find = |number: u32| versions.iter().find(|version| version.number == number);
        // Seen through the rollbacks that brought it back.
        let original = |number: u32| {
            std::iter::successors(Some(number), |number| find(*number)?.restores).last().unwrap_or(number)
        };
        let name = latest.name();
        let number = match to {
            Some(number) if find(number).is_none() => {
                return Err(Error::input(format!("{name} has versions 1 to {}, and no {number}", latest.number)));
            }
            Some(number) => number,
            None => original(latest.number)
                .checked_sub(1)
                .ok_or_else(|| Error::input(format!("{name} is already back to before its first version")))?,
        };
        let restored = find(number).cloned().unwrap_or_else(|| self.retirement(latest));
        self.append(Version { restores: Some(number), provenance: self.provenance.clone(), ..restored }, true)
    }

    fn retirement(&self, of: &Version) -> Version {
        let lineage = self.lineage.iter().cloned().collect();
        Version { lineage, ..self.blank(of.block.clone(), of.key.clone(), of.kind.clone()) }
    }

    fn blank(&self, block: String, key: String, kind: String) -> Version {
        Version {
            seq: 0,
            block,
            key,
            number: 0,
            kind,
            at: Moment::now(),
            restores: None,
            text: None,
            data: Value::Null,
            provenance: self.provenance.clone(),
            lineage: BTreeSet::new(),
            terms: String::new(),
        }
    }

    fn append(&self, mut version: Version, listed: bool) -> Result<Version> {
        version.at = Moment::now();
        let encoded = [to_json(&version.data)?, to_json(&version.provenance)?, to_json(&version.lineage)?];
        (version.seq, version.number) = self.record.write(|db| insert(db, &version, &encoded, listed))?;
        Ok(version)
    }
}

pub(super) fn insert(
    db: &Transaction<'_>,
    version: &Version,
    encoded: &[String; 3],
    listed: bool,
) -> rusqlite::Result<(i64, u32)> {
    let (Version { block, key, kind, at, restores, text, terms, .. }, [data, provenance, lineage]) = (version, encoded);
    let sql = "INSERT INTO memory (block, key, number, kind, at_ms, restores, text, data, terms, provenance, lineage)
               VALUES (?1, ?2, 1 + coalesce((SELECT number FROM memory WHERE block = ?1 AND key = ?2
                                             ORDER BY seq DESC LIMIT 1), 0), ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
               RETURNING seq, number";
    let values = params![block, key, kind, at.0, restores, text, data, terms, provenance, lineage];
    let (seq, number): (i64, u32) = db.prepare_cached(sql)?.query_row(values, |row| Ok((row.get(0)?, row.get(1)?)))?;
    if listed {
        db.prepare_cached(
            "INSERT OR REPLACE INTO memory_heads (block, key, kind, retired, seq) VALUES (?, ?, ?, ?, ?)",
        )?
        .execute(params![block, key, kind, text.is_none(), seq])?;
    }
    if !terms.is_empty() {
        let shelf = recall::shelf(block, kind);
        let shelved: Vec<String> = terms.split(' ').chain([""]).map(|term| format!("{shelf}{term}")).collect();
        db.prepare_cached("INSERT INTO memory_terms (rowid, terms) VALUES (?, ?)")?
            .execute(params![seq, shelved.join(" ")])?;
    }
    Ok((seq, number))
}

/// The kind of the agent that answers, and its model or command.
fn agent_name(harness: &Harness) -> String {
    let own = &harness.document()["stages"]["answer"]["agent"];
    let agent = if own.is_null() { &harness.document()["agent"] } else { own };
    let words: Vec<&str> = ["kind", "model", "run"].into_iter().filter_map(|key| agent[key].as_str()).collect();
    pipe_host::text::headline(&words.join(" "), 80)
}
