//! Running a gate: its criteria, the blocks' own checks, and last its judges.

use std::fs;
use std::time::Duration;

use super::Scope;
use super::calls::{Purpose, Request};
use super::prompt::Prompt;
use super::steps::GateResult;
use crate::agent::Agent;
use crate::blobs::Blobs;
use crate::criteria::judge::{self, Ruling};
use crate::criteria::{self, Criterion, Test, junit};
use crate::error::{Context, Halt, Result};
use crate::gate::{self, Check, Gate, Review};
use crate::harness::Slot;
use crate::process::{Command, Shell};
use crate::progress::Activity;
use crate::record::StepKind;
use crate::text;
use crate::time::Span;
use crate::workspace::{self, Entry, Patch, Side};

/// How much of a check's output goes to the next prompt. More is kept in the record, as the check's log.
const OUTPUT_BYTES: usize = 8000;

/// What a command criterion found.
#[derive(Default)]
pub struct Measured {
    pub score: Option<f64>,
    pub tests: Option<junit::Ran>,
}

impl<'a> Scope<'a> {
    /// The blocks of a trial's yardstick that guard the user, and that the trial has off.
    pub(super) fn yardstick(&self) -> impl Iterator<Item = &'a Slot> {
        let harness = self.harness();
        let slots = self.session.order.yardstick.iter().flat_map(|yardstick| yardstick.on());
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
        if let Some(command) = self.task().check.clone().filter(|_| checks.iter().all(|check| check.passed)) {
            let files = self.start().patched(review.patch).edit(self.scripts_at_start(&command));
            let files = match self.task().lay_hidden(&files, self.record())? {
                Ok(files) => self.start().diff(&files),
                Err(cause) => {
                    checks.push(self.conclude(Check { verifies: true, ..Check::new("check", Err(cause)) })?);
                    return Ok(checks);
                }
            };
            let criterion = Criterion { name: "check".into(), timeout: None, test: Test::Run { command, junit: None } };
            checks.push(self.command_check(&criterion, &self.gate_shell(review, &files)?)?);
        }
        Ok(checks)
    }

    /// A task's check runs its script as the task began with it. To protect the script openly would name the check.
    fn scripts_at_start(&self, command: &str) -> impl Iterator<Item = (workspace::RelPath, Option<Entry>)> {
        let output = self.harness().spec.stages.answer.output.as_deref();
        criteria::scripts::scripts(command).into_iter().filter_map(move |script| match script {
            criteria::scripts::Script::InWorkspace(path) if Some(path.as_str()) != output => {
                self.start().get(path.as_str()).map(|entry| (path, Some(entry)))
            }
            _ => None,
        })
    }

    /// What `slots` have for the gate `like`.
    fn checks(&self, slots: Vec<&Slot>, review: &Review<'_>, like: Gate) -> Result<Vec<Check>, Halt> {
        // A rebuild is judged afterwards: here the tests are missing, and feedback would give the checks away.
        let criteria: Vec<&Criterion> =
            slots.iter().flat_map(|slot| slot.block.criteria(like)).filter(|_| !self.rebuilds()).collect();
        let _span = (!criteria.is_empty())
            .then(|| tracing::info_span!("gate", name = %review.gate, attempt = review.attempt).entered());
        let (mut checks, mut shell) = (Vec::new(), None);
        for criterion in &criteria {
            let outcome = match &criterion.test {
                Test::Matches(pattern) => criteria::matches(pattern, review.text),
                Test::Schema(schema) => criteria::fits(schema, review.text),
                Test::Judge { .. } => continue,
                Test::Run { .. } | Test::Score { .. } => {
                    self.say(Activity::Doing(&format!("{}: {}", review.gate, self.strike(&criterion.name))));
                    // Laid once, so that one command can test what the one before it built.
                    let laid = match shell.take() {
                        Some(laid) => laid,
                        None => self.gate_shell(review, review.patch)?,
                    };
                    checks.push(self.command_check(criterion, shell.insert(laid))?);
                    continue;
                }
            };
            checks.push(self.conclude(Check { verifies: true, ..Check::new(&criterion.name, outcome) })?);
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

    /// Lays the starting files and `files`, and the inputs that criteria are given.
    pub(super) fn gate_shell(&self, review: &Review<'_>, files: &Patch) -> Result<Shell, Halt> {
        let stage = match review.gate {
            Gate::Admit | Gate::G1 => "question",
            Gate::G2 | Gate::Final => self.answer_stage(),
            Gate::G3 => "understand",
        };
        let (mut shell, inputs) =
            self.enter(files, Side::Gate, stage, review.attempt, |workspace| Ok(workspace.inputs().to_owned()))?;
        let (diff, task) = (workspace::diff(review.patch, self.record())?, self.task().visible().to_string());
        let given = [
            ("PIPE_SIGNAL_FILE", "signal.txt", self.task().signal.as_bytes()),
            ("PIPE_OUTPUT_FILE", "output.txt", review.text.as_bytes()),
            ("PIPE_DIFF_FILE", "artifact.diff", &diff),
            ("PIPE_TASK_FILE", "task.json", task.as_bytes()),
        ];
        for (variable, name, content) in given {
            let path = inputs.join(name);
            fs::write(&path, content).at("write", &path)?;
            shell.set(variable, path);
        }
        Ok(shell)
    }

    pub(super) fn timeout(&self, criterion: &Criterion) -> Span {
        criterion.timeout.unwrap_or(self.harness().spec.limits.gate)
    }

    fn command_check(&self, criterion: &Criterion, shell: &Shell) -> Result<Check, Halt> {
        let (check, _) = self.run_criterion(criterion, shell, self.time_for(self.timeout(criterion))?)?;
        if !check.passed {
            // One that the run's own limit cut short says nothing about the artifact.
            self.check_time()?;
        }
        Ok(self.conclude(check)?)
    }

    /// Runs a `run` or `score` criterion.
    pub(super) fn run_criterion(
        &self,
        criterion: &Criterion,
        shell: &Shell,
        limit: Duration,
    ) -> Result<(Check, Measured), Halt> {
        let (line, key) = (criterion.command().unwrap_or_default(), criterion.key());
        let (report, better) = match &criterion.test {
            Test::Run { junit, .. } => (junit.as_ref(), None),
            Test::Score { better, .. } => (None, Some(*better)),
            _ => (None, None),
        };
        let cleared = report.map(|path| junit::clear(&shell.dir, path));
        let done = shell
            .run_check(if better.is_some() { Command::shell(line) } else { Command::shell(line).merged() }, limit)?;
        let report = report.zip(cleared).map(|(path, cleared)| cleared.and_then(|()| junit::read(&shell.dir, path)));
        let score = better.and_then(|_| criteria::last_number(&done.stdout)).filter(|_| done.exit.succeeded());
        let baseline = self.session.baseline.get();
        let outcome = match (&report, better) {
            _ if !done.exit.succeeded() => Err(format!("the command {}", done.exit)),
            (Some(Ok(report)), _) => report.judge(baseline.and_then(|baseline| baseline.tests.get(&key))),
            (Some(Err(fault)), _) => Err(fault.clone()),
            (None, Some(better)) => {
                better.judge(score, baseline.and_then(|baseline| baseline.scores.get(&key).copied()))
            }
            (None, None) => Ok(String::new()),
        };
        let mut check = Check { verifies: true, ..Check::new(&criterion.name, outcome) };
        let hint = if check.passed {
            None
        } else {
            self.hint_at_sandbox(&done.stdout).or_else(|| self.hint_at_sandbox(&done.stderr))
        };
        let remarks = [Some(check.output.as_str()), hint]
            .into_iter()
            .flatten()
            .filter(|remark| !remark.is_empty())
            .map(|remark| format!("[{remark}]"));
        let printed = [done.stderr, done.stdout].map(|printed| printed.trim_end().to_owned());
        check.output =
            printed.into_iter().filter(|printed| !printed.is_empty()).chain(remarks).collect::<Vec<_>>().join("\n");
        Ok((check, Measured { score, tests: report.and_then(Result::ok).map(|report| report.ran) }))
    }

    fn judge(
        &self,
        criterion: &Criterion,
        index: usize,
        rubric: &str,
        agent: &dyn Agent,
        review: &Review<'_>,
    ) -> Result<Check, Halt> {
        let (name, limit) = (format!("{}.judge.{index}", review.name()), self.timeout(criterion));
        let request = Request {
            name: &name,
            stage: "judge",
            attempt: review.attempt,
            purpose: Purpose::Aside,
            agent,
            limit,
            patch: &judge::without_instructions(review.patch, agent),
        };
        let call = self.call(&request, || {
            let diff = String::from_utf8_lossy(&workspace::diff(review.patch, self.record())?).into_owned();
            let exhibits: &[(&str, &str)] = match review.gate {
                Gate::Admit => &[("The signal to judge", review.text)],
                Gate::G1 => &[("The signal", review.question), ("The question to judge", review.text)],
                Gate::G2 | Gate::Final => &[
                    ("The task", review.question),
                    ("The reply to judge", review.text),
                    ("The changes to judge", &diff),
                ],
                Gate::G3 => &[
                    ("The task", review.question),
                    ("The changes", &diff),
                    ("The person's explanation, to judge", review.text),
                ],
            };
            Ok(Prompt::plain(&self.strike(&judge::prompt(rubric, exhibits))))
        })?;
        let ruling = call.failure.is_none().then(|| judge::ruling(&call.output)).flatten();
        let outcome = match (ruling, call.failure) {
            (Some(Ruling::Pass), _) => Ok(call.output),
            (Some(_), _) => Err(call.output),
            (None, Some(failure)) => Err(format!("the judge failed: {failure}")),
            (None, None) => {
                Err(format!("{}\n[the judge did not end with PASS, FAIL or UNSURE]", call.output.trim_end()))
            }
        };
        Ok(Check { verifies: true, unsure: ruling == Some(Ruling::Unsure), ..Check::new(&criterion.name, outcome) })
    }

    /// Strikes out secrets, and moves a long output to the record.
    pub(super) fn tidy(&self, mut check: Check) -> Result<Check> {
        (check.name, check.output) = (self.strike(&check.name), self.strike(&check.output));
        if check.output.len() > OUTPUT_BYTES {
            check.log = Some(self.record().put(check.output.as_bytes())?);
            check.output = text::excerpt(&check.output, OUTPUT_BYTES).into_owned();
        }
        Ok(check)
    }

    fn conclude(&self, check: Check) -> Result<Check> {
        let check = self.tidy(check)?;
        self.say(Activity::Checked { name: &check.name, passed: check.passed, output: &check.output });
        Ok(check)
    }
}
