//! `known_failures`: the tests that may go on failing.

use regex::RegexSet;

use super::TestResult;

/// What parts a file, class, suite and test, in one runner's spelling or another's.
const SEPARATOR: &str = r"(?:::|\.|#|/| > | › | )";

/// Names and globs. A name may leave out the file or class before it and the parameters after it, and a file, class
/// or suite covers the tests in it. `*` and `?` are the only wildcards, as names are full of brackets.
#[derive(Debug, Clone, Default)]
pub struct KnownFailures(RegexSet);

impl KnownFailures {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let expressions = patterns.iter().map(|pattern| expression(pattern)).collect::<Result<Vec<_>, _>>()?;
        RegexSet::new(expressions).map(Self).map_err(|_| "there are too many patterns; use globs".into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, test: &TestResult) -> bool {
        self.0.is_match(&test.name) || test.context().is_some_and(|context| self.0.is_match(context))
    }
}

fn expression(pattern: &str) -> Result<String, String> {
    let pattern = pattern.trim().trim_start_matches("./").trim_end_matches('/');
    if pattern.is_empty() {
        return Err("a test's name is empty".into());
    }
    let spaced = ["::", " > ", " › "].iter().fold(pattern.to_owned(), |text, separator| text.replace(separator, " "));
    let body: String = spaced
        .chars()
        .map(|letter| match letter {
            '*' => ".*".into(),
            '?' => ".".into(),
            '.' | '#' | '/' | ' ' => SEPARATOR.into(),
            other => regex::escape(other.encode_utf8(&mut [0; 4])),
        })
        .collect();
    // A mere space starts or ends no part of a name: `adds` is not `a.js::never adds up`.
    Ok(format!(r"(?:^|::|[./]| > | - ){body}(?:$|::|[./\[(]| > )"))
}

#[cfg(test)]
mod tests {
    use super::super::Outcome;
    use super::*;

    fn covers(pattern: &str, name: &str) -> bool {
        KnownFailures::new(&[pattern.into()]).unwrap().matches(&TestResult::new(name, Outcome::Failed, None))
    }

    #[test]
    fn a_name_is_matched_as_people_write_it() {
        let name = "tests/test_calc.py::TestAdd::test_sum[2-3]";
        for pattern in
            [name, "test_sum", "test_sum[2-3]", "TestAdd.test_sum", "./tests/test_calc.py", "tests/", "*_s?m*"]
        {
            assert!(covers(pattern, name), "{pattern}");
        }
        for pattern in ["test_su", "sum", "test_sum[2]", "TestSub::test_sum", "test_s*x"] {
            assert!(!covers(pattern, name), "{pattern}");
        }
        assert!(covers("CalcTest#adds", "org.x.CalcTest.adds") && covers("TestAdd", "x.org/calc::TestAdd/zero"));
        assert!(covers("calc adds up", "a.js::calc > adds up") && !covers("adds", "a.js::calc > adds up"));
    }

    #[test]
    fn a_file_covers_its_own_failure_to_load() {
        let failure = TestResult::synthetic("tests/test_db.py", "collection", Outcome::Failed, None);
        assert!(KnownFailures::new(&["test_db.py".into()]).unwrap().matches(&failure));
        assert!(KnownFailures::new(&[" ".into()]).is_err());
    }
}
