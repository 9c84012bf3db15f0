//! What gates and people made of recent real runs.

use std::collections::{BTreeMap, BTreeSet};

use pipe_engine::gate::{Decision, Gate};
use pipe_engine::record::{Record, StepKind, StoredRun};
use pipe_engine::run::steps::Baseline;
use pipe_host::Result;
use pipe_host::files::Hash;
use serde::Deserialize;

/// Of a gate's result or of a hold, what is needed here.
#[derive(Deserialize)]
struct Judged {
    gate: Gate,
    checks: Vec<Mark>,
    #[serde(default)]
    is_question: bool,
}

#[derive(Deserialize)]
struct Mark {
    name: String,
    passed: bool,
    verifies: bool,
}

/// A person's decision.
pub(super) struct PastDecision {
    pub run: String,
    pub gate: Gate,
    pub decision: Decision,
    /// Whether there were criteria, and all had passed.
    pub gates_passed: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub passes: usize,
    /// Those on a run's starting files included.
    pub failures: usize,
}

#[derive(Default)]
pub(super) struct Reviews {
    /// Those of the newest run first.
    pub rulings: Vec<PastDecision>,
    /// By the names of the gate and of the criterion.
    criteria: BTreeMap<(String, String), Tally>,
}

impl Reviews {
    /// `runs` are newest first. Their agents' calls, which can be large, are not read.
    pub fn read(record: &Record, runs: &[StoredRun]) -> Result<Self> {
        let (mut reviews, mut baselines) = (Self::default(), BTreeSet::new());
        for id in runs.iter().map(|run| &run.report.id) {
            let mut held: Option<Judged> = None;
            for step in record.steps().without_calls(id)? {
                match step.kind {
                    StepKind::Gate => reviews.count(step.body()?),
                    StepKind::Hold => held = Some(step.body::<Judged>()?).filter(|held| !held.is_question),
                    StepKind::Decision => reviews
                        .rulings
                        .extend(held.take().zip(Some(step.body()?)).map(|(held, decision)| held.ruled(id, decision))),
                    StepKind::Baseline => baselines.extend([step.body::<Hash>()?]),
                    _ => {}
                }
            }
        }
        for hash in baselines {
            let failed = record.get_json::<Baseline>(hash)?.checks.into_iter().filter(|check| !check.passed);
            failed.for_each(|check| {
                reviews.criteria.entry((Gate::G2.to_string(), check.name)).or_default().failures += 1
            });
        }
        Ok(reviews)
    }

    fn count(&mut self, Judged { gate, checks, .. }: Judged) {
        for Mark { name, passed, .. } in checks {
            let tally = self.criteria.entry((gate.to_string(), name)).or_default();
            *(if passed { &mut tally.passes } else { &mut tally.failures }) += 1;
        }
    }

    pub fn criterion(&self, gate: Gate, name: &str) -> Tally {
        self.criteria.get(&(gate.to_string(), name.to_owned())).copied().unwrap_or_default()
    }

    pub fn at(&self, gate: Gate) -> impl Iterator<Item = &PastDecision> {
        self.rulings.iter().filter(move |ruling| ruling.gate == gate)
    }
}

impl Judged {
    fn ruled(self, run: &str, decision: Decision) -> PastDecision {
        let gates_passed = self.checks.iter().all(|mark| mark.passed) && self.checks.iter().any(|mark| mark.verifies);
        PastDecision { run: run.to_owned(), gate: self.gate, decision, gates_passed }
    }
}
