//! Putting a proven composition in effect through `harness.lock`, and going back.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use pipe_engine::harness::lock::{Generation, Lock};
use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::record::Record;
use pipe_engine::time::Moment;
use pipe_engine::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::study::{StudyResult, Verdict, fingerprint};

/// The topic of the record's [`Change`]s. Their key is the study's id.
pub const TOPIC: &str = "promotion";

/// A promotion or a rollback.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub study: String,
    /// False: it was rolled back.
    pub promoted: bool,
    /// The generation in effect afterwards. 0 is the harness file alone.
    pub generation: usize,
    pub by: String,
    /// What was put in effect, or undone.
    pub overrides: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Promoted {
    Now(Change),
    Already(Change),
    /// Nothing was changed, for this reason.
    Refused(String),
}

/// Adds a generation to the lock of the harness in `file`, if that is still the harness that was studied.
pub fn promote(
    record: &Record,
    file: &Path,
    registry: &Arc<Registry>,
    study: &StudyResult,
    approver: &str,
) -> Result<Promoted> {
    let StudyResult { id, subject, .. } = study;
    if study.verdict != Verdict::Proven {
        return Ok(Promoted::Refused(format!("study {id} is not proven. {}", study.reason)));
    }
    let _turn = take_turn(record)?;
    let mut lock = Lock::read(file)?;
    if let Some(place) = lock.generations().iter().position(|generation| generation.study == *id) {
        let generation = &lock.generations()[place];
        return Ok(Promoted::Already(change(generation, true, place + 1, &generation.approver)));
    }
    let harness = Harness::load(file, &Overrides::default(), registry)?;
    let challenger = harness.with(&subject.overrides).ok();
    if fingerprint(&harness) != subject.incumbent || challenger.as_ref().map(fingerprint) != Some(subject.challenger) {
        return Ok(Promoted::Refused(format!(
            "the harness has changed since study {id}, whose evidence is about the harness as it was: \
             undo the change, or run a new study"
        )));
    }
    let evidence = json!({
        "objective": study.objective, "trials": study.trials, "holdout": study.holdout, "memory": study.memory,
        "rebuild": study.rebuild,
    });
    let generation = Generation::new(&harness, &subject.overrides, id, approver, evidence)?;
    let change = change(&generation, true, lock.generations().len() + 1, approver);
    lock.push(generation);
    commit(record, &lock, change).map(Promoted::Now)
}

/// Undoes the latest generation. `None` where there is none. The harness need not be valid.
pub fn rollback(record: &Record, file: &Path, by: &str) -> Result<Option<Change>> {
    let _turn = take_turn(record)?;
    let mut lock = Lock::read(file)?;
    let Some(undone) = lock.pop() else { return Ok(None) };
    commit(record, &lock, change(&undone, false, lock.generations().len(), by)).map(Some)
}

/// Whether a study was promoted, and has not been rolled back since.
pub fn stands(record: &Record, study: &str) -> Result<bool> {
    Ok(record.entries_for::<Change>(TOPIC, study, 1)?.pop().is_some_and(|latest| latest.body.promoted))
}

fn change(of: &Generation, promoted: bool, generation: usize, by: &str) -> Change {
    Change { study: of.study.clone(), promoted, generation, by: by.to_owned(), overrides: of.overrides.clone() }
}

fn commit(record: &Record, lock: &Lock, change: Change) -> Result<Change> {
    lock.write()?;
    record.add_entry(TOPIC, &change.study, Moment::now(), &change).map(|()| change)
}

/// Two studies of one incumbent must not both find it unchanged.
fn take_turn(record: &Record) -> Result<File> {
    let path = record.dir().join("promotion.lock");
    File::create(&path).and_then(|file| file.lock().map(|()| file)).at("lock", &path)
}
