//! The pipe: signal, question, G1, answer, G2. All that takes time or leaves a trace is handed in as a [`World`].

mod follow_up;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use pipe_host::files::Patch;
use pipe_host::{Halt, OrRefused};
use serde::{Deserialize, Serialize};

use crate::gate::{self, Check, Decision, Gate, GateOutcome, Objection, Review, Verified};
use crate::harness::spec::Retry;
use crate::time::Spent;
use follow_up::FollowUp;

/// Each method gives its recorded result where the run has been there before, so resuming a run is running it again.
pub trait World {
    /// The time that the run has taken so far.
    fn now(&self) -> Spent;
    /// Halts where the gates could not run, so that no agent is paid for them.
    fn try_gates(&self) -> Result<(), Halt>;
    /// The agent's question, or why it gave none.
    fn ask(&self, attempt: u32, feedback: Option<&Objection>) -> Result<String, OrRefused<String, Halt>>;
    /// Runs G2's commands on the starting files.
    fn run_baseline(&mut self) -> Result<(), Halt>;
    fn run_sub_pipes(&mut self, question: &str) -> Result<SubPipeWork, Halt>;
    /// The agent's attempt at an answer, starting from the changes in `patch`.
    fn answer(&self, question: &str, attempt: u32, patch: &Patch, feedback: Option<&Objection>)
    -> Result<Answer, Halt>;
    /// Runs `candidate` once, or several times side by side, and gives the first that passes or else the best.
    fn race(&self, attempt: u32, candidate: &(dyn Fn(&Self) -> Result<Attempt, Halt> + Sync)) -> Result<Attempt, Halt>;
    fn review(&self, review: &Review<'_>) -> Result<Vec<Check>, Halt>;
    /// A person's decision, where one is wanted. Halts until it has been given.
    fn consult(&self, review: &Review<'_>, checks: &[Check]) -> Result<Option<Decision>, Halt>;
    /// Halts until a person has answered the agent's `question`. Later attempts are told the answer.
    fn hear(&mut self, attempt: u32, question: &str) -> Result<(), Halt>;
}

/// The harness, as far as it steers the pipe.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// `None`: the signal is the question.
    pub question_attempts: Option<u32>,
    pub answer_attempts: u32,
    pub retry: Retry,
    pub feedback: bool,
    /// Whether an agent whose answer passes with no evidence is asked for a test.
    pub asks_for_test: bool,
}

/// An agent's reply and changes: the artifact, unless it has a `failure`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub reply: String,
    pub patch: Patch,
    pub discarded: Vec<String>,
    /// On new files that the patch leaves out, and on converted line ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub failure: Option<String>,
    /// What the agent needs to know from a person, in place of an artifact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

/// What the sub-pipes leave for the answer stage.
#[derive(Debug, Default)]
pub struct SubPipeWork {
    pub patch: Patch,
    /// Set where `patch` is the first attempt, with this reply, so that no agent is called for it.
    pub reply: Option<String>,
    pub discarded: Vec<String>,
    /// Set where the run is rejected with no answer.
    pub failure: Option<String>,
}

/// An answer with what G2 made of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub answer: Answer,
    pub checks: Vec<Check>,
}

/// How far a run has come, which is worth reporting however it ends.
#[derive(Debug, Default)]
pub struct RunProgress {
    pub question: Option<String>,
    pub answer: Option<Answer>,
    /// By any attempt or sub-pipe.
    pub discarded: BTreeSet<String>,
    /// What G2 and the final check made of `answer`.
    pub checks: Vec<Check>,
    /// Whether a person has approved `answer`.
    pub is_approved: bool,
    /// When the question had passed G1.
    pub asked: Option<Spent>,
    /// When the answer had passed G2.
    pub answered: Option<Spent>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Verified(Verified),
    Unverified(String),
    Rejected(String),
    Skipped(String),
}

pub fn run<W: World>(world: &mut W, rules: Rules, signal: &str, progress: &mut RunProgress) -> Result<Verdict, Halt> {
    let admission = Review { gate: Gate::Admit, attempt: 1, question: signal, text: signal, patch: &Patch::default() };
    if let (GateOutcome::Shut(objection), _) = pass(world, &admission, &world.review(&admission)?)? {
        return Ok(Verdict::Skipped(objection.summary));
    }
    world.try_gates()?;
    let question = match find_question(world, rules, signal) {
        Ok(question) => progress.question.insert(question).clone(),
        Err(OrRefused::Refused(reason)) => return Ok(Verdict::Rejected(reason)),
        Err(OrRefused::Failed(halt)) => return Err(halt),
    };
    progress.asked = Some(world.now());
    world.run_baseline()?;
    let sub_pipes = world.run_sub_pipes(&question)?;
    progress.discarded.extend(sub_pipes.discarded.iter().cloned());
    match sub_pipes.failure {
        Some(reason) => Ok(Verdict::Rejected(reason)),
        None => find_answer(world, rules, &question, &sub_pipes, progress),
    }
}

fn find_question<W: World>(world: &W, rules: Rules, signal: &str) -> Result<String, OrRefused<String, Halt>> {
    let mut last: Option<Objection> = None;
    for attempt in 1..=rules.question_attempts.unwrap_or(1) {
        let asked = match rules.question_attempts {
            Some(_) => world.ask(attempt, last.as_ref()),
            None => Ok(signal.to_owned()),
        };
        last = Some(match asked {
            Err(OrRefused::Refused(failure)) => objection_to(&failure),
            Err(halt) => return Err(halt),
            Ok(question) => {
                let review =
                    Review { gate: Gate::G1, attempt, question: signal, text: &question, patch: &Patch::default() };
                match pass(world, &review, &world.review(&review)?)?.0 {
                    GateOutcome::Open(_) => return Ok(question),
                    GateOutcome::Shut(objection) => objection,
                }
            }
        });
    }
    Err(OrRefused::Refused(last.map(|last| last.summary).unwrap_or_default()))
}

fn find_answer<W: World>(
    world: &mut W,
    rules: Rules,
    question: &str,
    sub_pipes: &SubPipeWork,
    progress: &mut RunProgress,
) -> Result<Verdict, Halt> {
    let mut last: Option<Objection> = None;
    let mut follow_ups = Vec::new();
    // The attempt that is being followed up.
    let mut followed_up: Option<(u32, Attempt)> = None;
    // A call that ends in a question does not count against the limit.
    let (mut number, mut last_number) = (0, rules.answer_attempts);
    while number < last_number {
        number += 1;
        let earlier = progress.answer.as_ref().filter(|_| rules.retry == Retry::Continue);
        let patch = earlier.map_or(&sub_pipes.patch, |earlier| &earlier.patch);
        let feedback = last.as_ref().filter(|_| rules.feedback);
        let latest = world.race(number, &|world| {
            let answer = match &sub_pipes.reply {
                Some(reply) if number == 1 => {
                    Answer { reply: reply.clone(), patch: patch.clone(), ..Answer::default() }
                }
                _ => world.answer(question, number, patch, feedback)?,
            };
            let review = answer.before(Gate::G2, number, question);
            let checks = if answer.is_artifact() { world.review(&review)? } else { Vec::new() };
            Ok(Attempt { answer, checks })
        })?;
        progress.discarded.extend(latest.answer.discarded.iter().cloned());
        if let Some(question) = latest.answer.question.clone() {
            progress.answer = Some(Answer { patch: patch.clone(), ..latest.answer });
            world.hear(number, &question)?;
            last_number += 1;
            continue;
        }
        // A follow-up that leaves nothing to judge takes nothing from the answer before it.
        let (attempt, latest) =
            followed_up.take().filter(|_| latest.answer.failure.is_some()).unwrap_or((number, latest));
        let Attempt { answer, checks } = &latest;
        progress.answer = Some(answer.clone());
        progress.checks = checks.clone();
        if let Some(failure) = &answer.failure {
            last = Some(answer.with_discards(objection_to(failure)));
            continue;
        }
        let can_ask = |follow_up| rules.feedback && number < last_number && !follow_ups.contains(&follow_up);
        let follow_up = if can_ask(FollowUp::KeepOldTests) && FollowUp::breaks_old_tests(checks) {
            FollowUp::KeepOldTests
        } else {
            let (outcome, decision) = pass(world, &answer.before(Gate::G2, attempt, question), checks)?;
            progress.is_approved = decision.is_some_and(|decision| decision.approved);
            let wants_test = rules.asks_for_test && gate::lack_of_evidence(checks).is_some();
            match outcome {
                GateOutcome::Open(None) if wants_test && can_ask(FollowUp::AddTest) => FollowUp::AddTest,
                GateOutcome::Open(proof) => {
                    return final_check(world, &answer.before(Gate::Final, attempt, question), proof, progress);
                }
                GateOutcome::Shut(objection) => {
                    last = Some(answer.with_discards(objection));
                    continue;
                }
            }
        };
        follow_ups.push(follow_up);
        last = Some(answer.with_discards(objection_to(&follow_up.request(checks))));
        followed_up = Some((attempt, latest));
    }
    Ok(Verdict::Rejected(last.map(|last| last.summary).unwrap_or_default()))
}

/// The hidden check runs once: a second attempt would tell the agent something about it.
fn final_check<W: World>(
    world: &W,
    review: &Review<'_>,
    proof: Option<Verified>,
    progress: &mut RunProgress,
) -> Result<Verdict, Halt> {
    progress.answered = Some(world.now());
    let checks = world.review(review)?;
    let outcome = gate::evaluate(review.gate, &checks, None);
    progress.checks.extend(checks);
    let lack = || gate::lack_of_evidence(&progress.checks).unwrap_or("no G2 criterion, task check or person judged it");
    Ok(match outcome {
        GateOutcome::Open(last) => last.or(proof).map_or_else(|| Verdict::Unverified(lack().into()), Verdict::Verified),
        GateOutcome::Shut(objection) => Verdict::Rejected(objection.summary),
    })
}

/// Nobody is asked about what a check has already failed.
fn pass<W: World>(world: &W, review: &Review<'_>, checks: &[Check]) -> Result<(GateOutcome, Option<Decision>), Halt> {
    let decision = if gate::is_undecided_at_worst(checks) { world.consult(review, checks)? } else { None };
    Ok((gate::evaluate(review.gate, checks, decision.as_ref()), decision))
}

fn objection_to(failure: &str) -> Objection {
    Objection {
        summary: pipe_host::text::headline(failure, 300),
        feedback: failure.to_owned(),
        output: failure.to_owned(),
    }
}

impl Answer {
    fn is_artifact(&self) -> bool {
        self.failure.is_none() && self.question.is_none()
    }

    fn before<'a>(&'a self, gate: Gate, attempt: u32, question: &'a str) -> Review<'a> {
        Review { gate, attempt, question, text: &self.reply, patch: &self.patch }
    }

    fn with_discards(&self, mut objection: Objection) -> Objection {
        if !self.discarded.is_empty() {
            let paths = self.discarded.join(", ");
            objection.feedback += &format!(
                "\n\nChanges to existing checks or protected paths were discarded: {}",
                pipe_host::text::excerpt(&paths, 2000)
            );
        }
        objection.feedback.extend(self.warnings.iter().map(|warning| format!("\n\n{warning}")));
        objection
    }
}

impl Attempt {
    pub fn passed(&self) -> bool {
        self.answer.is_artifact() && self.checks.iter().all(|check| check.passed)
    }
}
