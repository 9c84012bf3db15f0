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

impl Fingerprint {
    pub fn of(signal_text: &str, changes: &Changes) -> Self {
        let lines = |edits: &[Edit]| {
            let telling = edits.iter().flat_map(Edit::added).filter(|line| line.len() >= TELLING_LENGTH);
            telling.map(|line| Hash::of(line.as_bytes())).collect()
        };
        Self { signal_text: signal_text.to_lowercase(), fix: lines(&changes.sources), tests: lines(&changes.tests) }
    }

    fn is_near(&self, other: &Self) -> bool {
        let overlap = |left: &BTreeSet<Hash>, right| 2 * left.intersection(right).count() > left.union(right).count();
        self.signal_text == other.signal_text || overlap(&self.fix, &other.fix) || overlap(&self.tests, &other.tests)
    }
}

/// `tasks` are newest first. A group takes the id of its oldest, so that it keeps its name as the history grows.
pub fn assign(tasks: &mut [Task], fingerprints: &[Fingerprint]) {
    let mut oldest: Vec<usize> = (0..fingerprints.len()).collect();
    for (older, fingerprint) in fingerprints.iter().enumerate() {
        for newer in (0..older).filter(|newer| fingerprints[*newer].is_near(fingerprint)) {
            let joined = oldest[newer];
            oldest.iter_mut().filter(|group| **group == joined).for_each(|group| *group = older);
        }
    }
    for (index, group) in oldest.iter().enumerate() {
        if oldest.iter().filter(|other| *other == group).count() > 1 {
            tasks[index].group = tasks[*group].id.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_copies_share_the_name_of_their_oldest_even_through_a_third() {
        let fingerprint = |signal_text: &str, fix: &str| Fingerprint {
            signal_text: signal_text.into(),
            fix: fix.bytes().map(|line| Hash::of(&[line])).collect(),
            tests: BTreeSet::new(),
        };
        let fingerprints = [
            fingerprint("one", "abc"),
            fingerprint("two", "ax"),
            fingerprint("three", "abcd"),
            fingerprint("one", ""),
            fingerprint("four", ""),
        ];
        let mut tasks: Vec<Task> = (0..5).map(|id| Task { id: Some(id.to_string()), ..Task::default() }).collect();
        assign(&mut tasks, &fingerprints);
        let groups: Vec<_> = tasks.iter().map(|task| task.group.as_deref()).collect();
        assert_eq!(groups, [Some("3"), None, Some("3"), Some("3"), None]);
    }
}
