//! What became of each test between two runs.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::Outcome::{self, Failed, Passed, Skipped};
use super::{KnownFailures, TestResult, TestResults};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Comparison {
    /// Failing now, and not known.
    pub failed: Vec<TestResult>,
    /// Those of `failed` that failed before too.
    pub failed_before_too: Vec<String>,
    /// Failing, and matched by `known_failures`.
    pub known: Vec<String>,
    /// Passed or failed before, and now missing or skipped. Never a synthetic entry.
    pub lost: Vec<String>,
    /// Failed before, or could not run for a failure of their file or package, and pass now.
    pub fixed: Vec<String>,
    /// Pass now, and were absent before.
    pub new: Vec<String>,
}

/// Among tests of one name, those whose outcome stayed are paired first.
const PAIRINGS: [(Outcome, Outcome); 9] = [
    (Failed, Failed),
    (Passed, Passed),
    (Skipped, Skipped),
    (Passed, Failed),
    (Failed, Passed),
    (Skipped, Passed),
    (Skipped, Failed),
    (Failed, Skipped),
    (Passed, Skipped),
];

/// Names as they are, then without words that hold a digit, then without parameters and subtests' names.
const SPELLINGS: [fn(&str) -> String; 3] = [str::to_owned, without_values, without_parameters];

pub fn compare(before: Option<&TestResults>, now: &TestResults, known_failures: &KnownFailures) -> Comparison {
    let (before, now) = (before.map_or(&[][..], |before| &before.tests), &now.tests);
    let earlier = pair(before, now);
    let mut later = vec![None; before.len()];
    for (test, earlier) in now.iter().zip(&earlier) {
        earlier.iter().for_each(|index| later[*index] = Some(test.outcome));
    }
    let mut comparison = Comparison::default();
    let mut mended_scopes = Vec::new();
    for (test, later) in before.iter().zip(later) {
        if !test.is_synthetic && test.outcome != Skipped && later.is_none_or(|outcome| outcome == Skipped) {
            comparison.lost.push(test.name.clone());
        }
        mended_scopes.extend(test.context().filter(|_| test.outcome == Failed && later != Some(Failed)));
    }
    let is_mended = |name: &str| mended_scopes.iter().any(|context| lies_in(name, context));
    for (test, earlier) in now.iter().zip(earlier) {
        let (name, was) = (test.name.clone(), earlier.map(|index| before[index].outcome));
        match test.outcome {
            Failed if known_failures.matches(test) => comparison.known.push(name),
            Failed => {
                comparison.failed_before_too.extend((was == Some(Failed)).then_some(name));
                comparison.failed.push(test.clone());
            }
            Passed if !test.is_synthetic => {
                comparison.new.extend(was.is_none().then(|| name.clone()));
                comparison
                    .fixed
                    .extend((was == Some(Failed) || was != Some(Passed) && is_mended(&name)).then_some(name));
            }
            Passed => comparison.fixed.extend((was == Some(Failed)).then_some(name)),
            Skipped => {}
        }
    }
    // After a closing hook's failure every test had passed already, and together they are what shows the mend.
    if comparison.fixed.is_empty() {
        let passing = now.iter().filter(|test| test.outcome == Passed && !test.is_synthetic && is_mended(&test.name));
        comparison.fixed.extend(passing.map(|test| test.name.clone()));
    }
    comparison
}

/// For each test of `now`, the index of the same test in `before`.
fn pair(before: &[TestResult], now: &[TestResult]) -> Vec<Option<usize>> {
    let (mut earlier, mut unpaired) = (vec![None; now.len()], Vec::from_iter((0..before.len()).rev()));
    for spell in SPELLINGS {
        let key = |test: &TestResult| if test.is_synthetic { test.name.clone() } else { spell(&test.name) };
        let mut waiting: HashMap<String, [Vec<usize>; 3]> = HashMap::new();
        for index in unpaired {
            waiting.entry(key(&before[index])).or_default()[before[index].outcome as usize].push(index);
        }
        let open = (0..now.len()).filter(|index| earlier[*index].is_none());
        let open: Vec<(usize, String)> = open.map(|index| (index, key(&now[index]))).collect();
        for (was, is) in PAIRINGS {
            for (index, key) in open.iter().filter(|(index, _)| now[*index].outcome == is) {
                earlier[*index] = earlier[*index].or_else(|| waiting.get_mut(key)?[was as usize].pop());
            }
        }
        unpaired = waiting.into_values().flatten().flatten().collect();
        unpaired.sort_unstable_by(|left, right| right.cmp(left));
    }
    earlier
}

/// Numbers, times, addresses and ids. A digit in an identifier, as in `test_utf8`, belongs to the name.
fn without_values(name: &str) -> String {
    static VALUE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?i)\$TMPDIR\S*|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|-?\b[0-9][0-9a-z]*(?:[-+.:][0-9][0-9a-z]*)*\b|\b[a-z]+[0-9][0-9a-z]*\b"#).ok()
    });
    let (place, title) = name.split_at(name.find("::").unwrap_or(0));
    // An identifier cannot be random, so a title has values only where it is more than that.
    let fixed = title.find([' ', '[', '(', '/']).unwrap_or(title.len());
    let varying = VALUE.as_ref().map(|value| value.replace_all(&title[fixed..], "#")).unwrap_or_default();
    format!("{place}{}{varying}", &title[..fixed])
}

fn without_parameters(name: &str) -> String {
    static PARAMETER: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"\[.*\]|(::(?:Test|Fuzz)\w*/).*|"[^"]*"|'[^']*'"#).ok());
    let bare = PARAMETER.as_ref().map(|parameter| parameter.replace_all(name, "${1}[]")).unwrap_or_default();
    without_values(&bare)
}

/// Whether `context` is the file, package, class or suite of the test, or one around that.
pub(super) fn lies_in(name: &str, context: &str) -> bool {
    let is_whole = |rest: &str| ["::", ".", " > "].iter().any(|separator| rest.starts_with(separator));
    name.strip_prefix(context).is_some_and(|rest| context.is_empty() || context.ends_with('/') || is_whole(rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `+name` passed, `-name` failed, `~name` was skipped and `!name` is a synthetic failure.
    fn results(tests: &[&str]) -> TestResults {
        let test = |test: &&str| {
            let outcome = [Passed, Skipped, Failed, Failed]["+~-!".find(&test[..1]).unwrap()];
            TestResult { is_synthetic: test.starts_with('!'), ..TestResult::new(&test[1..], outcome, None) }
        };
        TestResults { tests: tests.iter().map(test).collect(), is_complete: true }
    }

    fn between(before: &[&str], now: &[&str]) -> Comparison {
        compare(Some(&results(before)), &results(now), &KnownFailures::default())
    }

    #[test]
    fn each_test_lands_in_its_list() {
        let before = results(&["+a", "-b", "-c", "+d", "-e", "+f", "~g", "-h"]);
        let now = results(&["+a", "+b", "-c", "-d", "~e", "+i", "-h"]);
        let found = compare(Some(&before), &now, &KnownFailures::new(&["h".into()]).unwrap());
        assert_eq!(found.failed, results(&["-c", "-d"]).tests);
        assert_eq!([found.failed_before_too, found.known, found.fixed, found.new], [["c"], ["h"], ["b"], ["i"]]);
        assert_eq!(found.lost, ["e", "f"]);
    }

    #[test]
    fn a_name_that_repeats_must_come_back_as_often() {
        assert_eq!(between(&["+a", "+a"], &["+a"]).lost, ["a"]);
        assert_eq!(between(&["-a", "+a"], &["+a"]), Comparison { lost: vec!["a".into()], ..Comparison::default() });
        assert_eq!(between(&["-a", "+a"], &["+a", "+a"]).fixed, ["a"]);
    }

    #[test]
    fn a_random_value_in_a_name_loses_no_test() {
        for (before, now) in [
            ("t.py::test_a[<Foo at 0x7f3a>]", "t.py::test_a[<Foo at 0x55de>]"),
            ("t.py::test_a[kqzt]", "t.py::test_a[wmvb]"),
            ("a.js::parses 2026-01-02T10:11:12.131Z", "a.js::parses 2026-01-02T10:14:55.002Z"),
            (
                "a.js::keeps id fa3c9e1d-aaaa-4bbb-8ccc-0123456789ab",
                "a.js::keeps id 0a3c9e1d-12aa-4bbb-8ccc-ffffffffffff",
            ),
            ("a.js::adds -0.25", "a.js::adds 0.5"),
            ("a.js::echoes 'kqzt'", "a.js::echoes 'wmvb'"),
            ("x/y::TestA/kqzt", "x/y::TestA/wmvb"),
        ] {
            let found = between(&[&format!("-{before}")], &[&format!("+{now}")]);
            assert_eq!(found, Comparison { fixed: vec![now.into()], ..Comparison::default() });
        }
    }

    #[test]
    fn another_test_does_not_stand_in_for_one_that_vanished() {
        for (before, now) in [
            ("t.py::test_utf8", "t.py::test_utf16"),
            ("tests::case1", "tests::case2"),
            ("a1.js::adds 1", "a2.js::adds 1"),
            ("t.py::test_a[1]", "t.py::test_b[1]"),
            ("a.js::adds up", "a.js::adds down"),
        ] {
            assert_eq!(between(&[&format!("-{before}")], &[&format!("+{now}")]).lost, [before]);
        }
        assert_eq!(between(&["+a[1]", "-a[2]"], &["+a[1]"]).lost, ["a[2]"]);
        assert_eq!(between(&["-a[2]"], &["~a[2]", "+a[3]"]).lost, ["a[2]"]);
    }

    #[test]
    fn a_synthetic_failure_that_is_gone_is_shown_by_the_tests_in_its_place() {
        let found = between(&["!a.py (collection)"], &["+a.py::x", "+a.pyi::y", "+b.py::z"]);
        assert_eq!((found.fixed, found.lost.len()), (vec!["a.py::x".to_owned()], 0));
        assert_eq!(between(&["!(build)"], &["+x", "+y"]).fixed, ["x", "y"]);
        assert_eq!(between(&["+a::x", "!a (before)", "~a::y"], &["+a::x", "+a::y"]).fixed, ["a::y"]);
        assert_eq!(between(&["+a::x", "!a (after)"], &["+a::x"]).fixed, ["a::x"]);
        assert_eq!(between(&["!a.py (collection)"], &["~a.py::x", "+b.py::z"]).fixed, [""; 0]);
    }

    proptest! {
        #[test]
        fn a_run_differs_from_itself_in_nothing_whatever_the_order(
            (tests, shuffled) in prop::collection::vec(r"[-+~][ab](\[[0-2]\])?", 0..12)
                .prop_flat_map(|tests| (Just(tests.clone()), Just(tests).prop_shuffle()))
        ) {
            let [tests, shuffled] = [&tests, &shuffled].map(|tests| Vec::from_iter(tests.iter().map(String::as_str)));
            let found = between(&tests, &shuffled);
            prop_assert!(found.lost.is_empty() && found.fixed.is_empty() && found.new.is_empty());
            prop_assert_eq!(found.failed.len(), found.failed_before_too.len());
            if let Some(ran) = shuffled.iter().position(|test| !test.starts_with('~')) {
                let fewer = [&shuffled[..ran], &shuffled[ran + 1..]].concat();
                prop_assert_eq!(between(&tests, &fewer).lost, [&shuffled[ran][1..]]);
            }
        }
    }
}
