//! Runs as they travel, in either direction.

use std::collections::BTreeSet;

use pipe_host::files::{Blobs, Hash, Patch};
use pipe_host::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::exchange::{Exchange, SecretValues};
use crate::agent::Usage;
use crate::record::{Kind, Parent, Record, Report, RunInputs, Status, Step, StepKind, StoredRun};
use crate::time::Moment;

/// What a worker made of an assignment, or has made of it so far.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub worker: String,
    #[serde(rename = "parcel")]
    pub bundle: RunBundle,
    /// The last run that was started met a failure that the next would meet too.
    pub fatal: bool,
    /// What earlier tries spent on work that was started over.
    pub abandoned: Usage,
    /// How long the runs took there.
    pub took_s: f64,
    pub warnings: Vec<String>,
}

/// Runs, and the names of all the contents that they need.
#[derive(Serialize, Deserialize)]
pub struct RunBundle {
    pub runs: Vec<PackedRun>,
    trees: BTreeSet<Hash>,
    contents: BTreeSet<Hash>,
}

/// All that the record has of a run and its sub-pipes.
#[derive(Serialize, Deserialize)]
pub struct PackedRun {
    kind: Kind,
    parent: Option<Parent>,
    started: Moment,
    ended: Option<Moment>,
    #[serde(rename = "terms")]
    inputs: RunInputs,
    artifact: Patch,
    pub report: Report,
    pub steps: Vec<Step>,
    pipes: Vec<PackedRun>,
}

impl RunBundle {
    /// Packs the runs as they now stand, and sends what they need.
    pub fn send(ids: &[String], record: &Record, exchange: &Exchange, secret_values: &SecretValues) -> Result<Self> {
        let runs = ids.iter().map(|id| PackedRun::of(record.runs().get(id)?, record)).collect::<Result<Vec<_>>>()?;
        let (mut trees, mut named) = (BTreeSet::new(), BTreeSet::new());
        hashes_in(&serde_json::to_value(&runs).doing("encode a run")?, &mut named);
        for run in runs.iter().flat_map(PackedRun::family) {
            trees.insert(run.inputs.source);
            let mut files = run.inputs.overlay.0.iter().filter_map(|(path, change)| Some((path, change.after?)));
            files.try_for_each(|(path, entry)| exchange.inspect(path, entry.hash, record, secret_values))?;
            for step in run.steps.iter().filter(|step| step.kind == StepKind::Baseline) {
                hashes_in(&record.get_json(step.body()?)?, &mut named);
            }
        }
        let mut contents = BTreeSet::new();
        for hash in named {
            contents.extend(record.has(hash)?.then_some(hash));
        }
        trees.iter().try_for_each(|tree| exchange.send_tree(*tree, record, secret_values))?;
        exchange.send(contents.iter().copied(), record)?;
        Ok(Self { runs, trees, contents })
    }

    pub fn fetch(&self, into: &Record, exchange: &Exchange, spare: Option<&Record>) -> Result<()> {
        self.trees.iter().try_for_each(|tree| exchange.fetch_tree(*tree, into, spare))?;
        exchange.fetch(self.contents.iter().copied(), into, spare)
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.runs.iter().flat_map(PackedRun::family).flat_map(|run| &run.steps).for_each(|step| usage += step.usage);
        usage
    }
}

impl PackedRun {
    /// While it is running, no part is read before one that could follow from it.
    fn of(run: StoredRun, record: &Record) -> Result<Self> {
        let StoredRun { kind, parent, started, ended, inputs, artifact, mut report, .. } = run;
        let steps = record.steps().of(&report.id)?;
        let pipes = record
            .runs()
            .children(&report.id)?
            .into_iter()
            .map(|pipe| Self::of(pipe, record))
            .collect::<Result<_>>()?;
        if report.status == Status::Running {
            report.status = Status::Interrupted;
        }
        Ok(Self { kind, parent, started, ended, inputs, artifact, report, steps, pipes })
    }

    fn family(&self) -> Vec<&Self> {
        self.pipes.iter().flat_map(Self::family).chain([self]).collect()
    }

    /// Adds what the record lacks of it, all but its end, which is left to the caller. Doing so again adds nothing.
    pub fn unpack(&self, record: &Record) -> Result<StoredRun> {
        let mut run = StoredRun::new(self.kind, self.started, self.inputs.clone(), self.report.clone());
        (run.parent, run.ended, run.artifact) = (self.parent.clone(), self.ended, self.artifact.clone());
        if record.runs().find(&run.report.id)?.is_none() {
            record.runs().start(&run)?;
        }
        self.pipes.iter().try_for_each(|pipe| record.runs().end(&pipe.unpack(record)?))?;
        self.steps.iter().try_for_each(|step| record.steps().add(&run.report.id, step).map(drop))?;
        Ok(run)
    }
}

/// Any text that looks like a hash is taken for one, so that a new field of a step needs no care here.
fn hashes_in(value: &Value, found: &mut BTreeSet<Hash>) {
    match value {
        Value::String(text) => found.extend(Hash::parse(text)),
        Value::Array(items) => items.iter().for_each(|item| hashes_in(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| hashes_in(field, found)),
        _ => {}
    }
}
