//! Putting together what the runners of one command left behind.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_host::process::Finished;
use pipe_host::text;

use super::junit::Dialect;
use super::reports::{LARGEST_BYTES, read_report};
use super::{Outcome, TestResult, TestResults, cargo, cause, go, log};

/// Before the exit code, on the last line of a shim's log.
const END: char = '\x1e';
const LONGEST_LINE: usize = 1 << 16;

/// Reads a command's output as it comes, for a `cargo test` that was not started from PATH.
#[derive(Default)]
pub struct LiveOutput {
    line: Vec<u8>,
    cargo: Option<cargo::Reader>,
    has_stopped_early: bool,
}

impl LiveOutput {
    pub fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece.iter().take(LONGEST_LINE.saturating_sub(self.line.len())));
            if piece.ends_with(b"\n") {
                let bytes = std::mem::take(&mut self.line);
                self.read(text::plain(&String::from_utf8_lossy(&bytes)).trim_end());
            }
        }
    }

    fn read(&mut self, line: &str) {
        if line.starts_with("   Doc-tests ") || line.starts_with("     Running ") && line.contains("/deps/") {
            self.cargo.get_or_insert_default();
        } else if let Some(cargo) = &mut self.cargo {
            // With `--no-fail-fast`, a count of the failed targets follows the last such line.
            self.has_stopped_early |= line.starts_with("error: test failed");
            self.has_stopped_early &= !(line.starts_with("error: ") && line.ends_with(" failed:"));
            cargo.line(line);
        }
    }
}

/// The results in the reporters' `folder`, and else in `stream`.
pub fn gather(folder: &Path, stream: LiveOutput, finished: &Finished) -> Option<TestResults> {
    let is_log =
        |entry: &fs::DirEntry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() < LARGEST_BYTES * 8);
    let logs = fs::read_dir(folder).into_iter().flatten().flatten().filter(is_log);
    let mut logs: Vec<PathBuf> = logs.map(|entry| entry.path()).collect();
    logs.sort();
    let (mut parts, mut packages, mut go_runs, mut has_cargo) = (Vec::new(), Vec::new(), Vec::new(), false);
    for path in logs {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let read = || String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        match name.split('.').collect::<Vec<_>>()[..] {
            [_, "jsonl"] => parts.push(log::parse(&read())),
            ["cargo", _] => {
                has_cargo = true;
                parts.extend(cargo_test(&read(), finished));
            }
            ["nextest", _] => {
                has_cargo = true;
                parts.extend(nextest(&path, ended(&read()).1, finished));
            }
            ["package", _] => {
                let log = read();
                let (log, code) = ended(&log);
                packages.push(go::package(log, code));
            }
            ["go", _] => go_runs.push(read()),
            _ => {}
        }
    }
    packages.sort_by(|left, right| {
        left.tests.first().map(|test| &test.name).cmp(&right.tests.first().map(|test| &test.name))
    });
    for log in go_runs {
        let (tests, is_complete) = (go::unbuilt(&log, &finished.stdout), ended(&log).1.is_some());
        packages.extend((!tests.is_empty() || !is_complete).then_some(TestResults { tests, is_complete }));
    }
    parts.append(&mut packages);
    // Other runners print what a failed test printed, which may be a run of cargo's.
    if !has_cargo && !parts.iter().any(TestResults::has_failure) {
        let printed = stream.cargo.and_then(cargo::Reader::finish);
        parts.extend(
            printed.map(|found| TestResults { is_complete: found.is_complete && !stream.has_stopped_early, ..found }),
        );
    }
    TestResults::join(parts)
}

/// A shim's log without its last line, and the exit code from that.
fn ended(log: &str) -> (&str, Option<i32>) {
    let found = log.rsplit_once(END).and_then(|(rest, code)| Some((rest, Some(code.trim().parse().ok()?))));
    found.unwrap_or((log, None))
}

fn cargo_test(log: &str, finished: &Finished) -> Option<TestResults> {
    let (log, code) = ended(log);
    let mut reader = cargo::Reader::default();
    text::plain(log).lines().for_each(|line| reader.line(line));
    let has_begun = log.contains("running ");
    match reader.finish() {
        None if has_begun || code == Some(0) => None,
        None => Some(unbuilt(finished)),
        Some(mut results) => {
            results.is_complete &= code.is_some();
            // A test program crashed, or has no harness.
            if code != Some(0) && !results.has_failure() {
                let message = cause(&finished.stdout);
                results.tests.push(TestResult::synthetic("", "cargo test", Outcome::Failed, Some(&message)));
            }
            Some(results)
        }
    }
}

fn nextest(log: &Path, code: Option<i32>, finished: &Finished) -> Option<TestResults> {
    const BUILD_FAILED: i32 = 101;
    let report = Some(log.with_added_extension("xml"))
        .filter(|report| report.symlink_metadata().is_ok_and(|file| file.is_file()));
    match report.and_then(|report| read_report(&report, Dialect::Nextest).ok()) {
        Some(results) => Some(TestResults { is_complete: !finished.stdout.contains(" not run due to "), ..results }),
        None => (code == Some(BUILD_FAILED)).then(|| unbuilt(finished)),
    }
}

fn unbuilt(finished: &Finished) -> TestResults {
    let failure = TestResult::synthetic("", "build", Outcome::Failed, Some(&cause(&finished.stdout)));
    TestResults { tests: vec![failure], is_complete: false }
}
