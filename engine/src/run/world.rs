//! The real world of the pipe.

use std::sync::OnceLock;

use super::RunContext;
use super::baseline::BASELINE;
use super::calls::{AgentRequest, Purpose};
use super::steps::{AgentCall, Hold, Race};
use crate::block::Briefing;
use crate::gate::{Check, Decision, Gate, Review};
use crate::harness::Stage;
use crate::pipe::{Answer, Attempt, World};
use crate::progress::Activity;
use crate::record::StepKind;
use pipe_host::files::{Blobs, Change, Entry, Mode, Patch, RelPath};
use pipe_host::{Error, Halt, lock};

impl World for RunContext<'_> {
    fn try_gates(&self) -> Result<(), Halt> {
        self.require_programs()?;
        // The baseline's step comes after the question, and then finds it ready.
        if self.harness().question.is_some() && !self.has_finished(BASELINE) {
            self.stored_baseline()?;
        }
        Ok(())
    }

    fn ask(&self, attempt: u32, feedback: Option<&str>) -> Result<Result<String, String>, Halt> {
        let Some(stage) = &self.harness().question else { return Ok(Ok(self.task().signal.clone())) };
        let briefing =
            Briefing { stage: "question", attempt, question: &self.task().signal, feedback, agent: &*stage.agent };
        let call = self.call_stage(stage, &briefing, Purpose::Question, &Patch::default())?;
        Ok(match (call.failure, call.output.trim()) {
            (Some(failure), _) => Err(failure),
            (None, "") => Err("the agent gave no question".into()),
            (None, question) => Ok(question.to_owned()),
        })
    }

    fn run_sub_pipes(&self, question: &str) -> Result<Result<Patch, String>, Halt> {
        self.session.asked.get_or_init(|| self.clock.read());
        self.find_baseline()?;
        let mut patch = Patch::default();
        for slot in self.harness().on().filter(|slot| slot.block.plans()) {
            self.leave();
            let before = self.clock.read();
            let groundwork = slot.block.plan(self, question)?;
            self.clock.set(before + groundwork.spent);
            lock(&self.session.discarded).extend(groundwork.discarded);
            if let Some(failure) = groundwork.failure {
                return Ok(Err(failure));
            }
            let (kept, discarded) = self.artifact_of(&groundwork.patch)?;
            lock(&self.session.discarded).extend(discarded);
            if let Some(reply) = groundwork.reply.filter(|reply| self.is_artifact(&kept, reply)) {
                self.session.ready_reply.get_or_init(|| reply);
            }
            patch.0.extend(kept.0);
            lock(&self.sections).extend(groundwork.sections.into_iter().map(|section| (slot.name.clone(), section)));
        }
        Ok(Ok(patch))
    }

    fn answer(&self, question: &str, attempt: u32, patch: &Patch, feedback: Option<&str>) -> Result<Answer, Halt> {
        if let Some(reply) = self.session.ready_reply.get().filter(|_| attempt == 1) {
            return Ok(Answer { reply: reply.clone(), patch: patch.clone(), ..Answer::default() });
        }
        let stage = &self.harness().answer;
        let briefing = Briefing { stage: self.answer_stage(), attempt, question, feedback, agent: &*stage.agent };
        let AgentCall { output, patch, discarded, warnings, failure, .. } =
            self.call_stage(stage, &briefing, Purpose::Answer, patch)?;
        if let Some(failure) = &failure {
            self.say(Activity::Checked { name: "the attempt", passed: false, output: failure });
        }
        Ok(Answer { reply: output, patch, discarded, warnings, failure })
    }

    fn race(&self, attempt: u32, candidate: &(dyn Fn(&Self) -> Result<Attempt, Halt> + Sync)) -> Result<Attempt, Halt> {
        let count = self.harness().on().map(|slot| slot.block.candidates()).max().unwrap_or(1);
        if count <= 1 {
            return candidate(self);
        }
        let race = self.step(StepKind::Race, &format!("race.{attempt}"), || self.side_by_side(count, candidate))?;
        *lock(&self.notes) = race.notes;
        Ok(race.tried)
    }

    fn review(&self, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        if review.gate == Gate::Final {
            self.session.answered.get_or_init(|| self.clock.read());
        }
        self.run_gate(review)
    }

    fn consult(&self, review: &Review<'_>, checks: &[Check]) -> Result<Option<Decision>, Halt> {
        let changed = checks
            .iter()
            .find(|check| check.changed.is_some())
            .map(|check| format!("{}. Only a person can tell whether that is right:\n{}", check.cause(), check.output));
        let reason = changed.or_else(|| self.harness().on().find_map(|slot| slot.block.hold(review.gate, checks)));
        let (Some(reason), name) = (reason, format!("hold.{}", review.name())) else { return Ok(None) };
        if !self.session.request.attended {
            // A replay keeps what a person decided before its start.
            return Ok(self
                .recall::<Hold>(&name)?
                .map(|hold| self.recall(&hold.decision_key()))
                .transpose()?
                .flatten());
        }
        let (gate, attempt) = (review.gate, review.attempt);
        let hold = self.step(StepKind::Hold, &name, || {
            Ok(Hold {
                gate,
                attempt,
                reason,
                text: self.redact(review.text),
                patch: review.patch.clone(),
                checks: checks.to_vec(),
            })
        })?;
        self.recall(&hold.decision_key())?.map(Some).ok_or(Halt::Waiting(hold.reason))
    }
}

impl RunContext<'_> {
    fn call_stage(
        &self,
        stage: &Stage,
        briefing: &Briefing<'_>,
        purpose: Purpose,
        patch: &Patch,
    ) -> Result<AgentCall, Halt> {
        let (name, limit) = (format!("{}.{}", briefing.stage, briefing.attempt), self.harness().spec.limits.attempt);
        let request = AgentRequest {
            name: &name,
            stage: briefing.stage,
            attempt: briefing.attempt,
            purpose,
            agent: briefing.agent,
            limit,
            patch,
        };
        self.call(&request, || self.prompt(stage, briefing))
    }

    /// What stands of `changes`, and the paths of what does not. After a green baseline, changed checks stand until a
    /// person has seen them.
    fn artifact_of(&self, changes: &Patch) -> Result<(Patch, Vec<String>), Error> {
        let is_green = self.session.baseline.get().is_some_and(|baseline| baseline.is_green());
        Ok(self.session.environment.checks.split(changes, self.record())?.into_artifact(is_green))
    }

    /// Where G2 runs commands on a folder, a reply alone is none.
    fn is_artifact(&self, patch: &Patch, reply: &str) -> bool {
        !patch.is_empty() || self.session.baseline.get().is_none() && !reply.trim().is_empty()
    }

    /// Adds the workspace's changes to an answer's call, and fails the call where they make no artifact.
    pub(super) fn collect_artifact(&self, call: &mut AgentCall, earlier: &Patch) -> Result<(), Halt> {
        let spec = &self.harness().spec.stages.answer;
        self.screen_reply(call);
        match self.scan()? {
            Ok(changes) => (call.patch, call.discarded) = self.artifact_of(&changes)?,
            Err(error) => {
                let failures: Vec<String> = call.failure.take().into_iter().chain([error]).collect();
                call.failure = Some(format!("{}\nAll changes of this attempt were dropped.", failures.join("\n")));
                call.patch = earlier.clone();
            }
        }
        call.warnings = self.scan_notes();
        let replied = !call.output.trim().is_empty();
        if let Some(path) = spec.output.as_deref().filter(|_| replied && call.failure.is_none()) {
            let (path, hash) = (RelPath::new(path).map_err(Error::input)?, self.record().put(call.output.as_bytes())?);
            let before = self.start().get(path.as_str());
            let after = Some(Entry {
                mode: before.map(|entry| entry.mode).filter(|mode| *mode != Mode::Link).unwrap_or(Mode::File),
                hash,
            });
            call.patch.0.remove(&path);
            call.patch.0.extend((before != after).then_some((path, Change { before, after })));
        }
        if call.failure.is_none() && !spec.allow_empty && !self.is_artifact(&call.patch, &call.output) {
            if self.session.baseline.get().is_some() {
                call.failure = Some(match call.discarded.is_empty() {
                    true => "the agent changed no file, so the gates had nothing to judge".into(),
                    false => "the agent changed only existing checks or protected files".into(),
                });
            } else {
                call.failure = Some("the agent gave no reply and changed no file".into());
            }
        }
        Ok(())
    }

    /// The first candidate to pass ends the others. Where none passes, the one that passed the most checks goes on.
    fn side_by_side(
        &self,
        count: u32,
        candidate: &(dyn Fn(&Self) -> Result<Attempt, Halt> + Sync),
    ) -> Result<Race, Halt> {
        self.leave();
        let (rest, winner, span) = (self.cancel.child(), OnceLock::new(), tracing::Span::current());
        let lane = |number: u32| {
            let (_span, context) = (span.enter(), self.fork(number, rest.clone()));
            let tried = candidate(&context);
            if tried.as_ref().is_ok_and(Attempt::passed) && winner.set(number).is_ok() {
                rest.end(Halt::Stopped("another candidate passed first".into()));
            }
            context.say(Activity::Done);
            let notes = lock(&context.notes).clone();
            tried.map(|tried| (Race { candidate: number, tried, notes }, context.clock.read()))
        };
        let ends: Vec<_> = std::thread::scope(|threads| {
            let lanes: Vec<_> = (1..=count).map(|number| threads.spawn(move || lane(number))).collect();
            lanes.into_iter().map(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        let counted =
            ends.into_iter().zip(1..).filter(|(_, number)| winner.get().is_none_or(|winner| winner == number));
        let ends = counted.map(|(end, _)| end).collect::<Result<Vec<_>, Halt>>()?;
        if let Some((_, slowest)) = ends.iter().max_by(|left, right| left.1.total_s().total_cmp(&right.1.total_s())) {
            self.clock.set(*slowest);
        }
        let merit = |race: &Race| {
            let Attempt { answer, checks } = &race.tried;
            let open = answer.failure.is_none() && crate::gate::is_undecided_at_worst(checks);
            (open, answer.failure.is_none(), checks.iter().filter(|check| check.passed).count())
        };
        ends.into_iter().map(|(race, _)| race).rev().max_by_key(merit).ok_or(Halt::Interrupted)
    }
}
