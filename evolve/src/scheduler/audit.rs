//! The watch on the yardstick: whether the gates and tasks that studies trust still measure what people want.
//! What it finds goes to a person, since the loop may change neither.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pipe_engine::gate::Gate;
use pipe_engine::harness::Harness;
use pipe_engine::memory::terms;
use pipe_engine::record::{Record, Status, StoredRun};
use pipe_engine::tasks::{self, Task};
use pipe_host::{Result, text};
use serde::Serialize;

use super::reviews::Reviews;
use crate::settings::Settings;

/// People must have overruled the gates this often, and in this share of their decisions.
const OVERRULED: (usize, f64) = (2, 0.1);
/// A criterion that has passed this often and never failed is suspect.
const UNFAILING: usize = 20;
/// This many of the latest signals, and this share of them, must be unlike any task.
const UNLIKE: (usize, f64) = (3, 0.25);
const SIGNALS: usize = 40;
/// Two texts are alike where they share this part of the shorter one's words.
const ALIKE: f64 = 0.3;
const WORDS: usize = 64;
const EXAMPLES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditFinding {
    PassesWhatPeopleReject,
    NeverFails,
    UnlikeAnyTask,
    UnreadableTasks,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub kind: AuditFinding,
    pub summary: String,
    /// Some runs that show it.
    pub runs: Vec<String>,
}

/// `runs` are the latest real ones, newest first.
pub(super) fn watch(record: &Record, harness: &Harness, runs: &[StoredRun], reviews: &Reviews) -> Result<Vec<Finding>> {
    let gates = [Gate::G1, Gate::G2];
    let mut found = Vec::from_iter(gates.into_iter().filter_map(|gate| overruled(reviews, gate)));
    found.extend(gates.into_iter().flat_map(|gate| unfailing(harness, reviews, gate)));
    if let Some(file) = Settings::of(harness)?.tasks {
        match tasks::read(&harness.resolve(&file)) {
            Ok(tasks) => found.extend(unlike(record, runs, &tasks, &file)?),
            Err(error) => {
                found.push(Finding { kind: AuditFinding::UnreadableTasks, summary: error.to_string(), runs: vec![] })
            }
        }
    }
    Ok(found)
}

fn reaches(part: usize, whole: usize, (fewest, share): (usize, f64)) -> bool {
    part >= fewest && part as f64 >= share * whole as f64
}

fn overruled(reviews: &Reviews, gate: Gate) -> Option<Finding> {
    let passed = Vec::from_iter(reviews.at(gate).filter(|ruling| ruling.gates_passed));
    let rejected = Vec::from_iter(passed.iter().filter(|ruling| !ruling.decision.approved));
    let example = text::headline(rejected.first()?.decision.reason.as_deref().unwrap_or("no reason given"), 100);
    let (count, of) = (rejected.len(), passed.len());
    let mut runs = Vec::from_iter(rejected.iter().map(|ruling| ruling.run.clone()));
    runs.dedup();
    runs.truncate(EXAMPLES);
    let summary = format!(
        "People rejected {count} of {of} that {gate} had passed, such as \"{example}\". Studies ask no person: \
         add a criterion for what they object to."
    );
    reaches(count, of, OVERRULED).then_some(Finding { kind: AuditFinding::PassesWhatPeopleReject, summary, runs })
}

fn unfailing<'a>(harness: &'a Harness, reviews: &'a Reviews, gate: Gate) -> impl Iterator<Item = Finding> + 'a {
    harness.on().flat_map(move |slot| slot.block.criteria(gate)).filter_map(move |criterion| {
        let (tally, name) = (reviews.criterion(gate, &criterion.name), text::headline(&criterion.name, 60));
        let summary =
            format!("`{name}` at {gate} has passed {} times and never failed: check that it can.", tally.passes);
        let finding = Finding { kind: AuditFinding::NeverFails, summary, runs: Vec::new() };
        (tally.passes >= UNFAILING && tally.failures == 0).then_some(finding)
    })
}

fn unlike(record: &Record, runs: &[StoredRun], tasks: &[Task], file: &str) -> Result<Option<Finding>> {
    let (known, mut seen, mut strangers) = (Vocabulary::of(tasks), BTreeSet::new(), Vec::new());
    for run in runs.iter().filter(|run| run.report.status != Status::Skipped).take(SIGNALS) {
        if seen.insert(run.inputs.task)
            && !known.has_one_like(&record.sealed().redacted::<Task>(run.inputs.task)?.signal)
        {
            strangers.push(&run.report);
        }
    }
    let Some(example) = strangers.first().filter(|_| reaches(strangers.len(), seen.len(), UNLIKE)) else {
        return Ok(None);
    };
    let (count, of, example) = (strangers.len(), seen.len(), text::headline(&example.title, 80));
    let summary = format!(
        "{count} of the last {of} signals are unlike any task in {file}, such as \"{example}\". Studies do not \
         measure that work: add tasks like it."
    );
    let runs = strangers.iter().take(EXAMPLES).map(|report| report.id.clone()).collect();
    Ok(Some(Finding { kind: AuditFinding::UnlikeAnyTask, summary, runs }))
}

/// The words of the tasks.
struct Vocabulary {
    tasks_by_word: HashMap<String, Vec<usize>>,
    sizes: Vec<usize>,
}

impl Vocabulary {
    fn of(tasks: &[Task]) -> Self {
        let mut known = Self { tasks_by_word: HashMap::new(), sizes: Vec::new() };
        for (index, words) in tasks.iter().map(|task| words(&task.signal)).enumerate() {
            known.sizes.push(words.len());
            words.into_iter().for_each(|word| known.tasks_by_word.entry(word).or_default().push(index));
        }
        known
    }

    fn has_one_like(&self, signal: &str) -> bool {
        let (words, mut shared) = (words(signal), BTreeMap::<usize, f64>::new());
        let tasks = words.iter().filter_map(|word| self.tasks_by_word.get(word)).flatten();
        tasks.for_each(|task| *shared.entry(*task).or_default() += 1.0);
        words.is_empty()
            || shared.iter().any(|(task, shared)| *shared >= ALIKE * words.len().min(self.sizes[*task]) as f64)
    }
}

/// Numbers are left out: two texts are not alike for both having a 3.
fn words(text: &str) -> Vec<String> {
    let telling = |word: &String| terms::has_substance(word) && !word.chars().all(char::is_numeric);
    terms::of(text, WORDS, 0).into_iter().filter(telling).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_like_a_task_by_its_words_of_substance() {
        let tasks = ["Fix the date parser for leap years", "Add retries to the 3 HTTP clients"].map(Task::from_signal);
        let signals = ["parseDate fails in a leap year", "retry http calls", "Translate the 3 pages for the French"];
        assert_eq!(signals.map(|signal| Vocabulary::of(&tasks).has_one_like(signal)), [true, true, false]);
    }
}
