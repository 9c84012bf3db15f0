//! What a test found. It is a stored format: a field can be added, with a default, and none removed.

use pipe_engine::agent::Usage;
use pipe_engine::block::rebuild::Durability;
use pipe_engine::record::{Job, JobState, Record, Status};
use pipe_host::{Context, Result};
use serde::{Deserialize, Serialize};

use super::KIND;

/// How many jobs are searched for finished tests.
const SEARCHED: u32 = 500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PhoenixResult {
    pub id: String,
    pub started: String,
    pub rebuilds: u32,
    pub artifacts: Vec<ArtifactResult>,
    /// The first of the files that are in no artifact, do not survive and are not protected.
    pub uncovered: Vec<String>,
    pub uncovered_count: usize,
    pub runs: Vec<Rebuild>,
    /// Of the rebuilds and the replayed signals together.
    #[serde(flatten)]
    pub usage: Usage,
    /// False: nothing kept the agent from reading the project.
    pub sandboxed: bool,
    pub warnings: Vec<String>,
    /// From the harness's folder. `None` for a built-in Seed.
    pub seed: Option<String>,
    /// Tells one text of the Seed from another.
    pub seed_hash: String,
    /// The latest tests, oldest first. This one is the last.
    pub trend: Vec<PastTest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArtifactResult {
    pub name: String,
    pub paths: Vec<String>,
    /// `None` where errors left too little evidence.
    pub verdict: Option<Durability>,
    pub came_back: u32,
    pub regenerated: u32,
    /// One for each rebuild, in order.
    #[serde(rename = "fates")]
    pub outcomes: Vec<ArtifactOutcome>,
    /// For a loss.
    pub failure: Option<Failure>,
    /// For a loss: Markdown to add to the Seed.
    pub proposal: Option<String>,
    /// For a loss that an addition to the Seed may not mend.
    pub advice: Option<String>,
}

/// What became of one artifact in one rebuild.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactOutcome {
    CameBack,
    /// By `regenerate`, or by replaying its signals.
    Regenerated,
    Missing,
    /// The rebuild ended in an error or never began, which is no evidence.
    Error,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The check, `regenerate` or `workspace.setup`.
    pub check: String,
    pub output: String,
    /// The rebuild on whose files it failed.
    pub run: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rebuild {
    pub id: String,
    pub status: Status,
    /// Why it fell short, if it did.
    pub reason: Option<String>,
}

/// A test, as a point in the trend.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastTest {
    pub id: String,
    pub started: String,
    pub seed_hash: String,
    pub durable: Vec<String>,
    pub disposable: Vec<String>,
    pub lost: Vec<String>,
}

impl ArtifactOutcome {
    /// How often an artifact was back in one way or the other, and how often it was missing.
    pub fn tally(outcomes: &[Self]) -> (u32, u32) {
        (count(outcomes, Self::CameBack) + count(outcomes, Self::Regenerated), count(outcomes, Self::Missing))
    }
}

impl PhoenixResult {
    /// `None` for a test that has found nothing yet.
    pub fn of(job: &Job) -> Result<Option<Self>> {
        Option::deserialize(&job.result).doing(&format!("read the result of phoenix test {}", job.id))
    }

    /// Whether each artifact has its verdict. Otherwise the test can be resumed.
    pub fn is_complete(&self) -> bool {
        self.artifacts.iter().all(|artifact| artifact.verdict.is_some())
    }

    pub fn with_verdict(&self, verdict: Durability) -> impl Iterator<Item = &ArtifactResult> {
        self.artifacts.iter().filter(move |artifact| artifact.verdict == Some(verdict))
    }

    pub(super) fn as_past(&self) -> PastTest {
        let names = |verdict| self.with_verdict(verdict).map(|artifact| artifact.name.clone()).collect();
        PastTest {
            id: self.id.clone(),
            started: self.started.clone(),
            seed_hash: self.seed_hash.clone(),
            durable: names(Durability::Durable),
            disposable: names(Durability::Disposable),
            lost: names(Durability::Lost),
        }
    }
}

/// The latest finished tests, newest first.
pub fn finished(record: &Record, limit: usize) -> Result<Vec<PhoenixResult>> {
    let jobs = record.jobs().latest(KIND, SEARCHED)?.into_iter().filter(|job| job.state == JobState::Finished);
    jobs.filter_map(|job| PhoenixResult::of(&job).transpose()).take(limit).collect()
}

pub(super) fn count(outcomes: &[ArtifactOutcome], outcome: ArtifactOutcome) -> u32 {
    outcomes.iter().map(|each| u32::from(*each == outcome)).sum()
}

/// Most of the rebuilds that ended in no error decide. A loss also needs those to be most of all.
pub(super) fn verdict(outcomes: &[ArtifactOutcome]) -> Option<Durability> {
    let [back, regenerated, missing, errors] =
        [ArtifactOutcome::CameBack, ArtifactOutcome::Regenerated, ArtifactOutcome::Missing, ArtifactOutcome::Error]
            .map(|outcome| count(outcomes, outcome));
    if back > regenerated + missing {
        Some(Durability::Durable)
    } else if back + regenerated > missing {
        Some(Durability::Disposable)
    } else {
        (back + regenerated + missing > errors).then_some(Durability::Lost)
    }
}

#[cfg(test)]
mod tests {
    use super::ArtifactOutcome::{CameBack, Error, Missing, Regenerated};
    use super::*;

    #[test]
    fn most_rebuilds_decide_and_a_tie_is_not_most() {
        assert_eq!(verdict(&[CameBack, Missing, CameBack]), Some(Durability::Durable));
        assert_eq!(verdict(&[CameBack, Regenerated, Missing]), Some(Durability::Disposable));
        assert_eq!(verdict(&[CameBack, Missing, Missing]), Some(Durability::Lost));
        assert_eq!(verdict(&[CameBack, Missing]), Some(Durability::Lost));
    }

    #[test]
    fn an_error_in_place_of_a_miss_never_makes_a_loss() {
        let all = [CameBack, Regenerated, Missing, Error];
        for code in 0..4_usize.pow(4) {
            let others = [1, 4, 16, 64].map(|place| all[code / place % 4]);
            let with = |outcome| verdict(&[&others[..], &[outcome]].concat());
            if with(Error) == Some(Durability::Lost) {
                assert_eq!((verdict(&others), with(Missing)), (with(Error), with(Error)), "{others:?}");
            }
        }
        assert_eq!(verdict(&[Error, Error, Error]), None);
        assert_eq!(verdict(&[Missing, Error, Error]), None);
        assert_eq!(verdict(&[CameBack, Error, Error]), Some(Durability::Durable));
    }
}
