//! A source file that has tests in it, taken apart into its source and its tests.

use super::additions;
use super::doctests::{self, Documented};
use crate::lexer::is_in_word;
use crate::tasks::inline::{tests_of, with_tests};

/// The versions of one file.
#[derive(Debug, PartialEq, Eq)]
pub struct Parts {
    /// The new source with the old tests.
    pub source: String,
    /// The old source with the new tests.
    pub checks: String,
    /// The new source with the old tests and the added ones.
    pub additions: String,
    /// The lines of tests that were rewritten or removed, each after `-` or `+`.
    pub altered: Vec<String>,
    /// A new test lies within new code that it uses, so it cannot be run without the change.
    pub tests_new_code: bool,
}

pub fn take_apart(path: &str, before: &str, after: &str) -> Parts {
    let (mut source, mut checks, mut additions) = (after.to_owned(), before.to_owned(), after.to_owned());
    let mut altered = Vec::new();
    let [old_tests, new_tests] =
        [before, after].map(|text| if path.ends_with(".rs") { tests_of(text) } else { "".into() });
    if old_tests != new_tests {
        let sorted = additions::sort(path, &old_tests, &new_tests);
        (source, checks) = (with_tests(after, &old_tests), with_tests(before, &new_tests));
        if !sorted.altered.is_empty() {
            (additions, altered) = (with_tests(after, &sorted.kept), sorted.altered);
        }
    }
    let (old, new) = (Documented::new(path, before), Documented::new(path, after));
    altered.extend(old.altered_in(&new));
    let differ = |own: &[String], other: &[String]| own != other;
    Parts {
        source: Documented::new(path, &source).with_docs_of(&old, differ),
        checks: Documented::new(path, &checks).with_docs_of(&new, differ),
        additions: Documented::new(path, &additions).with_docs_of(&old, |new, old| !doctests::only_adds(old, new)),
        altered,
        tests_new_code: new.tests_an_item_not_in(&old) || before.is_empty() && uses_own_code(after, &new_tests),
    }
}

/// Whether a file's tests name something that the rest of it defines.
fn uses_own_code(text: &str, tests: &str) -> bool {
    let source = with_tests(text, "");
    let words = Vec::from_iter(source.split(|letter| !is_in_word(letter)).filter(|word| !word.is_empty()));
    let mut defined = words.windows(2).filter(|pair| matches!(pair[0], "fn" | "struct" | "enum" | "trait" | "const"));
    defined.any(|pair| tests.split(|letter| !is_in_word(letter)).any(|word| word == pair[1]))
}
