//! G2's commands on up to four trees, which together show whether a change has mended something.
//!
//! 1. The starting files: the baseline.
//! 2. The agent's source, with the checks as they stood. It must pass.
//! 3. The whole artifact, where it has checks. It must pass.
//! 4. The agent's checks alone, where the baseline gave no evidence. It should fail.

use pipe_host::files::Patch;
use pipe_host::{Halt, Result, text};

use super::commands::{self, Against, Measured, Obstacle, cannot_run};
use super::steps::Baseline;
use super::{RunContext, baseline, evidence};
use crate::checks::Layers;
use crate::criteria::assess::{FailureKind, list};
use crate::criteria::{Criterion, Test};
use crate::gate::{ChangedChecks, Check, Review};

/// How many lines of changed checks a person is shown before the patch.
const SHOWN_LINES: usize = 40;
/// How many names of fixed tests a check keeps.
const MOST_FIXED: usize = 1000;

/// One review of an artifact.
struct Trees<'a> {
    context: &'a RunContext<'a>,
    criteria: &'a [&'a Criterion],
    review: &'a Review<'a>,
    baseline: Option<&'a Baseline>,
    layers: Layers,
    /// Tests may be gone from the source's tree, as the user or the task's hidden tests allow.
    source_may_lose_tests: bool,
}

/// A check for each of `criteria`, and one more where a person has to decide on changed checks.
pub(super) fn judge_trees(
    context: &RunContext<'_>,
    criteria: &[&Criterion],
    review: &Review<'_>,
) -> Result<Vec<Check>, Halt> {
    let mut layers = context.session.environment.checks.split(review.patch, context.record())?;
    let baseline = context.baseline.as_deref();
    let hidden = if context.session.request.attended { Vec::new() } else { context.task().hidden_paths() };
    let is_replaced = |path: &str| hidden.iter().any(|hidden| hidden == path);
    let replaced = review.patch.0.iter().filter(|(path, change)| change.before.is_some() && is_replaced(path.as_str()));
    let replaced = Vec::from_iter(replaced.map(|(path, change)| (path.clone(), *change)));
    let source_may_lose_tests = layers.edits_allowed_tests || !replaced.is_empty();
    layers.source.0.extend(replaced);
    // Where there were no tests, none can be bent, and the agent's own are all that a gate can run.
    if baseline.is_none() && context.session.environment.checks.test_places().is_empty() {
        layers.source = review.patch.clone();
    }
    Trees { context, criteria, review, baseline, layers, source_may_lose_tests }.judge()
}

fn all_passed(tree: &[Measured]) -> bool {
    tree.iter().all(|measured| measured.check.passed)
}

fn checks_of(tree: Vec<Measured>, remark: Option<&str>) -> Vec<Check> {
    let mut checks = Vec::from_iter(tree.into_iter().map(|measured| measured.check));
    for check in checks.iter_mut().filter(|check| !check.passed) {
        check.output.extend(remark.map(|remark| format!("\n[{remark}]")));
    }
    checks
}

impl Trees<'_> {
    fn judge(&self) -> Result<Vec<Check>, Halt> {
        let is_green = self.baseline.is_some_and(Baseline::is_green);
        let asks_a_person = is_green && self.context.session.request.attended;
        // With no change to the source, tree 2 is the baseline.
        let runs_source = self.has_checks() && !(is_green && self.layers.source.is_empty());
        let old = if runs_source { self.source_tree()? } else { Vec::new() };
        if !(all_passed(&old) || asks_a_person && !self.layers.edited.is_empty()) {
            return Ok(self.bent(old));
        }
        let is_altered = is_green && !(self.layers.altered.is_empty() && all_passed(&old));
        let whole = self.artifact_tree(is_altered, "")?;
        if !all_passed(&whole) {
            return Ok(checks_of(whole, None));
        }
        // Retries and rival candidates would harvest a flaky gate.
        if self.review.attempt > 1 || self.context.candidate.is_some() {
            let again = self.artifact_tree(is_altered, ", a second time")?;
            if !all_passed(&again) {
                return Ok(checks_of(again, Some("it passed once and then failed on the same files, so it is flaky")));
            }
        }
        let mut checks = self.with_evidence(&whole)?;
        checks.extend((asks_a_person && is_altered).then(|| self.changed_checks(old)));
        Ok(checks)
    }

    fn has_checks(&self) -> bool {
        self.layers.source != *self.review.patch
    }

    fn run(&self, files: &Patch, may_lose_tests: bool, label: &str) -> Result<Vec<Measured>, Halt> {
        let against = if may_lose_tests { Against::BaselineLessRemovedTests } else { Against::Baseline };
        baseline::warm_caches(self.context)?;
        let mut tree = commands::run_on(self.context, files, self.criteria, self.review, against, label)?;
        for (criterion, measured) in self.criteria.iter().zip(&mut tree) {
            match (self.baseline, &measured.obstacle) {
                // No baseline has tried it, and the agent's own code did not start the program.
                (None, Some(Obstacle::Missing(program))) if !program.contains(['/', '.']) => {
                    return Err(cannot_run(&criterion.name, &Obstacle::Missing(program.clone())));
                }
                // Its runner never could be read to the end, so there is only the exit code.
                (Some(baseline), _)
                    if measured.failure == Some(FailureKind::EndedEarly)
                        && baseline::starting_check(self.context, criterion).is_some_and(|check| check.passed)
                        && !baseline.results.contains_key(&criterion.key()) =>
                {
                    measured.pass_on_exit_code();
                }
                _ => {}
            }
        }
        Ok(tree)
    }

    /// Tree 2. What only the new tests can supply is left for tree 3 to demand.
    fn source_tree(&self) -> Result<Vec<Measured>, Halt> {
        let mut tree = self.run(&self.layers.source, self.source_may_lose_tests, ", with the checks as they stood")?;
        for (criterion, measured) in self.criteria.iter().zip(&mut tree) {
            let was_untested = self.baseline.is_some_and(|baseline| baseline.untested.contains(&criterion.name));
            measured.check.passed |= match measured.failure {
                Some(FailureKind::NoTests) => was_untested,
                failure => failure == Some(FailureKind::LowCoverage),
            };
        }
        Ok(tree)
    }

    fn artifact_tree(&self, is_altered: bool, label: &str) -> Result<Vec<Measured>, Halt> {
        self.run(self.review.patch, is_altered || self.source_may_lose_tests, label)
    }

    /// The failures of tree 2, and what it left out.
    fn bent(&self, old: Vec<Measured>) -> Vec<Check> {
        let differs = |path: &String| self.layers.source.0.get(&**path) != self.review.patch.0.get(&**path);
        let paths = Vec::from_iter(self.review.patch.paths().into_iter().filter(differs));
        let mut checks =
            checks_of(old, Some(&format!("this ran without the changes to the checks in {}", list(&paths))));
        checks.iter_mut().filter(|check| !check.passed).for_each(|check| check.left_out.clone_from(&paths));
        checks
    }

    fn changed_checks(&self, old: Vec<Measured>) -> Check {
        let mut lines = Vec::new();
        for alteration in &self.layers.altered {
            lines.push(alteration.path.clone());
            lines.extend(alteration.lines.iter().map(|line| format!("  {}", text::printable(line))));
        }
        if lines.len() > SHOWN_LINES {
            let more = lines.split_off(SHOWN_LINES).len();
            lines.push(format!("and {}", text::count(more, "more line")));
        }
        let broken = old.into_iter().map(|measured| measured.check).filter(|check| !check.passed);
        let broken = Vec::from_iter(
            broken.map(|check| format!("`{}` fails with the checks as they stood: {}", check.name, check.cause())),
        );
        let changed = ChangedChecks { paths: self.layers.edited.clone(), breaks_old_tests: !broken.is_empty() };
        let cause = format!("the agent changed existing checks in {}", list(&changed.paths));
        let check = Check::new("changed checks", Err([lines, broken].concat().join("\n")));
        Check { unsure: true, cause: Some(cause), changed: Some(changed), ..check }
    }

    /// The checks of the artifact's tree, each with what its pass shows.
    fn with_evidence(&self, whole: &[Measured]) -> Result<Vec<Check>, Halt> {
        let mut found = self.gone_since_baseline(whole)?;
        let has_any = |found: &[evidence::Found]| found.iter().any(evidence::Found::is_evidence);
        // A task's own check is evidence enough.
        if !has_any(&found) && self.baseline.is_some() && !self.context.task().has_check() {
            for (known, new) in found.iter_mut().zip(self.shown_by_new_checks(whole)?) {
                if new.is_evidence() || *known == evidence::Found::Green {
                    *known = new;
                }
            }
        }
        let allows_green = self.context.allows_green() && !has_any(&found);
        let mut checks = Vec::new();
        for ((criterion, measured), mut found) in self.criteria.iter().zip(whole).zip(found) {
            if found.rests_on_exit_code(measured, allows_green)
                && let Some(command) = criterion.command()
                && let Some((path, line)) = self.context.session.environment.checks.shortcut(
                    &self.layers.source,
                    command,
                    self.context.record(),
                )?
            {
                found = evidence::Found::Shortcut { path, line };
            }
            let mut check = found.into_check(measured.check.clone(), allows_green);
            check.fixed.truncate(MOST_FIXED);
            checks.push(check);
        }
        Ok(checks)
    }

    /// What failed in tree 1, twice.
    fn gone_since_baseline(&self, whole: &[Measured]) -> Result<Vec<evidence::Found>, Halt> {
        let Some(baseline) = self.baseline else {
            return Ok(whole.iter().map(|_| evidence::Found::FromNothing).collect());
        };
        let again = if baseline.is_green() { None } else { Some(baseline::repeat(self.context)?) };
        let each = |(criterion, now): (&&Criterion, &Measured)| {
            let failed = baseline::starting_check(self.context, criterion).is_some_and(|check| !check.passed);
            match &again {
                Some(again) if failed && !baseline.untested.contains(&criterion.name) => {
                    evidence::since_baseline(criterion, [baseline, again], now)
                }
                _ => evidence::Found::Green,
            }
        };
        Ok(self.criteria.iter().zip(whole).map(each).collect())
    }

    /// What fails in tree 4.
    fn shown_by_new_checks(&self, whole: &[Measured]) -> Result<Vec<evidence::Found>, Halt> {
        let checks = &self.layers.checks;
        let run = |label| self.run(checks, true, label);
        // With no checks, tree 4 is the baseline. With nothing else, it is tree 3.
        let alone =
            if checks.is_empty() || checks == self.review.patch { None } else { Some(run(", without the fix")?) };
        let read = |alone: Option<&[Measured]>| -> Vec<evidence::Found> {
            let each = |(place, (criterion, now)): (usize, (&&Criterion, &Measured))| match &criterion.test {
                Test::Run { known_failures, .. } => evidence::of_new_checks(&evidence::Runs {
                    before: self.baseline.and_then(|baseline| baseline.results.get(&criterion.key())),
                    alone: alone.and_then(|alone| alone.get(place)).filter(|alone| alone.check.exit.is_some()),
                    now,
                    known_failures,
                    tests_new_code: self.layers.tests_new_code,
                }),
                _ => evidence::Found::Green,
            };
            self.criteria.iter().zip(whole).enumerate().map(each).collect()
        };
        let first = read(alone.as_deref());
        if first.iter().any(evidence::Found::names_new_tests) || !first.iter().any(evidence::Found::is_evidence) {
            return Ok(first);
        }
        // No new test is known to be the cause, so it could be an old one's bad luck.
        let second = read(Some(&run(", without the fix, a second time")?));
        Ok(first.into_iter().zip(second).map(|(first, second)| first.confirmed_by(&second)).collect())
    }
}
