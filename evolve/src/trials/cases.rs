//! The tasks that trials run on: where they come from, which count as one, and which are held out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pipe_engine::gate::Gate;
use pipe_engine::gc::PAST_RUNS;
use pipe_engine::harness::Harness;
use pipe_engine::record::{Kind, Status};
use pipe_engine::run::Runner;
use pipe_engine::tasks::{self, Split, Task};
use pipe_host::files::{Blobs, Hash};
use pipe_host::{Error, Result, text};
use serde::{Deserialize, Serialize};

use crate::settings::Settings;

/// A task, with its place in the evidence.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Case {
    pub task: Task,
    /// The files that a past run started from. `None`: today's, or those of the task's `base`.
    pub source: Option<Hash>,
    /// Names the task by its content, so that it is known again in a later study.
    pub key: String,
    /// Cases of one unit count once as evidence: a `group`, or else one task.
    pub unit: String,
    pub held_out: bool,
}

/// The tasks of a harness's outer loop.
#[derive(Debug, Clone)]
pub struct Cases {
    pub all: Vec<Case>,
    /// The tasks file as the harness names it. `None`: they are the signals of past runs.
    pub file: Option<String>,
    /// What may hold their answers.
    pub closed: Vec<PathBuf>,
}

impl Cases {
    /// Fails where a trial of one of them could not be judged.
    pub fn load(runner: &Runner, harness: &Harness, settings: &Settings) -> Result<Self> {
        let mut closed = BTreeSet::from_iter(harness.answer_files());
        let mut found = match &settings.tasks {
            Some(file) => tasks::read(&harness.resolve(file))?.into_iter().map(|task| (task, None)).collect(),
            None => past_signals(runner, harness, &mut closed)?,
        };
        if harness.on().all(|slot| slot.block.criteria(Gate::G2).is_empty()) {
            let unjudged = found.iter().find(|(task, _)| !task.has_check()).map(|(task, _)| label(task));
            found.retain(|(task, _)| task.has_check());
            if let Some(task) = unjudged.filter(|_| settings.tasks.is_some() || found.is_empty()) {
                return Err(Error::input(format!(
                    "nothing could judge a trial of {task}: give G2 a criterion, or give each task a `check`"
                )));
            }
        }
        let all = split(found, settings.holdout);
        Ok(Self { all, file: settings.tasks.clone(), closed: closed.into_iter().collect() })
    }

    /// Where they come from, for an error that says there are too few.
    pub fn origin(&self) -> String {
        let count = self.all.len();
        match &self.file {
            Some(file) => format!("{} has {}", text::headline(file, 200), text::count(count, "task")),
            None => format!("evolve.tasks is not set, and past runs give {}", text::count(count, "distinct signal")),
        }
    }
}

/// The positions of the cases on one side of the split.
pub fn side(cases: &[Case], held_out: bool) -> Vec<usize> {
    (0..cases.len()).filter(|&index| cases[index].held_out == held_out).collect()
}

/// The units that these cases make up.
pub fn units(cases: &[Case], chosen: &[usize]) -> BTreeSet<String> {
    chosen.iter().map(|&index| cases[index].unit.clone()).collect()
}

/// `count` of the `chosen` cases, in an order that visits every unit before it visits any again.
pub fn rounds(cases: &[Case], chosen: &[usize], count: usize, seed: u64) -> Vec<usize> {
    let mut units: BTreeMap<Hash, Vec<usize>> = BTreeMap::new();
    for &index in chosen {
        units.entry(Hash::of(format!("{seed} {}", cases[index].unit).as_bytes())).or_default().push(index);
    }
    let mut units: Vec<Vec<usize>> = units.into_values().collect();
    // Held-out tasks wear out, so others go first.
    units.sort_by_key(|members| cases[members[0]].held_out);
    let round = |number: usize| units.iter().map(move |members| members[number % members.len()]);
    (0..count).flat_map(round).take(count).collect()
}

fn label(task: &Task) -> String {
    let signal = || format!("the signal \"{}\"", text::headline(&task.signal, 60));
    task.id.as_ref().map_or_else(signal, |id| format!("task {}", text::headline(id, 60)))
}

/// Each signal once, with the files that its latest run started from.
fn past_signals(
    runner: &Runner,
    harness: &Harness,
    closed: &mut BTreeSet<PathBuf>,
) -> Result<Vec<(Task, Option<Hash>)>> {
    let from = harness.from_dir().map(|from| runner.portable(&from));
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for run in runner.record().runs().latest(Kind::Real, PAST_RUNS)? {
        let says_nothing = matches!(run.report.status, Status::Skipped | Status::Running);
        if run.inputs.from != from || says_nothing || !runner.record().has(run.inputs.source)? {
            continue;
        }
        let task: Task = runner.record().sealed().unseal(run.inputs.task)?;
        if seen.insert((brief(&task), details(&task))) {
            closed.extend(run.inputs.closed.iter().map(|path| runner.project().join(path)).filter(|it| it.exists()));
            found.push((task, Some(run.inputs.source)));
        }
    }
    found.reverse();
    Ok(found)
}

/// What a task asks. Its id, its check and its other fields can change without moving it.
fn brief(task: &Task) -> Hash {
    Hash::of_json(&(task.signal.trim(), &task.base, &task.files))
}

/// What tells tasks apart that ask the same.
fn details(task: &Task) -> Hash {
    match &task.test_patch {
        None => Hash::of_json(&(&task.extra, &task.check, &task.hidden)),
        Some(patch) => Hash::of_json(&(&task.extra, &task.check, &task.hidden, patch)),
    }
}

fn split(found: Vec<(Task, Option<Hash>)>, holdout: f64) -> Vec<Case> {
    let mut namesakes: BTreeMap<Hash, BTreeSet<Hash>> = BTreeMap::new();
    for (task, _) in &found {
        namesakes.entry(brief(task)).or_default().insert(details(task));
    }
    let case = |(task, source): (Task, Option<Hash>)| {
        let asked = brief(&task);
        let key = if namesakes[&asked].len() > 1 { Hash::of_json(&(asked, details(&task))) } else { asked }.short();
        let unit = task.group.as_ref().map_or_else(|| key.clone(), |group| Hash::of_json(&("group", group)).short());
        Case { task, source, key, unit, held_out: false }
    };
    let mut cases: Vec<Case> = found.into_iter().map(case).collect();
    let mut declared: BTreeMap<String, bool> = BTreeMap::new();
    for case in cases.iter().filter(|case| case.task.split.is_some()) {
        *declared.entry(case.unit.clone()).or_default() |= case.task.split == Some(Split::Holdout);
    }
    for case in &mut cases {
        let drawn = || f64::from(pipe_engine::run::seed_for(0, &case.unit)) < holdout * (f64::from(u32::MAX) + 1.0);
        case.held_out = declared.get(&case.unit).copied().unwrap_or_else(drawn);
    }
    cases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(numbers: impl Iterator<Item = usize>, change: impl Fn(usize, Task) -> Task) -> Vec<Case> {
        split(numbers.map(|number| (change(number, Task::from_signal(format!("task {number}"))), None)).collect(), 0.4)
    }

    fn held_out(cases: &[Case]) -> BTreeSet<&str> {
        cases.iter().filter(|case| case.held_out).map(|case| case.task.signal.as_str()).collect()
    }

    #[test]
    fn a_split_outlasts_new_ids_new_checks_new_tasks_and_another_order() {
        let before = numbered(0..500, |_, task| task);
        let edit = |number: usize, task| Task { id: Some(number.to_string()), check: Some("true".into()), ..task };
        let after = numbered((0..900).rev(), edit);
        assert_eq!(held_out(&before), held_out(&after[400..]));
        assert!((170..230).contains(&held_out(&before).len()));
    }

    #[test]
    fn a_group_follows_the_split_that_one_of_its_tasks_declares() {
        let cases = numbered(0..40, |number, task| Task {
            group: Some((number % 2).to_string()),
            split: [Split::Holdout, Split::Search].get(number).copied(),
            ..task
        });
        assert_eq!(side(&cases, true), Vec::from_iter((0..40).step_by(2)));
    }

    #[test]
    fn copies_count_once_unless_their_fields_differ() {
        let copies = numbered(0..4, |_, _| Task::from_signal("same"));
        let kin = numbered(0..4, |number, _| Task { check: Some(number.to_string()), ..Task::from_signal("same") });
        assert_eq!([&copies, &kin].map(|cases| units(cases, &[0, 1, 2, 3]).len()), [1, 4]);
    }

    #[test]
    fn rounds_give_a_large_group_no_more_turns_than_a_lone_task() {
        let cases = numbered(0..12, |number, task| Task { group: (number > 1).then(|| "large".into()), ..task });
        let order = rounds(&cases, &Vec::from_iter(0..12), 6, 7);
        assert!(order.chunks(3).all(|round| units(&cases, round).len() == 3));
        assert_eq!(BTreeSet::from_iter(order).len(), 4);
    }
}
