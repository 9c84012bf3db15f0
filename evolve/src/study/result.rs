//! What a study found. Its job stores this, so a field can be added, with a default, and none removed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pipe_engine::agent::Usage;
use pipe_engine::harness::Registry;
use pipe_engine::harness::lock::TextChange;
use pipe_engine::record::{Job, JobState, Record};
use pipe_host::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::StudyPreflight;
use crate::phoenix::RebuildTally;
use crate::promotion::{self, PromotionOutcome, Subject};
use crate::settings::Objective;
use crate::texts::{RefusedEdit, TextEdit};
use crate::trials::{PairResult, PairedEvidence};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StudyVerdict {
    Proven,
    NotProven,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    /// Those that are on.
    pub blocks: Vec<String>,
    /// Every searched setting.
    pub settings: Map<String, Value>,
    /// Each searched text, whole.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, String>,
}

/// What a block or a setting does at `value` rather than at `against`, by the search's model. It is no proof.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DimensionEffect {
    /// A block's name, or a dotted path.
    pub name: String,
    pub value: Value,
    pub against: Value,
    pub gain: f64,
    /// A 95% credible interval.
    pub interval: [f64; 2],
}

/// How much of the challenger's gain is what its blocks have learned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MemoryShare {
    /// The challenger with its memory, against itself without.
    #[serde(flatten)]
    pub evidence: PairedEvidence,
    /// From 0 to 1.
    pub share: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StudyResult {
    pub id: String,
    pub verdict: StudyVerdict,
    pub promoted: bool,
    /// Runs spent searching.
    pub trials: usize,
    /// How many of those passed. Format 1 does not say.
    #[serde(default)]
    pub passed: Option<usize>,
    pub best: Composition,
    /// The challenger against the incumbent. `None` where no confirmation ran.
    pub holdout: Option<PairedEvidence>,
    /// The verdict, in plain words.
    pub reason: String,
    /// What more evidence would take.
    pub needed: Option<String>,
    pub objective: Objective,
    pub incumbent: Composition,
    /// From the incumbent to the challenger, in words.
    pub changes: Vec<String>,
    pub effects: Vec<DimensionEffect>,
    #[serde(default)]
    pub proposer_calls: usize,
    /// Those that the challenger has come first.
    #[serde(default)]
    pub edits: Vec<TextEdit>,
    #[serde(default)]
    pub refused_edits: Vec<RefusedEdit>,
    /// `None` where it was not measured.
    pub memory: Option<MemoryShare>,
    /// The rebuilds from the Seed that come before a promotion. `None` where there were none.
    #[serde(default)]
    pub rebuild: Option<RebuildTally>,
    /// Search trials that ended in an error, and were made up for.
    pub dropped: usize,
    /// The key of the cap that cut it short.
    pub capped: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
    /// What it set out to do, and what it read in the record.
    pub plan: StudyPreflight,
    pub pairs: Vec<PairResult>,
    pub subject: Subject,
}

impl StudyResult {
    /// `None` for a study that has not finished. It is `promoted` from its promotion until a rollback undoes that.
    pub fn of(record: &Record, job: &Job) -> Result<Option<Self>> {
        if job.state != JobState::Finished {
            return Ok(None);
        }
        let stored = Self::deserialize(&job.result).doing(&format!("read the result of study {}", job.id))?;
        Ok(Some(Self { promoted: promotion::stands(record, &job.id)?, ..stored }))
    }

    /// Puts a proven challenger in effect for the harness in `file`.
    pub fn promote(
        &self,
        record: &Record,
        file: &Path,
        registry: &Arc<Registry>,
        by: &str,
    ) -> Result<PromotionOutcome> {
        if self.verdict != StudyVerdict::Proven {
            return Ok(PromotionOutcome::Refused(format!("study {} is not proven. {}", self.id, self.reason)));
        }
        let kept = Vec::from_iter(self.edits.iter().filter(|edit| edit.kept));
        let mut evidence = json!({
            "objective": self.objective, "trials": self.trials, "holdout": self.holdout, "memory": self.memory,
            "rebuild": self.rebuild,
        });
        if !kept.is_empty() {
            evidence["edits"] = json!(kept);
        }
        promotion::promote(record, file, registry, &self.id, &self.subject, evidence, by)
    }

    /// Each text that the challenger changes, prompts in the harness file included.
    pub(super) fn text_changes(&self) -> BTreeMap<String, TextChange> {
        let (before, after) = (&self.incumbent.texts, &self.best.texts);
        let change = |path: &String| {
            let own = self.subject.texts.get(path).cloned();
            (
                path.clone(),
                own.unwrap_or_else(|| TextChange {
                    before: before.get(path).cloned(),
                    after: after.get(path).cloned(),
                }),
            )
        };
        before.keys().chain(after.keys()).map(change).filter(|(_, change)| change.before != change.after).collect()
    }

    /// The fields of its JSON line. Its single pairs are left to the report.
    pub fn line(&self) -> Value {
        let mut line = serde_json::to_value(self).unwrap_or_default();
        if let Value::Object(fields) = &mut line {
            fields.retain(|key, _| key != "pairs" && key != "subject");
        }
        line
    }

    /// The finished ones among the latest studies, newest first.
    pub fn latest(record: &Record, limit: u32) -> Result<Vec<Self>> {
        record.jobs().latest(super::KIND, limit)?.iter().filter_map(|job| Self::of(record, job).transpose()).collect()
    }
}
