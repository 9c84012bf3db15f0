//! Near copies: a fix that was picked again, redone after a revert, or made twice in the same words.

use std::collections::BTreeSet;

use pipe_engine::tasks::Task;
use pipe_host::files::Hash;

use super::changes::{Changes, Edit};

/// Shorter lines, such as `#[test]` and `} else {`, are in every change.
const TELLING_LENGTH: usize = 12;

/// What is compared of a task.
pub struct Fingerprint {
    signal_text: String,
    fix: BTreeSet<Hash>,
    tests: BTreeSet<Hash>,
}

fn telling<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeSet<Hash> {
    lines.map(str::trim).filter(|line| line.len() >= TELLING_LENGTH).map(|line| Hash::of(line.as_bytes())).collect()
}

impl Fingerprint {
    pub fn of(signal_text: &str, changes: &Changes) -> Self {
        let tests = telling(changes.tests.iter().flat_map(Edit::added));
        Self { tests, ..Self::of_lines(signal_text, changes.sources.iter().flat_map(Edit::added)) }
    }

    /// `fix` is the lines that a solution adds.
    pub fn of_lines<'a>(signal_text: &str, fix: impl Iterator<Item = &'a str>) -> Self {
        Self { signal_text: signal_text.to_lowercase(), fix: telling(fix), tests: BTreeSet::new() }
    }

    fn is_near(&self, other: &Self) -> bool {
        let overlap = |left: &BTreeSet<Hash>, right| 2 * left.intersection(right).count() > left.union(right).count();
        self.signal_text == other.signal_text || overlap(&self.fix, &other.fix) || overlap(&self.tests, &other.tests)
    }
}

/// The tasks so far, each with the name of its group.
#[derive(Default)]
pub struct Groups(Vec<(Fingerprint, Option<String>)>);

impl Groups {
    /// Gives `task` the group of its first near copy, or else one of its own. Tells whether that is a new group.
    pub fn place(&mut self, task: &mut Task, fingerprint: Fingerprint) -> bool {
        let near = self.0.iter().find(|(known, _)| known.is_near(&fingerprint)).and_then(|(_, group)| group.clone());
        let is_new = near.is_none();
        task.group = near.or(task.group.take()).or(task.id.clone());
        self.0.push((fingerprint, task.group.clone()));
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_copies_share_the_name_of_the_first_even_through_a_third() {
        let mut groups = Groups::default();
        let tasks =
            [("one", "abc"), ("two", "ax"), ("three", "abcd"), ("three", ""), ("four", "")].into_iter().zip(0..);
        let placed = tasks.map(|((signal_text, fix), id)| {
            let fix = fix.bytes().map(|line| Hash::of(&[line])).collect();
            let mut task = Task { id: Some(format!("{id}")), ..Task::default() };
            groups.place(&mut task, Fingerprint { signal_text: signal_text.into(), fix, tests: BTreeSet::new() });
            task.group.unwrap()
        });
        assert_eq!(Vec::from_iter(placed), ["0", "1", "0", "0", "4"]);
    }
}
