//! Putting a proven composition in effect through `harness.lock`, and going back.
//!
//! The lock file decides what is in effect, and the record follows it. A change is noted before either is written, so
//! that whoever comes after a kill or a full disk can bring the record up to date.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pipe_engine::harness::lock::{Generation, Lock, NAME, TextChange};
use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::record::{Record, Topic};
use pipe_engine::time::Moment;
use pipe_host::files::Hash;
use pipe_host::{Context, Error, OrRefused, Refusable, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fingerprint::fingerprint;
use crate::text_files::{edited_since, write_texts};

/// The topic of the record's [`PromotionChange`]s. Their key is the study's id.
pub const TOPIC: Topic<PromotionChange> = Topic::new("promotion");
/// The file in the record's folder that holds an [`Intent`].
const INTENT: &str = "promotion.json";

/// A promotion or a rollback.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PromotionChange {
    pub study: String,
    /// False: it was rolled back.
    pub promoted: bool,
    /// The generation in effect afterwards. 0 is the harness file alone.
    pub generation: usize,
    pub by: String,
    /// What was put in effect, or undone.
    pub overrides: serde_json::Map<String, serde_json::Value>,
    /// The user's files that were rewritten, or put back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub texts: Vec<String>,
}

/// The harnesses that were compared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// From the incumbent to the challenger.
    pub overrides: Overrides,
    /// Their fingerprints.
    pub incumbent: Hash,
    pub challenger: Hash,
    /// Of the incumbent's scripts, those of its gates included. Format 1 has none.
    #[serde(default)]
    pub scripts: Option<Hash>,
    /// The user's files that the challenger rewrites.
    #[serde(default)]
    pub texts: BTreeMap<String, TextChange>,
}

/// A change that is being made.
#[derive(Serialize, Deserialize)]
struct Intent {
    /// The harness file's name.
    harness: PathBuf,
    at: Moment,
    change: PromotionChange,
}

#[derive(Debug, Clone, PartialEq)]
pub enum PromotionOutcome {
    Now(PromotionChange),
    Already(PromotionChange),
    /// Nothing was changed, for this reason.
    Refused(String),
}

/// Adds a generation to the lock of the harness in `file`, if that is still the harness that was studied.
pub(crate) fn promote(
    record: &Record,
    file: &Path,
    registry: &Arc<Registry>,
    id: &str,
    subject: &Subject,
    evidence: Value,
    approver: &str,
) -> Result<PromotionOutcome> {
    let _lock = lock_promotions(record)?;
    let mut lock = Lock::read(file)?;
    if let Some(place) = lock.generations().iter().position(|generation| generation.study == id) {
        let generation = &lock.generations()[place];
        // A promotion that was killed may have reached the lock, and not the files.
        if place + 1 == lock.generations().len() && edited_since(file, &generation.texts)?.is_none() {
            write_texts(record, file, &generation.texts).refusal()?;
        }
        return Ok(PromotionOutcome::Already(change(generation, true, place + 1, &generation.approver)));
    }
    if let Some(path) = edited_since(file, &subject.texts)? {
        return Ok(PromotionOutcome::Refused(format!(
            "{path} has changed since study {id}, and is left as it is: `pipe diff {id}` shows the edits, to make by hand"
        )));
    }
    let harness = Harness::load(file, &Overrides::default(), registry)?;
    let challenger = harness.with(&subject.overrides).ok();
    if fingerprint(&harness) != subject.incumbent || challenger.as_ref().map(fingerprint) != Some(subject.challenger) {
        return Ok(PromotionOutcome::Refused(format!(
            "the harness has changed since study {id}, whose evidence is about the harness as it was: \
             undo the change, or run a new study"
        )));
    }

    if subject.scripts.is_some_and(|scripts| scripts != crate::fingerprint::of_scripts(&harness)) {
        return Ok(PromotionOutcome::Refused(format!(
            "a gate's script has changed since study {id}, so its passes mean something else now: undo the change, or run a new study"
        )));
    }
    let generation = Generation::new(&harness, &subject.overrides, id, approver, evidence)?;
    let generation = Generation { texts: subject.texts.clone(), ..generation };
    let change = change(&generation, true, lock.generations().len() + 1, approver);
    lock.push(generation);
    let change = commit(record, file, &lock, change)?;
    write_texts(record, file, &subject.texts).on_refusal(|conflict| Err(Error::machine(conflict)))?;
    Ok(PromotionOutcome::Now(change))
}

/// Undoes the latest generation. `None` where there is none. The harness need not be valid.
pub fn rollback(record: &Record, file: &Path, by: &str) -> Result<Option<PromotionChange>, OrRefused<String>> {
    let _lock = lock_promotions(record)?;
    let mut lock = Lock::read(file)?;
    let Some(undone) = lock.pop() else { return Ok(None) };
    let reverse = |(path, TextChange { before, after }): (&String, &TextChange)| {
        (path.clone(), TextChange { before: after.clone(), after: before.clone() })
    };
    write_texts(record, file, &undone.texts.iter().map(reverse).collect())?;
    Ok(Some(commit(record, file, &lock, change(&undone, false, lock.generations().len(), by))?))
}

/// Whether a study was promoted, and has not been rolled back since.
pub fn stands(record: &Record, study: &str) -> Result<bool> {
    Ok(record.entries(TOPIC).get(study)?.is_some_and(|latest| latest.promoted))
}

fn change(of: &Generation, promoted: bool, generation: usize, by: &str) -> PromotionChange {
    PromotionChange {
        study: of.study.clone(),
        promoted,
        generation,
        by: by.to_owned(),
        overrides: of.overrides.clone(),
        texts: of.texts.keys().cloned().collect(),
    }
}

fn commit(record: &Record, file: &Path, lock: &Lock, change: PromotionChange) -> Result<PromotionChange> {
    let intent = Intent { harness: file.file_name().unwrap_or_default().into(), at: Moment::now(), change };
    let path = record.dir().join(INTENT);
    fs::write(&path, serde_json::to_vec(&intent).at("write", &path)?).at("write", &path)?;
    let (written, settled) = (lock.write(), settle(record));
    let behind = |error| Error::machine(format!("{error}; {NAME} has the change, and `pipe resume` will record it"));
    written.and(settled.map_err(behind)).map(|_| intent.change)
}

/// Records a promotion or a rollback that was cut off after it had reached the lock file, and gives it.
pub fn recover(record: &Record) -> Result<Option<PromotionChange>> {
    if !record.dir().join(INTENT).exists() {
        return Ok(None);
    }
    let _lock = lock_file(record)?;
    settle(record)
}

fn settle(record: &Record) -> Result<Option<PromotionChange>> {
    let path = record.dir().join(INTENT);
    if !path.exists() {
        return Ok(None);
    }
    let mut recorded = None;
    // One that was not written to its end was not acted on either.
    if let Ok(Intent { harness, at, change }) = serde_json::from_slice(&fs::read(&path).at("read", &path)?) {
        let lock = Lock::read(&record.dir().with_file_name(harness))?;
        let is_made = lock.generations().len() == change.generation;
        let latest = record.entries(TOPIC).latest(&change.study)?;
        if is_made && latest.is_none_or(|latest| latest.at != at || latest.value != change) {
            record.entries(TOPIC).add_at(&change.study, at, &change)?;
            recorded = Some(change);
        }
    }
    fs::remove_file(&path).at("remove", &path).map(|()| recorded)
}

fn lock_promotions(record: &Record) -> Result<File> {
    let lock = lock_file(record)?;
    settle(record).map(|_| lock)
}

/// Two studies of one incumbent must not both find it unchanged.
fn lock_file(record: &Record) -> Result<File> {
    let path = record.dir().join("promotion.lock");
    File::create(&path).and_then(|file| file.lock().map(|()| file)).at("lock", &path)
}
