//! Reading the logs of `go test` and of each package's test program.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use super::{CUT_SHORT, Outcome, TestResult, TestResults, cause};

/// What starts each line that the test program itself prints.
const MARK: char = '\x16';

/// `log` has the package's folder, the program's arguments and what it printed. `code` is its exit code.
pub fn package(log: &str, code: Option<i32>) -> TestResults {
    let mut lines = log.lines();
    let (package, arguments) = (import_path(Path::new(lines.next().unwrap_or(""))), lines.next().unwrap_or(""));
    let is_marked = log.contains(MARK);
    let (mut tests, mut open) = (Vec::<(&str, Option<Outcome>)>::new(), HashMap::new());
    let (mut logged, mut current, mut has_ended) = (BTreeMap::<&str, Vec<&str>>::new(), "", false);
    for line in lines {
        let own = if is_marked { line.split_once(MARK).map_or("", |(_, own)| own) } else { line };
        let words: Vec<&str> = own.split_whitespace().take(3).collect();
        match words[..] {
            ["===", "RUN", name] => {
                open.insert(name, tests.len());
                tests.push((name, None));
                current = name;
            }
            ["===", ..] => current = words.get(2).copied().unwrap_or(""),
            ["---", word @ ("PASS:" | "SKIP:" | "FAIL:"), name] => {
                let outcome =
                    [("PASS:", Outcome::Passed), ("SKIP:", Outcome::Skipped)].into_iter().find(|(is, _)| *is == word);
                open.remove(name)
                    .into_iter()
                    .for_each(|at| tests[at].1 = Some(outcome.map_or(Outcome::Failed, |is| is.1)));
                current = name;
            }
            ["PASS" | "FAIL"] => (has_ended, current) = (true, ""),
            _ => logged.entry(current).or_default().push(line),
        }
    }
    let panic = log.lines().find(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
    let said = |name: &str| logged.get(name).map(|lines| message(lines)).filter(|message| !message.is_empty());
    let result = |&(name, outcome): &(&str, Option<Outcome>)| {
        let message = match outcome {
            None => Some(panic.unwrap_or(CUT_SHORT).to_owned()),
            Some(Outcome::Failed) => said(name).or_else(|| {
                let failed =
                    |(other, is): &&(&str, _)| *is == Some(Outcome::Failed) && other.starts_with(&format!("{name}/"));
                tests.iter().filter(failed).find_map(|(subtest, _)| said(subtest)).or(panic.map(String::from))
            }),
            Some(_) => None,
        };
        TestResult::new(format!("{package}::{name}"), outcome.unwrap_or(Outcome::Failed), message.as_deref())
    };
    let mut results: Vec<TestResult> = tests.iter().map(result).collect();
    let has_failure = results.iter().any(|test| test.outcome == Outcome::Failed);
    // TestMain may rightly run no test, as where a database is missing.
    let opted_out = code == Some(0) && tests.is_empty();
    if code != Some(0) && !has_failure {
        let message = panic.map(String::from).or_else(|| logged.get("").map(|lines| cause(&lines.join("\n"))));
        results.push(TestResult::synthetic(&package, "TestMain", Outcome::Failed, message.as_deref()));
    }
    let stopped = has_failure && arguments.contains("-test.failfast");
    TestResults { tests: results, is_complete: opted_out || has_ended && !stopped }
}

/// The first thing that a test reported as an error, or else logged.
fn message(lines: &[&str]) -> String {
    let is_log =
        |line: &str| line.trim_start_matches([' ', '\x0f']).split(' ').next().is_some_and(|at| at.contains(".go:"));
    // Newer versions of Go mark errors.
    let first = lines.iter().position(|line| line.contains('\x0f'));
    let first = first.or_else(|| lines.iter().position(|line| line.starts_with("panic: ")));
    let Some(first) = first.or_else(|| lines.iter().rposition(|line| line.starts_with(' ') && is_log(line))) else {
        return cause(&lines.join("\n"));
    };
    let more = lines[first + 1..].iter().take_while(|line| line.starts_with("        "));
    let kept = [&lines[first]].into_iter().chain(more.filter(|line| !line.contains("Error Trace:")));
    Vec::from_iter(kept.copied()).join(" ").replace(['\x0e', '\x0f'], "")
}

/// The packages that `go test` says it could not build. The compiler's words are only in the command's `output`.
pub fn unbuilt(log: &str, output: &str) -> Vec<TestResult> {
    let failure = |line: &str| {
        let line = line.replace("\\t", "\t");
        let (package, rest) = line.split_once("FAIL\t")?.1.split_once(" [")?;
        let own = output.split_once(&format!("# {package}")).map_or(output, |(_, own)| own);
        let own = own.split("\n# ").find(|part| part.contains(".go:")).unwrap_or(own);
        let is_unbuilt = rest.starts_with("build failed]") || rest.starts_with("setup failed]");
        is_unbuilt.then(|| TestResult::synthetic(package, "build", Outcome::Failed, Some(&cause(own))))
    };
    log.lines().filter(|line| line.contains(" failed]")).filter_map(failure).collect()
}

fn import_path(folder: &Path) -> String {
    let of_module = |top: &Path| {
        let manifest = Some(top.join("go.mod")).filter(|manifest| manifest.is_file())?;
        let manifest = fs::read_to_string(manifest).ok()?;
        let module = manifest.lines().find_map(|line| line.trim().strip_prefix("module")?.split_whitespace().next())?;
        let path = Path::new(module.trim_matches('"')).join(folder.strip_prefix(top).ok()?);
        Some(path.to_string_lossy().trim_end_matches('/').to_owned())
    };
    folder.ancestors().find_map(of_module).unwrap_or_else(|| folder.to_string_lossy().into_owned())
}
