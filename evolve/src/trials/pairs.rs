//! Two harnesses against each other, in pairs on the same tasks, until the sequential test has a verdict.

use std::collections::HashMap;

use pipe_engine::memory::View;
use pipe_engine::record::Status;
use pipe_engine::run::{RunRequest, seed_for};
use pipe_host::files::Hash;
use pipe_host::{Halt, Result};

use super::evidence::{Measures, PairResult, PairedEvidence, SideResult};
use super::{JobEvent, Phase, TrialResult, TrialRunner};
use crate::stats::{ComparisonVerdict, Design, Pair, SequentialTest};

/// A stored harness, and the adaptive state that it sees.
#[derive(Debug, Clone)]
pub struct Side {
    pub harness: Hash,
    pub memory: View,
}

/// One question: is `challenger` better than `incumbent`?
#[derive(Debug, Clone)]
pub struct PairedComparison {
    /// Tells its trials from the job's others, and is the same on a resume.
    pub name: String,
    pub incumbent: Side,
    pub challenger: Side,
}

/// How a comparison ended.
#[derive(Debug, Clone)]
pub struct Compared {
    pub verdict: ComparisonVerdict,
    /// `None` where no pair said anything.
    pub evidence: Option<PairedEvidence>,
    pub pairs: Vec<PairResult>,
}

impl PairedComparison {
    /// Runs pairs of each comparison on the `chosen` cases, until it is decided or a cap is reached.
    ///
    /// The test takes them in their planned order, whichever ends first. So a verdict is the same at any number of
    /// jobs, and after a resume. `noun` names the pairs to whoever watches.
    pub fn run(
        trial_runner: &mut TrialRunner<'_>,
        comparisons: &[Self],
        chosen: &[usize],
        design: Design,
        noun: &str,
    ) -> Result<Vec<Compared>, Halt> {
        let order = super::cases::rounds(&trial_runner.cases, chosen, design.pairs, design.seed);
        let mut pairing = Pairing(comparisons.iter().map(|it| Progress::new(it, &order, design)).collect());
        pairing.0.iter_mut().for_each(|progress| progress.catch_up(trial_runner));
        let done = pairing.0.iter().map(|progress| progress.seen).sum();
        trial_runner.tell(JobEvent::Phase { noun, done, total: comparisons.len() * order.len() });
        trial_runner.run(&mut pairing)?;
        if pairing.0.iter().any(|progress| progress.verdict.is_none()) {
            trial_runner.capped = trial_runner.obstacle(2);
        }
        Ok(pairing.0.into_iter().map(|progress| progress.conclude(trial_runner)).collect())
    }

    fn names(&self, index: usize) -> [String; 2] {
        ["incumbent", "challenger"].map(|side| format!("{}.{index}.{side}", self.name))
    }

    fn results<'a>(&self, trial_runner: &'a TrialRunner<'_>, index: usize) -> Option<[&'a TrialResult; 2]> {
        let [incumbent, challenger] = self.names(index).map(|name| trial_runner.results.get(&name));
        Some([incumbent?, challenger?])
    }
}

/// How far one comparison has come.
struct Progress<'a> {
    comparison: &'a PairedComparison,
    /// The case of each pair.
    order: &'a [usize],
    design: Design,
    test: SequentialTest,
    /// How many pairs have been started, and how many the test has had.
    started: usize,
    seen: usize,
    verdict: Option<ComparisonVerdict>,
    groups: HashMap<String, usize>,
    pairs: Vec<Pair>,
    results: Vec<PairResult>,
    errors: [usize; 2],
    /// The most that any trial has taken.
    dearest: Measures<f64>,
}

impl<'a> Progress<'a> {
    fn new(comparison: &'a PairedComparison, order: &'a [usize], design: Design) -> Self {
        let (groups, pairs, results, errors, dearest) = Default::default();
        let test = SequentialTest::new(design);
        Self {
            comparison,
            order,
            design,
            test,
            started: 0,
            seen: 0,
            verdict: None,
            groups,
            pairs,
            results,
            errors,
            dearest,
        }
    }

    /// How many pairs, from the first, have ended.
    fn ended(&self, trial_runner: &TrialRunner<'_>) -> usize {
        let is_missing = |index: &usize| self.comparison.results(trial_runner, *index).is_none();
        (self.seen..self.order.len()).find(is_missing).unwrap_or(self.order.len())
    }

    /// Takes each look whose pairs have all ended.
    fn catch_up(&mut self, trial_runner: &TrialRunner<'_>) {
        while self.verdict.is_none() && self.design.look_after(self.seen) <= self.ended(trial_runner) {
            self.take_in(trial_runner, self.design.look_after(self.seen));
            self.verdict = self.test.look((self.seen as f64 / self.design.pairs as f64).min(1.0));
        }
    }

    fn take_in(&mut self, trial_runner: &TrialRunner<'_>, until: usize) {
        let new = (self.seen..until)
            .filter_map(|index| Some((self.order[index], self.comparison.results(trial_runner, index)?)));
        let new = Vec::from_iter(new);
        self.dearest = new.iter().flat_map(|(_, results)| results).fold(self.dearest, |most, it| it.or_dearer(most));
        for (case, results) in new {
            let is_error = results.map(|result| result.status == Status::Error);
            self.errors = [0, 1].map(|side| self.errors[side] + usize::from(is_error[side]));
            let Some([incumbent, challenger]) = self.sides(trial_runner, results) else { continue };
            let (case, next) = (&trial_runner.cases[case], self.groups.len());
            let pair = Pair {
                group: *self.groups.entry(case.unit.clone()).or_insert(next),
                passed: [incumbent.passed, challenger.passed],
                spent: [incumbent.spent, challenger.spent],
            };
            self.test.add(pair);
            self.pairs.push(pair);
            let task = case.task.id.clone().unwrap_or_else(|| pipe_host::text::headline(&case.task.signal, 60));
            let task = Some(trial_runner.secrets.redact(&task).into_owned());
            self.results.push(PairResult { task, unit: case.unit.clone(), incumbent, challenger });
        }
        self.seen = until;
    }

    /// `None` where the pair says nothing about the two harnesses.
    fn sides(&self, trial_runner: &TrialRunner<'_>, results: [&TrialResult; 2]) -> Option<[SideResult; 2]> {
        let objective = trial_runner.setup.objective;
        let side = |own: &TrialResult, other: &TrialResult| {
            let error = own.status == Status::Error;
            let mut measures = own.measures(self.dearest);
            let passed = if error {
                // Breaking early saves nothing.
                measures = other.measures(self.dearest);
                other.passed().and(Some(false))?
            } else {
                own.passed()?
            };
            // A failure that reports nothing is not free.
            let spent = objective.of(measures).or(objective.of(self.dearest).filter(|_| !passed))?;
            Some(SideResult { run: own.run.clone(), passed, spent, measures, error })
        };
        Some([side(results[0], results[1])?, side(results[1], results[0])?])
    }

    /// The caps do not know which side was dearer, so the look at a cap can be the last, and favours neither.
    fn conclude(mut self, trial_runner: &TrialRunner<'_>) -> Compared {
        if self.verdict.is_none() {
            self.take_in(trial_runner, self.ended(trial_runner));
            self.verdict = self.test.look(1.0);
        }
        let evidence = PairedEvidence::of(&self.test, &self.design, &self.pairs, &self.results, self.errors);
        let verdict = self.verdict.filter(|_| evidence.is_some()).unwrap_or(ComparisonVerdict::Unknown);
        Compared { verdict, evidence, pairs: self.results }
    }
}

struct Pairing<'a>(Vec<Progress<'a>>);

impl Phase for Pairing<'_> {
    type Tag = ();

    fn next(&mut self, trial_runner: &mut TrialRunner<'_>) -> Result<Option<((), Vec<RunRequest>)>> {
        for progress in &mut self.0 {
            while progress.comparison.results(trial_runner, progress.started).is_some() {
                progress.started += 1;
            }
        }
        // Pairs past the next look may turn out to be of no use, so there are only enough to keep the workers busy.
        let limit = |it: &Progress<'_>| it.order.len().min(it.design.look_after(it.seen) + trial_runner.setup.jobs - 1);
        let open = self.0.iter_mut().filter(|it| it.verdict.is_none() && it.started < limit(it));
        let Some(progress) = open.min_by_key(|it| it.started).filter(|_| trial_runner.obstacle(2).is_none()) else {
            return Ok(None);
        };
        let (comparison, index) = (progress.comparison, progress.started);
        progress.started += 1;
        let (draw, mut trials) = (format!("{}.{index}", comparison.name), Vec::new());
        for (name, side) in comparison.names(index).into_iter().zip([&comparison.incumbent, &comparison.challenger]) {
            trials.push(trial_runner.request(&name, &draw, side, progress.order[index])?);
        }
        // Whichever runs second may find caches warm. A coin decides, which is just what the sign flips assume.
        if seed_for(trial_runner.setup.seed, &format!("{draw} order")) % 2 == 1 {
            trials.reverse();
        }
        Ok(Some(((), trials)))
    }

    fn done(&mut self, trial_runner: &mut TrialRunner<'_>, (): (), _: &[TrialResult]) -> Result<()> {
        self.0.iter_mut().for_each(|progress| progress.catch_up(trial_runner));
        trial_runner.tell(JobEvent::Advanced);
        Ok(())
    }
}
