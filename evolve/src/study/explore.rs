//! The search phase: each choice is stored before it runs, so that a resumed study keeps every paid trial.

use std::collections::{HashMap, VecDeque};

use pipe_engine::record::{Record, Status, Topic};
use pipe_engine::run::RunRequest;
use pipe_host::files::Hash;
use pipe_host::{Error, Halt, Result};
use serde::{Deserialize, Serialize};

use super::plan::StudyPlan;
use super::proposals::Proposals;
use super::space::refusal;
use crate::fingerprint::fingerprint;
use crate::search::{self, Candidate, Effect, Observation, Search};
use crate::texts::{EditKind, TextEdit, proposer};
use crate::trials::budget::amounts;
use crate::trials::{JobEvent, Phase, TrialResult, TrialRunner, cases};

const CHOICES: Topic<Choice> = Topic::new("study choice");
/// Trials that say nothing are made up for, up to this many or as many as the study has.
const FEWEST_SPARE: usize = 10;

/// After this many trials without a pass, more would only cost money.
const TRIALS_WITHOUT_A_PASS: usize = 20;

/// A trial that the search asked for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Choice {
    pub name: String,
    pub levels: Vec<usize>,
    /// Among the search's tasks.
    pub task: usize,
    /// That task's key.
    pub case: String,
    /// Of the candidate's harness.
    pub fingerprint: Hash,
}

/// A study's choices, oldest first.
pub(super) fn choices(record: &Record, study: &str) -> Result<Vec<Choice>> {
    record.entries(CHOICES).values(study)
}

pub(super) struct Exploration<'a> {
    plan: &'a StudyPlan,
    pub search: Search,
    pub proposals: Proposals<'a>,
    /// The positions of the search's tasks among the cases.
    tasks: Vec<usize>,
    /// Each candidate's stored harness and its fingerprint.
    built: HashMap<Vec<usize>, (Hash, Hash)>,
    /// Those of an earlier process that have no result.
    unfinished: VecDeque<Choice>,
    chosen: usize,
    /// Trials that count against the study's number, those in flight included.
    counted: usize,
    pub finished: usize,
    pub passed: usize,
    /// Those that ended in an error, or could not be built.
    pub dropped: usize,
    /// What the incumbent's latest trial took.
    incumbent_takes: [Option<f64>; 2],
}

impl<'a> Exploration<'a> {
    /// The search as far as the study has come.
    pub fn restore(trial_runner: &TrialRunner<'_>, plan: &'a StudyPlan) -> Result<Self> {
        let (tasks, record) = (cases::side(&trial_runner.cases, false), trial_runner.runner.record());
        let choices = choices(record, trial_runner.job)?;
        let proposals = Proposals::restore(trial_runner, plan)?;
        let mut exploration = Self {
            plan,
            search: plan.search(record, &proposals.texts, plan.trials)?,
            proposals,
            tasks,
            built: HashMap::new(),
            unfinished: VecDeque::new(),
            chosen: choices.len(),
            counted: choices.len(),
            finished: 0,
            passed: 0,
            dropped: 0,
            incumbent_takes: [None; 2],
        };
        for choice in choices {
            match trial_runner.results.get(&choice.name) {
                Some(result) => exploration.learn(trial_runner, &choice, result)?,
                None => exploration.unfinished.push_back(choice),
            }
        }
        Ok(exploration)
    }

    pub fn run(&mut self, trial_runner: &mut TrialRunner<'_>) -> Result<(), Halt> {
        trial_runner.tell(JobEvent::Phase { noun: "trials", done: self.finished, total: self.plan.trials });
        trial_runner.run(self)?;
        if self.finished < self.plan.trials && !self.is_hopeless() {
            trial_runner.capped = self.obstacle(trial_runner);
        }
        Ok(())
    }

    fn is_hopeless(&self) -> bool {
        self.passed == 0
            && self.finished >= TRIALS_WITHOUT_A_PASS
            && self.proposals.have_had_their_chance(self.finished)
    }

    /// What the search makes of each edit, where `best` are the levels that it recommends.
    pub fn edits(&self, effects: &[Effect], best: &[usize]) -> Vec<TextEdit> {
        let edit = |effect: &Effect| {
            let unit = effect.factor.checked_sub(self.plan.dimensions.0.len())?;
            proposer::describe(&self.proposals.texts, unit, effect, self.plan.unit_levels(best))
        };
        let mut edits = Vec::from_iter(effects.iter().filter_map(edit));
        edits.sort_by(|left, right| right.kept.cmp(&left.kept).then(right.gain.total_cmp(&left.gain)));
        edits
    }

    fn propose(&mut self, trial_runner: &TrialRunner<'_>) -> Result<Option<RunRequest>> {
        let leader = self.search.recommend().candidate;
        let edits = self.edits(&self.search.effects(), leader.levels());
        let failed = edits.into_iter().rev().filter(|edit| edit.kind != EditKind::Remove && edit.gain < 0.0);
        self.proposals.request(
            trial_runner,
            self.plan.unit_levels(leader.levels()).to_vec(),
            failed.map(|edit| edit.text).collect(),
        )
    }

    fn obstacle(&self, trial_runner: &TrialRunner<'_>) -> Option<&'static str> {
        let pairs = self.plan.pairs + self.plan.wipe_pairs + self.plan.preflight.rebuilds / 2;
        trial_runner.budget.obstacle(1, trial_runner.budget.reserve(pairs, self.incumbent_takes))
    }

    fn learn(&mut self, trial_runner: &TrialRunner<'_>, choice: &Choice, result: &TrialResult) -> Result<()> {
        let candidate = self.search.space().candidate(choice.levels.clone()).map_err(refusal)?;
        if candidate == self.search.space().incumbent() {
            self.incumbent_takes = amounts(result.usage);
        }
        if matches!(result.status, Status::Error) {
            (self.counted, self.dropped) = (self.counted - 1, self.dropped + 1);
        } else {
            self.finished += 1;
            self.proposals.note_trial(&result.run, self.tasks[choice.task]);
            self.passed += usize::from(result.status == Status::Verified);
        }
        let (task, attempts) = (choice.task, result.attempts.max(1));
        match trial_runner.score(result) {
            Some(score) => {
                let observation = Observation { candidate, task, passed: score.passed, attempts, spent: score.spent };
                self.search.tell(observation).map_err(refusal)
            }
            None => {
                self.search.abandon(&search::Trial { candidate, task });
                Ok(())
            }
        }
    }

    fn build(&mut self, trial_runner: &TrialRunner<'_>, levels: &[usize]) -> Result<(Hash, Hash)> {
        if let Some(built) = self.built.get(levels) {
            return Ok(*built);
        }
        let harness = trial_runner.yardstick.with(&self.plan.overrides(&self.proposals.texts, levels))?;
        let built = (trial_runner.runner.store_harness(&harness)?, fingerprint(&harness));
        Ok(*self.built.entry(levels.to_vec()).or_insert(built))
    }

    fn choose(&mut self, trial_runner: &TrialRunner<'_>) -> Result<Option<Choice>> {
        let spare = self.plan.trials.max(FEWEST_SPARE);
        while self.counted < self.plan.trials
            && self.dropped < spare
            && !self.is_hopeless()
            && !self.proposals.holds_up(self.counted)
            && self.obstacle(trial_runner).is_none()
        {
            let Some(trial) = self.search.ask() else { break };
            let (levels, task) = (trial.candidate.levels().to_vec(), trial.task);
            match self.build(trial_runner, &levels) {
                Ok((_, fingerprint)) => {
                    let (name, case) =
                        (format!("search.{}", self.chosen), trial_runner.cases[self.tasks[task]].key.clone());
                    let choice = Choice { name, levels, task, case, fingerprint };
                    trial_runner.runner.record().entries(CHOICES).add(trial_runner.job, &choice)?;
                    (self.chosen, self.counted) = (self.chosen + 1, self.counted + 1);
                    return Ok(Some(choice));
                }
                Err(Error::Input(cause)) => self.rule_out(trial_runner, trial.candidate, task, &cause)?,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Values that are each valid may not be so together. Such a harness can pass nothing, and costs no trial.
    fn rule_out(
        &mut self,
        trial_runner: &TrialRunner<'_>,
        candidate: Candidate,
        task: usize,
        cause: &str,
    ) -> Result<()> {
        trial_runner.runner.warn(&format!("some candidates are no valid harness, and are passed over: {cause}"));
        self.dropped += 1;
        self.search.abandon(&search::Trial { candidate: candidate.clone(), task });
        let failure = Observation {
            candidate,
            task,
            passed: false,
            attempts: 1,
            spent: trial_runner.setup.objective.of(trial_runner.dearest).unwrap_or(0.0),
        };
        self.search.warm(failure).map_err(refusal)
    }
}

impl Phase for Exploration<'_> {
    /// `None` for a call of the proposer.
    type Tag = Option<Choice>;

    fn next(&mut self, trial_runner: &mut TrialRunner<'_>) -> Result<Option<(Self::Tag, Vec<RunRequest>)>> {
        if self.proposals.is_due()
            && self.counted < self.plan.trials
            && !self.is_hopeless()
            && self.obstacle(trial_runner).is_none()
        {
            return Ok(self.propose(trial_runner)?.map(|request| (None, vec![request])));
        }
        let Some(choice) = self.unfinished.pop_front().map_or_else(|| self.choose(trial_runner), |it| Ok(Some(it)))?
        else {
            return Ok(None);
        };
        let (harness, _) = self.build(trial_runner, &choice.levels)?;
        let trial =
            trial_runner.request(&choice.name, &choice.name, &trial_runner.side(harness), self.tasks[choice.task])?;
        Ok(Some((Some(choice), vec![trial])))
    }

    fn done(&mut self, trial_runner: &mut TrialRunner<'_>, choice: Self::Tag, results: &[TrialResult]) -> Result<()> {
        let Some(choice) = choice else {
            results.iter().try_for_each(|result| self.proposals.take_in(trial_runner, result))?;
            return self.search.grow(self.plan.problem(&self.proposals.texts)?).map_err(refusal);
        };
        let before = self.finished;
        results.iter().try_for_each(|result| self.learn(trial_runner, &choice, result))?;
        if self.finished > before {
            trial_runner.tell(JobEvent::Advanced);
        }
        Ok(())
    }
}
