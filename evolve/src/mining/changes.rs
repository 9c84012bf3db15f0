//! Parting what a commit changes into its fix and its tests.

use std::collections::{BTreeMap, BTreeSet};

use pipe_engine::tasks::{INLINE_TESTS, inline};
use pipe_host::files::{Blobs, Change, Entry, Mode, Patch, RelPath};
use pipe_host::{Error, OrRefused, Result};

use super::DropReason;

const MOST_LINES: usize = 1000;
const MOST_TEST_BYTES: usize = 4 << 20;
const PROSE_ENDINGS: [&str; 3] = [".md", ".rst", ".adoc"];
const PROSE_NAMES: [&str; 8] = ["README", "CHANGE", "HISTORY", "NEWS", "LICEN", "COPYING", "AUTHORS", "CONTRIBUT"];
const LOCK_ENDINGS: [&str; 4] = [".lock", "-lock.json", "-lock.yaml", "go.sum"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Source,
    Test,
    /// Configures the test runner, so an agent may not change it.
    Runner,
    /// Prose, lock files and tools' settings. They go with the fix, and do not make one.
    Other,
}

pub fn kind(path: &str) -> Kind {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_prose = PROSE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || PROSE_NAMES.iter().any(|start| name.starts_with(start));
    if pipe_host::files::configures_runner(path) {
        Kind::Runner
    } else if path.starts_with('.') {
        Kind::Other
    } else if pipe_host::files::is_test(path) {
        Kind::Test
    } else if is_prose || LOCK_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        Kind::Other
    } else {
        Kind::Source
    }
}

pub fn may_hold_tests(path: &str) -> bool {
    kind(path) == Kind::Test || (kind(path) == Kind::Source && path.ends_with(".rs"))
}

/// The source or the tests of one file, before and after.
pub struct Edit {
    pub path: String,
    /// `None` for a new file.
    pub before: Option<String>,
    pub after: String,
}

impl Edit {
    fn changes_more_than_layout(&self) -> bool {
        let before = self.before.as_deref().unwrap_or_default();
        // Indentation is meaning in Python, but cutting tests out of Rust leaves other blank lines.
        !lines(before).eq(lines(&self.after))
    }

    /// The lines that only `after` has, trimmed.
    pub fn added(&self) -> impl Iterator<Item = &str> {
        let old: BTreeSet<&str> = lines(self.before.as_deref().unwrap_or_default()).map(str::trim).collect();
        lines(&self.after).map(str::trim).filter(move |line| !old.contains(line))
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim_end).filter(|line| !line.is_empty())
}

#[derive(Default)]
pub struct Changes {
    /// What an agent would have to do. Inline tests stay as they stood.
    pub fix: Patch,
    pub hidden: BTreeMap<RelPath, String>,
    pub sources: Vec<Edit>,
    pub tests: Vec<Edit>,
    has_binary_tests: bool,
}

impl Changes {
    pub fn parted(commit: Patch, blobs: &dyn Blobs) -> Result<Self> {
        let mut changes = Self::default();
        for (path, change) in commit.0 {
            match kind(path.as_str()) {
                Kind::Test | Kind::Runner => changes.has_binary_tests |= !changes.add_test(path, change, blobs)?,
                Kind::Source => changes.add_source(path, change, blobs)?,
                Kind::Other => drop(changes.fix.0.insert(path, change)),
            }
        }
        changes.sources.retain(Edit::changes_more_than_layout);
        changes.tests.retain(Edit::changes_more_than_layout);
        Ok(changes)
    }

    /// The same, where they can be a task.
    pub fn of(commit: Patch, blobs: &dyn Blobs) -> Result<Self, OrRefused<DropReason>> {
        let changes = Self::parted(commit, blobs)?;
        let mut source = changes.fix.clone();
        source.0.retain(|path, _| kind(path.as_str()) == Kind::Source);
        let reason = if changes.sources.is_empty() {
            DropReason::NoSource
        } else if changes.has_binary_tests {
            DropReason::TestsNotText
        } else if changes.tests.is_empty() {
            DropReason::NoTests
        } else if changes.hidden.values().map(String::len).sum::<usize>() > MOST_TEST_BYTES
            || pipe_host::files::changed_lines(&source, blobs)? > MOST_LINES
        {
            DropReason::TooLarge
        } else {
            return Ok(changes);
        };
        Err(OrRefused::Refused(reason))
    }

    /// Tells whether a task can hold the file. One that the commit removes stays, as it does for an agent.
    fn add_test(&mut self, path: RelPath, change: Change, blobs: &dyn Blobs) -> Result<bool> {
        let Some(after) = change.after else { return Ok(true) };
        let text = String::from_utf8(blobs.get(after.hash)?).ok();
        let Some(text) = text.filter(|text| after.mode != Mode::Link && !text.contains('\0')) else { return Ok(false) };
        if kind(path.as_str()) == Kind::Test {
            self.tests.push(Edit { path: path.to_string(), before: read(change.before, blobs)?, after: text.clone() });
        }
        self.hidden.insert(path, text);
        Ok(true)
    }

    fn add_source(&mut self, path: RelPath, mut change: Change, blobs: &dyn Blobs) -> Result<()> {
        let (before, after) = (read(change.before, blobs)?, read(change.after, blobs)?.unwrap_or_default());
        let mut edit = Edit { path: path.to_string(), before, after };
        if let Some(entry) =
            change.after.as_mut().filter(|entry| entry.mode != Mode::Link && edit.path.ends_with(".rs"))
        {
            let (old_tests, new_tests) = (edit.before.as_deref().map(inline::tests_of), inline::tests_of(&edit.after));
            entry.hash =
                blobs.put(inline::with_tests(&edit.after, old_tests.as_deref().unwrap_or_default()).as_bytes())?;
            // The tests of a new file prove nothing: an agent could leave that file out of the build.
            if old_tests.as_ref().is_some_and(|old| *old != new_tests) && !new_tests.is_empty() {
                let place = RelPath::new(&format!("{path}{INLINE_TESTS}")).map_err(Error::machine)?;
                self.hidden.insert(place, new_tests.clone());
                self.tests.push(Edit { path: path.to_string(), before: old_tests, after: new_tests });
            }
            edit.before = edit.before.map(|before| inline::with_tests(&before, ""));
            edit.after = inline::with_tests(&edit.after, "");
        }
        self.sources.push(edit);
        self.fix.0.insert(path, change);
        Ok(())
    }
}

fn read(entry: Option<Entry>, blobs: &dyn Blobs) -> Result<Option<String>> {
    entry.map(|entry| Ok(String::from_utf8_lossy(&blobs.get(entry.hash)?).into_owned())).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_told_apart_in_each_language() {
        for (expected, paths) in [
            (Kind::Source, "calc.py src/lib.rs lib/index.js package.json data/words.txt"),
            (Kind::Test, "tests/data/a.md test_calc.py src/a/tests.rs src/sum.test.ts __tests__/a.js"),
            (Kind::Runner, "conftest.py jest.config.js .mocharc.yml"),
            (Kind::Other, "README docs/use.rst CHANGES.txt Cargo.lock package-lock.json .github/workflows/test.yml"),
        ] {
            paths.split(' ').for_each(|path| assert_eq!(kind(path), expected, "{path}"));
        }
    }
}
