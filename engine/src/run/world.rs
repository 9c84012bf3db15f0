//! The real world of the pipe.

use pipe_host::files::Patch;
use pipe_host::{Halt, OrRefused, lock};

use super::baseline::{self, BASELINE};
use super::calls::{self, AgentRequest, Purpose};
use super::steps::{AgentCall, Hold};
use super::{RunContext, artifact, memo, prompt, race, reply, review};
use crate::block::{Briefing, Section};
use crate::gate::{Check, Decision, Gate, Objection, Review};
use crate::harness::Stage;
use crate::pipe::{Answer, Attempt, SubPipeWork, World};
use crate::progress::Activity;
use crate::record::StepKind;
use crate::time::Spent;

/// Stands in a prompt's record where a block's name does, for what a person has said.
const PERSON: &str = "person";

impl World for RunContext<'_> {
    fn now(&self) -> Spent {
        self.clock.read()
    }

    fn try_gates(&self) -> Result<(), Halt> {
        baseline::require_programs(self)?;
        baseline::require_hidden_tests(self)?;
        // The baseline's step comes after the question, and then finds it ready.
        if self.harness().question.is_some() && !memo::has_finished(self, BASELINE) {
            baseline::run_ahead(self)?;
        }
        Ok(())
    }

    fn ask(&self, attempt: u32, feedback: Option<&Objection>) -> Result<String, OrRefused<String, Halt>> {
        let Some(stage) = &self.harness().question else { return Ok(self.task().signal.clone()) };
        let briefing =
            Briefing { stage: "question", attempt, question: &self.task().signal, feedback, agent: &*stage.agent };
        let call = call_stage(self, stage, &briefing, Purpose::Question, &Patch::default())?;
        match (call.failure, call.output.trim()) {
            (Some(failure), _) => Err(OrRefused::Refused(failure)),
            (None, "") => Err(OrRefused::Refused("the agent gave no question".into())),
            (None, question) => Ok(question.to_owned()),
        }
    }

    fn run_baseline(&mut self) -> Result<(), Halt> {
        self.baseline = baseline::find(self)?;
        Ok(())
    }

    fn run_sub_pipes(&mut self, question: &str) -> Result<SubPipeWork, Halt> {
        let mut work = SubPipeWork::default();
        if let Some(draft) = &self.session.request.draft {
            self.sections.push((PERSON.into(), reply::section(draft)));
            return Ok(SubPipeWork { patch: draft.patch.clone(), ..work });
        }
        for slot in self.harness().on().filter(|slot| slot.block.plans()) {
            self.leave();
            let before = self.clock.read();
            let result = slot.block.plan(self, question)?;
            self.clock.set(before + result.spent);
            work.discarded.extend(result.discarded);
            if result.failure.is_some() {
                return Ok(SubPipeWork { failure: result.failure, ..work });
            }
            let (kept, discarded) = artifact::artifact_of(self, &result.patch)?;
            work.discarded.extend(discarded);
            work.reply = work.reply.or(result.reply.filter(|reply| artifact::is_artifact(self, &kept, reply)));
            work.patch.0.extend(kept.0);
            self.sections.extend(result.sections.into_iter().map(|section| (slot.name.clone(), section)));
        }
        Ok(work)
    }

    fn answer(
        &self,
        question: &str,
        attempt: u32,
        patch: &Patch,
        feedback: Option<&Objection>,
    ) -> Result<Answer, Halt> {
        let stage = &self.harness().answer;
        let briefing = Briefing { stage: self.answer_stage(), attempt, question, feedback, agent: &*stage.agent };
        let AgentCall { output, patch, discarded, warnings, failure, question, .. } =
            call_stage(self, stage, &briefing, Purpose::Answer, patch)?;
        if let Some(failure) = &failure {
            self.say(Activity::Checked { name: "the attempt", passed: false, output: failure });
        }
        Ok(Answer { reply: output, patch, discarded, warnings, failure, question })
    }

    fn race(&self, attempt: u32, candidate: &(dyn Fn(&Self) -> Result<Attempt, Halt> + Sync)) -> Result<Attempt, Halt> {
        let count = self.harness().on().map(|slot| slot.block.candidates()).max().unwrap_or(1);
        if count <= 1 {
            return candidate(self);
        }
        let race = memo::step(self, StepKind::Race, &format!("race.{attempt}"), || {
            race::side_by_side(self, count, candidate)
        })?;
        *lock(&self.notes) = race.notes;
        Ok(race.attempt)
    }

    fn review(&self, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        review::run_gate(self, review)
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
            return Ok(memo::recall::<Hold>(self, &name)?
                .map(|hold| memo::recall(self, &hold.decision_key()))
                .transpose()?
                .flatten());
        }
        let (gate, attempt, rules) = (review.gate, review.attempt, self.session.rules());
        let allowed = match gate {
            Gate::G1 => rules.question_attempts.unwrap_or(1),
            Gate::G2 => rules.answer_attempts + self.questions,
            _ => 1,
        };
        let hold = memo::step(self, StepKind::Hold, &name, || {
            Ok(Hold {
                gate,
                attempt,
                reason,
                text: self.redact(review.text),
                patch: review.patch.clone(),
                checks: checks.to_vec(),
                is_question: false,
                is_last: attempt >= allowed,
            })
        })?;
        memo::recall(self, &hold.decision_key())?.map(Some).ok_or(Halt::Waiting(hold.reason))
    }

    fn hear(&mut self, attempt: u32, question: &str) -> Result<(), Halt> {
        let hold = memo::step(self, StepKind::Hold, &format!("hold.question.{attempt}"), || {
            let (reason, text) = (format!("the agent asks: {question}"), question.to_owned());
            Ok(Hold {
                gate: Gate::G2,
                attempt,
                reason,
                text,
                patch: Patch::default(),
                checks: Vec::new(),
                is_question: true,
                is_last: false,
            })
        })?;
        let decision: Decision = memo::recall(self, &hold.decision_key())?.ok_or(Halt::Waiting(hold.reason))?;
        let answer = decision.reason.as_deref().unwrap_or("Decide for yourself.");
        let section = Section::new("Your question", format!("You asked: {question}\n\nA person answers: {answer}"));
        self.sections.push((PERSON.into(), section));
        self.questions += 1;
        Ok(())
    }
}

fn call_stage(
    context: &RunContext<'_>,
    stage: &Stage,
    briefing: &Briefing<'_>,
    purpose: Purpose,
    patch: &Patch,
) -> Result<AgentCall, Halt> {
    let (name, limit) = (format!("{}.{}", briefing.stage, briefing.attempt), context.harness().spec.limits.attempt);
    let request = AgentRequest {
        name: &name,
        stage: briefing.stage,
        attempt: briefing.attempt,
        purpose,
        agent: briefing.agent,
        limit,
        patch,
    };
    calls::call(context, &request, || prompt::assemble(context, stage, briefing))
}
