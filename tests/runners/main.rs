//! Each test's result, read from the real test runners. `.ci/runners.sh` installs them and runs these tests.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod go;
mod java;
mod javascript;
mod python;
#[path = "../rig/mod.rs"]
mod rig;
mod rust;

use std::path::PathBuf;
use std::time::Duration;

use pipe_engine::criteria::results::{self, KnownFailures, Outcome, TestResult, TestResults};
use pipe_host::process::{Command, Shell};

use rig::Project;

const LIMIT: Duration = Duration::from_secs(600);

fn tools() -> PathBuf {
    std::env::var_os("PIPE_TEST_RUNNERS").expect("run .ci/runners.sh").into()
}

/// A project in which commands find the runners.
struct Suite(Project);

struct Run {
    results: Option<TestResults>,
    passed: bool,
    output: String,
}

impl Suite {
    fn new(files: &[(&str, &str)]) -> Self {
        let (mut project, tools) = (Project::empty(), tools());
        let folders = ["bin", "conda/bin", "node_modules/.bin"].map(|folder| tools.join(folder).display().to_string());
        let (path, tmp) = (format!("{}:{}", folders.join(":"), project.env["PATH"].display()), project.probe.clone());
        let rustup =
            std::env::var_os("RUSTUP_HOME").map_or(std::env::home_dir().unwrap().join(".rustup"), PathBuf::from);
        project.set("PATH", path).set("TMPDIR", tmp).set("RUSTUP_HOME", rustup).set("PYTHONDONTWRITEBYTECODE", "1");
        project
            .set("GOCACHE", tools.join("go-build"))
            .set("CGO_ENABLED", "0")
            .set("npm_config_update_notifier", "false");
        files.iter().for_each(|(path, text)| _ = project.write(path, text));
        Self(project)
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        self.0.write(path, text);
        self
    }

    fn shell(&self) -> Shell {
        let env = self.0.env.iter().map(|(name, value)| (name.into(), value.clone())).collect();
        Shell { env, ..Shell::trusted(&self.0.dir) }
    }

    fn run(&self, line: &str) -> Run {
        self.run_for(line, None)
    }

    fn run_for(&self, line: &str, junit: Option<&str>) -> Run {
        let results::Observed { finished, results, report_error } =
            results::run(&self.shell(), line, junit, LIMIT).unwrap();
        assert_eq!(report_error, None, "{}", finished.stdout);
        Run { results, passed: finished.exit.succeeded(), output: finished.stdout }
    }

    /// Runs it, and holds it to the lines that it prints with no reporter, but for times, order and stack frames.
    #[track_caller]
    fn run_unchanged(&self, line: &str) -> Run {
        let lines = |output: &str| {
            let words = |line: &str| line.replace("ms", "s").replace(|letter: char| !letter.is_alphabetic(), "");
            let lines = output.lines().filter(|line| !line.contains("(node:") && !line.starts_with("Time:"));
            let mut lines: Vec<String> = lines.map(words).filter(|line| !line.is_empty()).collect();
            lines.sort();
            lines
        };
        let (run, plain) = (self.run(line), self.shell().run(Command::shell(line).merged(), LIMIT).unwrap());
        assert_eq!((run.passed, lines(&run.output)), (plain.exit.succeeded(), lines(&plain.stdout)));
        run
    }
}

impl Run {
    #[track_caller]
    fn results(&self) -> &TestResults {
        self.results.as_ref().unwrap_or_else(|| panic!("no results in:\n{}", self.output))
    }

    /// `+name` passed, `-name` failed and `~name` was skipped. A `!` follows the sign of a synthetic entry.
    #[track_caller]
    fn shows(self, wanted: &[&str]) -> Self {
        let spell = |test: &TestResult| {
            let sign = ["+", "~", "-"][test.outcome as usize];
            format!("{sign}{}{}", if test.is_synthetic { "!" } else { "" }, test.name)
        };
        let (mut found, mut wanted) = (Vec::from_iter(self.results().tests.iter().map(spell)), wanted.to_vec());
        found.sort();
        wanted.sort_unstable();
        assert_eq!(found, wanted, "{}", self.output);
        self
    }

    #[track_caller]
    fn complete(self, is_complete: bool) -> Self {
        assert_eq!(self.results().is_complete, is_complete, "{}", self.output);
        self
    }

    /// The first failure's message holds `words`.
    #[track_caller]
    fn says(self, words: &str) -> Self {
        let failure = self.results().tests.iter().find(|test| test.outcome == Outcome::Failed).unwrap();
        assert!(
            failure.message.as_ref().is_some_and(|message| message.contains(words)),
            "{failure:?}\n{}",
            self.output
        );
        self
    }

    #[track_caller]
    fn fixes(&self, before: &Self, fixed: &[&str]) {
        let found = results::compare(Some(before.results()), self.results(), &KnownFailures::default());
        assert!(self.passed && self.results().is_complete && !before.passed, "{}", self.output);
        assert_eq!(
            (found.lost, found.failed, found.fixed),
            (vec![], vec![], Vec::from_iter(fixed.iter().map(|name| name.to_string())))
        );
    }
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn several_runners_in_one_command_add_up_and_other_commands_have_no_results() {
    let suite = Suite::new(&[
        ("test_a.py", "def test_a(): pass"),
        ("b.test.js", "require('node:test')('b', () => {})"),
        ("Makefile", "test:\n\tpytest -q\n\tsh more.sh\n"),
        ("more.sh", "node --test > out.txt 2>&1; pytest -q"),
    ]);
    suite
        .run("! false && test \"$(make test)\"")
        .shows(&["+test_a.py::test_a", "+b.test.js::b", "+test_a.py::test_a"])
        .complete(true);
    let others =
        "python3 -c 'import unittest' && node -e 0 && pytest -VV && pytest -h && pytest --collect-only && mocha -V";
    assert!(suite.run_unchanged(others).results.is_none());
    assert_eq!(
        suite
            .0
            .probe
            .read_dir()
            .unwrap()
            .flatten()
            .filter(|left| left.file_name().to_string_lossy().starts_with("pipe"))
            .count(),
        0
    );
}
