//! The baseline: G2's commands on the starting files, once for all the runs that start alike.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Scope;
use super::steps::Baseline;
use crate::blobs::{Blobs, Hash};
use crate::criteria::scripts::{Script, scripts};
use crate::criteria::{Criterion, Test};
use crate::error::Halt;
use crate::gate::{Check, Gate, Review};
use crate::lock;
use crate::progress::Activity;
use crate::record::StepKind;
use crate::time::Moment;
use crate::workspace::Patch;

/// The record's entries that say where a job's baselines are stored, each under the job's id and the baseline's key.
const TOPIC: &str = "baseline";

/// Where each baseline is stored, by all that it depends on. A run that needs one in the making waits at its lock.
pub type Baselines = Mutex<HashMap<Hash, Arc<Mutex<Option<Hash>>>>>;

impl Scope<'_> {
    fn baseline_criteria(&self) -> Vec<&Criterion> {
        let criteria = self.harness().on().chain(self.yardstick()).flat_map(|slot| slot.block.criteria(Gate::G2));
        let has_files = self.session.ground.recipe.from.is_some() && !self.rebuilds();
        criteria.filter(|criterion| criterion.command().is_some() && has_files).collect()
    }

    pub(super) fn find_baseline(&self) -> Result<(), Halt> {
        let criteria = self.baseline_criteria();
        if criteria.is_empty() {
            return Ok(());
        }
        let stored = self.step(StepKind::Baseline, "baseline", || {
            self.clock.waiting(|| {
                let key = self.baseline_key(&criteria);
                let place = lock(&self.session.runner.0.baselines).entry(key).or_default().clone();
                let mut place = lock(&place);
                match *place {
                    Some(stored) => Ok(stored),
                    None => Ok(*place.insert(self.shared_baseline(key, &criteria)?)),
                }
            })
        })?;
        let baseline = Arc::new(self.record().get_json(stored)?);
        self.session.baseline.get_or_init(|| baseline);
        Ok(())
    }

    /// The one that the run's batch or study already has, as it may after a resume, or else a new one.
    fn shared_baseline(&self, key: Hash, criteria: &[&Criterion]) -> Result<Hash, Halt> {
        let (record, parent) = (self.record(), self.session.order.parent.as_ref());
        let name = parent.map(|parent| format!("{} {key}", parent.id));
        if let Some(name) = &name
            && let Some(earlier) = record.entries_for(TOPIC, name, 1)?.pop()
        {
            return Ok(earlier.body);
        }
        let stored = record.put_json(&self.run_baseline(criteria)?)?;
        name.iter().try_for_each(|name| record.add_entry(TOPIC, name, Moment::now(), &stored))?;
        Ok(stored)
    }

    /// A preview runs no gate.
    pub(super) fn stand_in_for_baseline(&self) {
        let checks = vec![Check::new("", Err("<what G2 prints on the starting files>".into()))];
        self.session.baseline.get_or_init(|| Arc::new(Baseline { checks, ..Baseline::default() }));
    }

    /// The task and the variables count only where a command, or its script, can be seen to read them.
    fn baseline_key(&self, criteria: &[&Criterion]) -> Hash {
        let (spec, lines): (_, Vec<&str>) =
            (&self.harness().spec, criteria.iter().filter_map(|criterion| criterion.command()).collect());
        let read = |script| match script {
            Script::InWorkspace(path) => self.record().get(self.start().get(path.as_str())?.hash).ok(),
            Script::BesideHarness(path) => std::fs::read(self.harness().dir.join(path)).ok(),
        };
        let sources = lines.iter().flat_map(|line| scripts(line)).filter_map(read);
        let texts: Vec<String> =
            sources.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).chain([lines.join("\n")]).collect();
        let reads = |name: &str| texts.iter().any(|text| text.contains(name));
        let task = (reads("PIPE_TASK") || reads("PIPE_SIGNAL")).then(|| self.task());
        let kinds: Vec<_> = criteria
            .iter()
            .map(|criterion| (&criterion.name, matches!(criterion.test, Test::Run { junit: None, .. })))
            .collect();
        Hash::of_json(&(
            self.start().hash(),
            &lines,
            kinds,
            &spec.env,
            &spec.workspace,
            task,
            reads("PIPE_VAR").then_some(&spec.vars),
        ))
    }

    fn run_baseline(&self, criteria: &[&Criterion]) -> Result<Baseline, Halt> {
        let _span = tracing::info_span!("gate", name = %"baseline").entered();
        let (nothing, mut baseline) = (Patch::default(), Baseline::default());
        let shell =
            self.gate_shell(&Review { gate: Gate::G2, attempt: 0, question: "", text: "", patch: &nothing }, &nothing)?;
        self.say(Activity::Doing("baseline: G2 on the starting files"));
        for criterion in criteria {
            let (mut check, measured) = self.run_criterion(criterion, &shell, self.timeout(criterion).0)?;
            // The agent may be meant to mend either, so the run goes on. If not, every attempt would be paid in vain.
            let wants_report = matches!(criterion.test, Test::Run { junit: Some(_), .. });
            let doubt = match &measured.tests {
                _ if check.output.ends_with("exited with code 127]") => {
                    Some("a program that G2 needs seems to be missing")
                }
                None if wants_report => Some("G2 could run no test on the starting files"),
                _ => None,
            };
            if let Some(doubt) = doubt {
                self.warn(&format!("{doubt}: {}", crate::text::headline(&self.strike(&check.output), 200)));
            }
            // A score is there to be beaten, so the starting files have not passed it.
            check.passed &= !matches!(criterion.test, Test::Score { .. });
            baseline.scores.extend(measured.score.map(|score| (criterion.key(), score)));
            baseline.tests.extend(measured.tests.map(|tests| (criterion.key(), tests)));
            baseline.checks.push(self.tidy(check)?);
        }
        Ok(baseline)
    }
}
