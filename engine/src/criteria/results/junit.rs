//! Reading JUnit XML.

use std::collections::HashSet;
use std::sync::LazyLock;

use pipe_host::text;
use regex::Regex;
use roxmltree::Node;

use super::{Outcome, TestResult, TestResults};

/// How a test's name is made of a case's class and name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `class::name`
    Any,
    /// `class.name`
    Java,
    /// The name alone, as `cargo test` has it.
    Nextest,
}

pub fn parse(xml: &str, dialect: Dialect) -> Result<TestResults, roxmltree::Error> {
    // Runners copy colour codes into their reports, which XML forbids.
    let xml = text::printable(&text::plain(xml.trim_start())).into_owned();
    let document = roxmltree::Document::parse(&xml)?;
    let cases = || document.descendants().filter(|node| node.has_tag_name("testcase"));
    let suites: HashSet<(&str, &str)> = cases()
        .map(names)
        .flat_map(|(class, name)| name.match_indices(" > ").map(move |(end, _)| (class, &name[..end])))
        .collect();
    let mut tests: Vec<TestResult> = Vec::new();
    for case in cases() {
        let test = result(case, dialect, &suites);
        // pytest lists a test that failed a second time if its teardown fails too.
        let is_teardown = test.message.as_ref().is_some_and(|message| message.starts_with("failed on teardown"));
        if !(is_teardown && tests.last().is_some_and(|last| last.name == test.name)) {
            tests.push(test);
        }
    }
    let counts = |suite: &Node<'_, '_>, key| suite.attribute(key).and_then(|count| count.parse::<u32>().ok()) > Some(0);
    if tests.iter().all(|test| test.outcome != Outcome::Failed)
        && document.descendants().any(|suite| counts(&suite, "failures") || counts(&suite, "errors"))
    {
        tests.push(TestResult::synthetic("", "suite", Outcome::Failed, Some("the report counts a failure")));
    }
    Ok(TestResults { tests, is_complete: true })
}

fn names<'a>(case: Node<'a, '_>) -> (&'a str, &'a str) {
    (case.attribute("classname").unwrap_or(""), case.attribute("name").unwrap_or(""))
}

fn result(case: Node<'_, '_>, dialect: Dialect, suites: &HashSet<(&str, &str)>) -> TestResult {
    let child = |tag| case.children().find(|child| child.has_tag_name(tag));
    let (class, name) = names(case);
    let failure = child("failure").or_else(|| child("error"));
    let is_skipped =
        child("skipped").is_some() || matches!(case.attribute("status"), Some("notrun" | "disabled" | "skipped"));
    let printed = child("system-out").and_then(|printed| printed.text()).unwrap_or("");
    // nextest goes by a test's exit code alone.
    let left_early =
        dialect == Dialect::Nextest && printed.contains("running 1 test") && !printed.contains("test result:");
    let (outcome, message) = match failure {
        Some(failure) => (Outcome::Failed, Some(message(failure, dialect))),
        None if left_early => (Outcome::Failed, Some(super::CUT_SHORT.to_owned())),
        None => (if is_skipped { Outcome::Skipped } else { Outcome::Passed }, None),
    };
    let full = match dialect {
        Dialect::Java => format!("{class}.{}", name.trim_end_matches("()")),
        Dialect::Any if !class.is_empty() => format!("{class}::{name}"),
        _ => name.to_owned(),
    };
    let synthetic = |context, what| TestResult::synthetic(context, what, outcome, message.as_deref());
    let suite = case.parent().and_then(|suite| suite.attribute("name")).unwrap_or("");
    let is_about_collection = case
        .children()
        .any(|child| matches!(child.attribute("message"), Some("collection failure" | "collection skipped")));
    if is_about_collection || class.ends_with("_FailedTest") {
        synthetic(name, "collection")
    } else if [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"].iter().any(|ending| name.ends_with(ending))
        && (!name.contains(' ') || name.starts_with('/'))
    {
        synthetic(if class == name { name } else { "" }, "file")
    } else if failure.is_none() {
        TestResult::new(full, outcome, message.as_deref())
    } else if suites.contains(&(class, name)) {
        synthetic(&full, "hook")
    } else if name == "TestMain" || name.ends_with(" failed]") {
        synthetic(suite, "package")
    } else if is_invented(name) || name == class && dialect == Dialect::Java {
        // JavaScript's reporters have no class that the tests in the hook's reach would share.
        synthetic(if class.contains(' ') || name.contains(' ') { "" } else { class }, "hook")
    } else if is_invented(class) && !class.is_empty() {
        synthetic("", "hook")
    } else {
        TestResult::new(full, outcome, message.as_deref())
    }
}

/// The names that runners give to a failure outside any test.
fn is_invented(name: &str) -> bool {
    static INVENTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(concat!(
            r"^(?:|classMethod|initializationError|executionError)$|^(?:setUp|tearDown)(?:Class|Module)\b",
            r#"|"(?:before|after) (?:all|each)" hook|Test suite failed to run|Test execution failure: "#,
        ))
        .ok()
    });
    INVENTED.as_ref().is_some_and(|invented| invented.is_match(name))
}

fn message(failure: Node<'_, '_>, dialect: Dialect) -> String {
    let (summary, body) = (failure.attribute("message").unwrap_or(""), failure.text().unwrap_or(""));
    match dialect {
        Dialect::Nextest => super::panic_message(body.lines()),
        _ if matches!(summary, "" | "Failed" | "collection failure") => super::cause(body),
        _ => summary.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{KnownFailures, compare};
    use super::*;

    fn suite(cases: &str) -> TestResults {
        parse(&format!("<testsuites><testsuite name='pkg'>{cases}</testsuite></testsuites>"), Dialect::Any).unwrap()
    }

    #[test]
    fn each_case_has_its_outcome_and_message() {
        let found = suite(
            "<testcase classname='c' name='a'><failure message='1 is not 2'/></testcase>\
             <testcase name='b'><skipped/></testcase><testcase name='c'/>",
        );
        let wanted = [
            TestResult::new("c::a", Outcome::Failed, Some("1 is not 2")),
            TestResult::new("b", Outcome::Skipped, None),
            TestResult::new("c", Outcome::Passed, None),
        ];
        assert_eq!(found.tests, wanted);
    }

    #[test]
    fn what_a_runner_invents_for_a_failure_need_not_come_back() {
        let now = suite("<testcase classname='pkg' name='s > a'/>");
        for before in [
            "<testcase name='pkg'><error message='collection failure'/></testcase>",
            "<testcase classname='' name='TestMain'><failure message='Failed'/></testcase>",
            "<testcase classname='pkg' name='[build failed]'><error/></testcase>",
            "<testcase classname='pkg' name='initializationError'><failure/></testcase>",
            "<testcase classname='s' name='s &quot;before all&quot; hook for a'><failure/></testcase>",
            "<testcase classname='Test suite failed to run' name='a.test.js'><error/></testcase>",
            "<testcase classname='pkg' name='s'><failure/></testcase><testcase classname='pkg' name='s > a'><skipped/></testcase>",
            "<testcase classname='pkg' name='s > a'><failure/></testcase>\
             <testcase classname='pkg' name='s > a'><error message='failed on teardown with x'/></testcase>",
        ] {
            let found = compare(Some(&suite(before)), &now, &KnownFailures::default());
            assert_eq!((found.lost, found.fixed), (vec![], vec!["pkg::s > a".to_owned()]), "{before}");
        }
    }

    #[test]
    fn a_failure_that_only_the_suite_counts_is_one() {
        let found = parse("<testsuite errors='1'><testcase name='a'/></testsuite>", Dialect::Any).unwrap();
        assert_eq!(found.tests.last().map(|test| test.outcome), Some(Outcome::Failed));
    }
}
