//! The proposer's part in a search. Each call is stored before it runs, and the texts after it, so a resume repeats none.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use pipe_engine::harness::Harness;
use pipe_engine::memory::View;
use pipe_engine::record::{Kind, Parent, Record, Status, Topic};
use pipe_engine::run::{RunRequest, seed_for};
use pipe_host::files::{Patch, visit_hunks};
use pipe_host::{Result, text};
use serde::{Deserialize, Serialize};

use super::plan::StudyPlan;
use crate::settings::Settings;
use crate::texts::proposer::{self, Proposal};
use crate::texts::{Brief, Screen, Texts, cause_of};
use crate::trials::{JobEvent, TrialResult, TrialRunner};

const CALLS: Topic<ProposerCall> = Topic::new("study proposal");
/// The texts after each call, the latest last.
const TEXTS: Topic<Texts> = Topic::new("study texts");

const FEWEST_TRIALS_BETWEEN: usize = 6;
const MOST_CALLS: usize = 12;
const SHOWN_TRIALS: usize = 6;
const MOST_CALLS_FOR_A_CAUSE: usize = 3;

/// Its run and its case.
type Trial = (String, usize);

#[derive(Clone, Serialize, Deserialize)]
struct ProposerCall {
    /// The levels of the units in the texts that it is given.
    leader: Vec<usize>,
    /// The runs that it is shown.
    runs: Vec<String>,
    brief: String,
    /// What a check said of all those runs, where it is asked about that alone.
    cause: Option<String>,
}

/// The proposer is called in the first two thirds of a search, so that trials can still test its last edits.
pub(super) fn schedule(trials: usize) -> impl Iterator<Item = usize> {
    let span = trials * 2 / 3;
    let step = span.div_ceil(MOST_CALLS).max(FEWEST_TRIALS_BETWEEN).min(span.max(1));
    (step..=span).step_by(step)
}

/// The texts as far as a study has come.
pub(super) fn texts(record: &Record, plan: &StudyPlan, study: &str) -> Result<Texts> {
    Ok(record.entries(TEXTS).get(study)?.unwrap_or_else(|| plan.texts.clone()))
}

pub(super) struct Proposals<'a> {
    plan: &'a StudyPlan,
    harness: Option<Arc<Harness>>,
    pub texts: Texts,
    /// How many calls have been taken in.
    pub taken: usize,
    /// One that an earlier process began.
    unfinished: Option<ProposerCall>,
    running: Option<ProposerCall>,
    /// Those that have finished, the latest last.
    trials: Vec<Trial>,
}

impl<'a> Proposals<'a> {
    pub fn restore(trial_runner: &TrialRunner<'_>, plan: &'a StudyPlan) -> Result<Self> {
        let (record, job, user) = (trial_runner.runner.record(), trial_runner.job, &trial_runner.yardstick);
        let taken = record.entries(TEXTS).values(job)?.len();
        let harness = (!plan.texts.is_empty()).then(|| proposer::harness(user, Settings::of(user)?.proposer.as_ref()));
        Ok(Self {
            plan,
            harness: harness.transpose()?.map(Arc::new),
            texts: texts(record, plan, job)?,
            taken,
            unfinished: record.entries(CALLS).values(job)?.into_iter().nth(taken),
            running: None,
            trials: Vec::new(),
        })
    }

    pub fn note_trial(&mut self, run: &str, case: usize) {
        self.trials.push((run.to_owned(), case));
    }

    /// Whether a search in which nothing has passed may end after `finished` trials: two proposals have been tried.
    pub fn have_had_their_chance(&self, finished: usize) -> bool {
        let tried =
            schedule(self.plan.preflight.trials).nth(1).is_none_or(|second| finished >= second + FEWEST_TRIALS_BETWEEN);
        self.harness.is_none() || self.taken >= 2 && tried
    }

    /// Whether trials should wait for the call that is running, so that enough are left to test what it writes.
    pub fn holds_up(&self, chosen: usize) -> bool {
        let due = schedule(self.plan.preflight.trials).nth(self.taken).unwrap_or(0);
        self.running.is_some() && chosen >= due + self.plan.setup.jobs.max(FEWEST_TRIALS_BETWEEN / 2)
    }

    /// Whether the trials so far call for another proposal.
    pub fn is_due(&self) -> bool {
        let due = schedule(self.plan.preflight.trials).nth(self.taken).is_some_and(|after| self.trials.len() >= after);
        self.harness.is_some() && self.running.is_none() && (due || self.unfinished.is_some())
    }

    /// The next call. `leader` are the levels of the units that look best, and `failed` the edits that do not.
    pub fn request(
        &mut self,
        trial_runner: &TrialRunner<'_>,
        leader: Vec<usize>,
        failed: Vec<String>,
    ) -> Result<Option<RunRequest>> {
        let Some(harness) = self.harness.clone() else { return Ok(None) };
        let call = self.unfinished.take().map_or_else(|| self.new_call(trial_runner, &harness, leader, failed), Ok)?;
        let task = proposer::task(&self.texts, &call.leader, call.brief.clone())?;
        let name = format!("propose.{}", self.taken);
        self.running = Some(call);
        Ok(Some(RunRequest {
            kind: Kind::Proposal,
            seed: seed_for(self.plan.setup.seed, &name),
            parent: Some(Parent { id: trial_runner.job.to_owned(), name }),
            closed: self
                .plan
                .setup
                .closed_paths(trial_runner.runner)
                .into_iter()
                .chain(trial_runner.yardstick.from_dir())
                .collect(),
            memory: View::Wiped,
            attended: false,
            cancel: Some(trial_runner.cancel.clone()),
            ..RunRequest::new(harness, task)
        }))
    }

    fn new_call(
        &self,
        trial_runner: &TrialRunner<'_>,
        harness: &Harness,
        leader: Vec<usize>,
        mut failed: Vec<String>,
    ) -> Result<ProposerCall> {
        let record = trial_runner.runner.record();
        let since =
            self.taken.checked_sub(1).and_then(|last| schedule(self.plan.preflight.trials).nth(last)).unwrap_or(0);
        let shown = |(run, case): &Trial| Ok((record.runs().get(run)?, &trial_runner.cases[*case].task));
        let shared = if harness.agent.has_tools() { None } else { self.shared_cause(trial_runner)? };
        let (cause, trials) = shared.map_or_else(
            || (None, self.trials[since.min(self.trials.len())..].to_vec()),
            |(cause, trials)| (Some(cause), trials),
        );
        let mut trials = trials.iter().map(shown).collect::<Result<Vec<_>>>()?;
        trials.sort_by_key(|(run, _)| (run.report.status == Status::Verified, run.report.attempts == 1));
        trials.truncate(SHOWN_TRIALS);
        failed.extend(self.plan.failed_edits.iter().cloned());
        let brief = Brief {
            texts: &self.texts,
            leader: &leader,
            objective: self.plan.setup.objective,
            trials: &trials,
            feedback: &self.plan.feedback,
            failed: &failed,
            has_tools: harness.agent.has_tools(),
            cause: cause.as_deref(),
        };
        let brief = trial_runner.secrets.redact(&brief.write(record)?).into_owned();
        let call =
            ProposerCall { leader, runs: trials.into_iter().map(|(run, _)| run.report.id).collect(), brief, cause };
        record.entries(CALLS).add(trial_runner.job, &call).map(|()| call)
    }

    /// A model without tools may be a small one, which finds a rule only in failures that are alike. So where a check
    /// says different things of different tasks, this gives the thing that it has said of most, and those trials. What
    /// it has said of one task alone could be that task's answer.
    fn shared_cause(&self, trial_runner: &TrialRunner<'_>) -> Result<Option<(String, Vec<Trial>)>> {
        let record = trial_runner.runner.record();
        let (calls, mut by_cause) = (record.entries(CALLS).values(trial_runner.job)?, BTreeMap::<_, Vec<Trial>>::new());
        for (run, case) in self.trials.iter().rev() {
            let Some(cause) = cause_of(record, run)? else { continue };
            let alike = by_cause.entry(cause).or_default();
            if alike.iter().all(|(_, known)| known != case) {
                alike.push((run.clone(), *case));
            }
        }
        let is_varied = by_cause.len() > 1;
        let asked = |cause: &String| calls.iter().filter(|call| call.cause.as_ref() == Some(cause)).count();
        let open = by_cause
            .into_iter()
            .filter(|(cause, trials)| is_varied && trials.len() > 1 && asked(cause) < MOST_CALLS_FOR_A_CAUSE);
        Ok(open.max_by_key(|(cause, trials)| (Reverse(asked(cause)), trials.len())))
    }

    /// A proposer that fails, or edits nothing, leaves the texts as they are.
    pub fn take_in(&mut self, trial_runner: &mut TrialRunner<'_>, result: &TrialResult) -> Result<()> {
        let (Some(call), Some(harness)) = (self.running.take(), &self.harness) else { return Ok(()) };
        let record = trial_runner.runner.record();
        let (run, refused) = (record.runs().get(&result.run)?, self.texts.refused.len());
        let tasks = trial_runner.cases.iter().map(|case| &case.task);
        let screen = Screen::new(&trial_runner.secrets, tasks, &fixes(record, &call.runs)?, &self.plan.failed_edits);
        let mut proposal = Proposal { leader: &call.leader, runs: &call.runs, screen: &screen, taken: 0 };
        let reply = run.report.output.as_deref().unwrap_or_default();
        match result.status {
            Status::Unverified if harness.agent.has_tools() => {
                proposer::take_files(&mut proposal, &mut self.texts, &run, record)?;
            }
            Status::Unverified if let Some(cause) = &call.cause => proposal.take_rule(&mut self.texts, cause, reply),
            Status::Unverified => proposal.take_lines(&mut self.texts, reply),
            _ => trial_runner.runner.warn(&format!(
                "the proposer failed, and the search goes on: {}",
                text::headline(result.reason.as_deref().unwrap_or_default(), 300)
            )),
        }
        self.taken += 1;
        record.entries(TEXTS).add(trial_runner.job, &self.texts)?;
        let note = format!(
            "proposal {}: {} to try, {} refused",
            self.taken,
            text::count(proposal.taken, "edit"),
            self.texts.refused.len() - refused
        );
        trial_runner.tell(JobEvent::Note(&note));
        Ok(())
    }
}

/// The lines that the passing ones among `runs` added.
fn fixes(record: &Record, runs: &[String]) -> Result<Vec<String>> {
    let mut fixes = Vec::new();
    for run in runs {
        let run = record.runs().get(run)?;
        let patch = if run.report.status == Status::Verified { run.artifact } else { Patch::default() };
        visit_hunks(&patch, record, |_, _, hunks| {
            let added = hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.old.is_none());
            fixes.push(added.map(|line| String::from_utf8_lossy(line.text)).collect());
        })?;
    }
    Ok(fixes)
}
