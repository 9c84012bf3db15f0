//! Running a gate: its criteria, the blocks' own checks, and last its judges.

use super::RunContext;
use super::commands::{Against, Obstacle, cannot_run};
use super::evidence::Found;
use super::steps::{Baseline, GateResult};
use crate::criteria::{self, Criterion, Test};
use crate::gate::{self, Check, Gate, Review};
use crate::harness::Slot;
use crate::progress::Activity;
use crate::record::StepKind;
use pipe_host::files::Blobs;
use pipe_host::{Halt, Result, text};

/// How much of a check's output goes to the next prompt. More is kept in the record, as the check's log.
const OUTPUT_BYTES: usize = 8000;
/// What a task's own check is called.
pub const TASK_CHECK: &str = "check";

impl<'a> RunContext<'a> {
    /// The blocks of a trial's yardstick that guard the user, and that the trial has off.
    pub(super) fn yardstick(&self) -> impl Iterator<Item = &'a Slot> {
        let harness = self.harness();
        let slots = self.session.request.yardstick.iter().flat_map(|yardstick| yardstick.on());
        slots.filter(move |slot| slot.block.guards() && harness.on().all(|own| own.name != slot.name))
    }

    /// One recorded step, which is left out where nothing looked.
    pub fn run_gate(&self, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        if let Some(result) = self.recall::<GateResult>(&review.name())? {
            return Ok(result.checks);
        }
        let began = self.clock.read();
        let checks = if review.gate == Gate::Final {
            self.last_checks(review)?
        } else {
            self.checks(self.harness().on().collect(), review, review.gate)?
        };
        let result = GateResult { gate: review.gate, attempt: review.attempt, candidate: self.candidate, checks };
        if !result.checks.is_empty() {
            self.write(self.ended(StepKind::Gate, &review.name(), began, &result)?)?;
        }
        Ok(result.checks)
    }

    fn last_checks(&self, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        let mut checks = self.checks(self.yardstick().collect(), review, Gate::G2)?;
        if let Some(command) = self.task().check.as_ref().filter(|_| checks.iter().all(|check| check.passed)) {
            checks.push(self.conclude(self.task_check(command, review)?)?);
        }
        Ok(checks)
    }

    /// It runs on the agent's source, with the checks as they stood and the task's hidden files over them. The files
    /// that it runs are found only now, since to protect them openly would name the check.
    fn task_check(&self, command: &str, review: &Review<'_>) -> Result<Check, Halt> {
        let checks = self.session.environment.checks.with_command(command, self.record())?;
        let layers = checks.split(review.patch, self.record())?;
        let is_green = self.session.baseline.get().is_some_and(|baseline| Baseline::is_green(baseline));
        let is_approved = is_green && self.session.request.attended && !layers.altered.is_empty();
        let is_whole = is_approved
            && self.session.environment.checks.split(review.patch, self.record())?.altered == layers.altered
            || self.start().is_empty() && self.task().hidden.is_empty();
        let source = if is_whole { review.patch } else { &layers.source };
        let files = match self.task().with_hidden(&self.start().patched(source), self.record())? {
            Ok(files) => self.start().diff(&files),
            Err(cause) => return Ok(Check::new(TASK_CHECK, Err(cause))),
        };
        let criterion = Criterion::run(TASK_CHECK, command);
        let measured = self.run_on(&files, &[&criterion], review, Against::Nothing, "")?.remove(0);
        if let Some(obstacle @ Obstacle::Missing(program)) = &measured.obstacle
            && !program.contains(['/', '.'])
        {
            return Err(cannot_run(TASK_CHECK, obstacle));
        }
        if !measured.check.passed {
            let left_out = layers.edited.into_iter().filter(|_| !is_whole).collect();
            return Ok(Check { left_out, ..measured.check });
        }
        let mut source = source.clone();
        source.0.retain(|path, _| !self.task().hidden.contains_key(path));
        let shortcut =
            if measured.has_passed_every_test() { None } else { checks.shortcut(&source, command, self.record())? };
        Ok(match shortcut {
            Some((path, line)) => Found::Shortcut { path, line }.into_check(measured.check, false),
            None => Check { verifies: true, shows: Some("the task's check passes".into()), ..measured.check },
        })
    }

    /// What `slots` have for the gate `like`.
    fn checks(&self, slots: Vec<&Slot>, review: &Review<'_>, like: Gate) -> Result<Vec<Check>, Halt> {
        // A rebuild is judged afterwards: here the tests are missing, and feedback would give the checks away.
        let criteria: Vec<&Criterion> =
            slots.iter().flat_map(|slot| slot.block.criteria(like)).filter(|_| !self.rebuilds()).collect();
        let _span = (!criteria.is_empty())
            .then(|| tracing::info_span!("gate", name = %review.gate, attempt = review.attempt).entered());
        let commands = Vec::from_iter(criteria.iter().copied().filter(|criterion| criterion.command().is_some()));
        let mut of_commands = self.command_checks(&commands, review, like)?.into_iter();
        let mut checks = Vec::new();
        for criterion in &criteria {
            let of_reply = |outcome| {
                let shows = Some(format!("the reply passes `{}`", criterion.name));
                Some(Check { verifies: true, shows, ..Check::new(&criterion.name, outcome) })
            };
            let check = match &criterion.test {
                Test::Matches(pattern) => of_reply(criteria::matches(pattern, review.text)),
                Test::Schema(schema) => of_reply(criteria::fits(schema, review.text)),
                Test::Run { .. } | Test::Score { .. } => of_commands.next(),
                Test::Judge { .. } => None,
            };
            checks.extend(check.map(|check| self.conclude(check)).transpose()?);
        }
        for check in of_commands {
            checks.push(self.conclude(check)?);
        }
        for slot in slots {
            for check in slot.block.check(self, &Review { gate: like, ..*review })? {
                checks.push(self.conclude(Check { verifies: false, ..check })?);
            }
        }
        for (index, criterion) in criteria.iter().enumerate() {
            // A judge costs money, and cannot save what has already failed.
            if let Test::Judge { rubric, agent } = &criterion.test
                && gate::is_undecided_at_worst(&checks)
            {
                let agent = &**agent.as_ref().unwrap_or(&self.harness().agent);
                checks.push(self.conclude(self.judge(criterion, index, rubric, agent, review)?)?);
            }
        }
        Ok(checks)
    }

    fn command_checks(&self, commands: &[&Criterion], review: &Review<'_>, like: Gate) -> Result<Vec<Check>, Halt> {
        if commands.is_empty() {
            return Ok(Vec::new());
        } else if like == Gate::G2 {
            return self.run_trees(commands, review);
        }
        let measured = self.run_on(review.patch, commands, review, Against::Nothing, "")?;
        let check = |measured: super::commands::Measured| match &measured.obstacle {
            Some(obstacle) => Err(cannot_run(&measured.check.name, obstacle)),
            None => Ok(Check { verifies: true, ..measured.check }),
        };
        measured.into_iter().map(check).collect()
    }

    /// Strikes out secrets, and moves a long output to the record.
    pub(super) fn tidy(&self, mut check: Check) -> Result<Check> {
        (check.name, check.output) = (self.redact(&check.name), self.redact(&check.output));
        check.cause = check.cause.map(|cause| self.redact(&cause));
        if check.output.len() > OUTPUT_BYTES {
            check.log = Some(self.record().put(check.output.as_bytes())?);
            check.output = text::excerpt(&check.output, OUTPUT_BYTES).into_owned();
        }
        Ok(check)
    }

    fn conclude(&self, check: Check) -> Result<Check> {
        let check = self.tidy(check)?;
        self.say(Activity::Checked { name: &check.name, passed: check.passed, output: check.cause() });
        Ok(check)
    }
}
