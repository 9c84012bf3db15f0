//! Reading what `cargo test` prints. Tests can print between its lines, whole runs of their own included.

use std::collections::BTreeMap;

use super::{Outcome, TestResult, TestResults, panic_message};

const MESSAGE_LINES: usize = 200;

/// One test program's output, from `running N tests` to `test result:`.
#[derive(Default)]
struct Block {
    announced: usize,
    /// By the name as printed. No outcome where other output came between the name and it.
    named: BTreeMap<String, Option<Outcome>>,
    /// Named while a run inside this one was printing too.
    doubtful: BTreeMap<String, Option<Outcome>>,
    /// What failed tests printed, once the block has come to its `failures:`.
    printed: Option<BTreeMap<String, Vec<String>>>,
    printing: Option<String>,
    /// The blocks that ended after this one began. They were runs of its tests, unless this one never ends.
    inner: Vec<TestResult>,
}

#[derive(Default)]
pub struct Reader {
    open: Vec<Block>,
    tests: Vec<TestResult>,
    has_begun: bool,
    /// A program gave a dot for each test, and no name.
    is_terse: bool,
}

impl Reader {
    pub fn line(&mut self, line: &str) {
        if let Some(announced) = announced(line) {
            self.has_begun = true;
            self.open.push(Block { announced, ..Block::default() });
        } else if let Some(total) = total(line) {
            self.close(total);
        } else if let Some(block) = self.open.last_mut() {
            block.line(line);
        }
    }

    fn close(&mut self, total: usize) {
        let Some(place) = self.open.iter().rposition(|block| block.announced == total) else { return };
        let block = self.open.remove(place);
        let is_terse = block.named.len() + block.doubtful.len() < total;
        match place.checked_sub(1).and_then(|outer| self.open.get_mut(outer)) {
            Some(outer) if block.named.len() > total => outer.doubtful.extend(block.named),
            Some(outer) => outer.inner.extend(block.results(true)),
            None => {
                self.is_terse |= is_terse;
                self.tests.extend(block.results(true));
            }
        }
    }

    /// `None` where no test program ran, or the tests have no names.
    pub fn finish(mut self) -> Option<TestResults> {
        let is_complete = self.open.is_empty();
        for mut block in self.open {
            let later = std::mem::take(&mut block.inner);
            self.tests.extend(block.results(false).into_iter().chain(later));
        }
        (self.has_begun && !self.is_terse).then_some(TestResults { tests: self.tests, is_complete })
    }
}

impl Block {
    fn line(&mut self, line: &str) {
        if line == "failures:" || line == "successes:" {
            (self.printing, _) = (None, self.printed.get_or_insert_default());
        } else if let Some(printed) = &mut self.printed {
            if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
                self.printing = Some(name.to_owned());
            } else if let Some(name) = &self.printing {
                let lines = printed.entry(name.clone()).or_default();
                // The panic comes last, after whatever the test printed.
                lines.drain(..lines.len().saturating_sub(MESSAGE_LINES));
                lines.push(line.to_owned());
            } else if let Some(outcome @ None) = self.named.get_mut(line.trim_start()) {
                *outcome = Some(Outcome::Failed);
            }
        } else if let Some((name, rest)) = name_and_rest(line) {
            let outcome = match rest.split([' ', ',']).next() {
                Some("FAILED") => Some(Outcome::Failed),
                Some("ignored") => Some(Outcome::Skipped),
                _ => (rest == "ok").then_some(Outcome::Passed),
            };
            self.named.insert(name.to_owned(), outcome);
        }
    }

    fn results(self, has_ended: bool) -> Vec<TestResult> {
        let printed = self.printed.unwrap_or_default();
        let doubtful = self.doubtful.into_iter().filter(|_| self.named.len() < self.announced);
        // A synthetic entry stands in for a test of its name, and is never missed.
        let doubtful = Vec::from_iter(doubtful.map(|test| (test, true)));
        let result = |((name, outcome), is_synthetic): ((String, Option<Outcome>), bool)| {
            let message = match printed.get(&name) {
                Some(lines) => Some(panic_message(lines.iter().map(String::as_str))),
                None => (outcome.is_none() && !has_ended).then(|| super::CUT_SHORT.to_owned()),
            };
            let outcome = outcome.unwrap_or(if has_ended { Outcome::Passed } else { Outcome::Failed });
            // A doctest's name ends in the number of its line.
            let name = name.rsplit_once(" (line ").map_or(&*name, |(name, _)| name.trim_end_matches([' ', '-']));
            TestResult { is_synthetic, ..TestResult::new(name, outcome, message.as_deref()) }
        };
        self.named.into_iter().map(|test| (test, false)).chain(doubtful).map(result).collect()
    }
}

fn announced(line: &str) -> Option<usize> {
    let rest = line.strip_prefix("running ")?;
    rest.strip_suffix(" tests").or_else(|| rest.strip_suffix(" test"))?.parse().ok()
}

/// How many tests a `test result:` line counts as passed, failed, ignored or measured.
fn total(line: &str) -> Option<usize> {
    let (_, counts) = line.strip_prefix("test result: ")?.split_once(". ")?;
    counts.split("; ").take(4).try_fold(0_usize, |sum, count| sum.checked_add(count.split_once(' ')?.0.parse().ok()?))
}

fn name_and_rest(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once("test ")?.1.split_once(" ...")?;
    let kinds = [" - should panic", " - compile fail", " - compile"];
    let name = kinds.iter().fold(name, |name, kind| name.strip_suffix(kind).unwrap_or(name));
    Some((name.trim_end(), rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(output: &str) -> Option<TestResults> {
        let mut reader = Reader::default();
        output.lines().for_each(|line| reader.line(line));
        reader.finish()
    }

    fn end(passed: usize) -> String {
        format!("test result: ok. {passed} passed; 0 failed; 0 ignored; 0 measured; 0 filtered out")
    }

    #[test]
    fn a_test_that_ends_during_an_inner_run_is_not_missed() {
        let (inner, outer) = (end(1), end(2));
        let output =
            format!("running 2 tests\nrunning 1 test\ntest a ... ok\ntest x ... ok\n{inner}\ntest b ... ok\n{outer}");
        let found = read(&output).unwrap().tests.into_iter().map(|test| (test.name, test.is_synthetic));
        assert_eq!(Vec::from_iter(found), [("b".into(), false), ("a".into(), true), ("x".into(), true)]);
    }

    #[test]
    fn dots_are_no_results() {
        assert_eq!(read(&format!("running 2 tests\n..\n{}", end(2))), None);
    }

    proptest! {
        #[test]
        fn whatever_tests_print_each_is_found(noise in prop::collection::vec("[a-s .:-]{0,20}", 3)) {
            let output = format!("running 2 tests\n{}test a ... {}\nok\ntest b ... ok\n{}\n{}", noise[0], noise[1], noise[2], end(2));
            let wanted = ["a", "b"].map(|name| TestResult::new(name, Outcome::Passed, None)).into();
            prop_assert_eq!(read(&output), Some(TestResults { tests: wanted, is_complete: true }));
        }
    }
}
