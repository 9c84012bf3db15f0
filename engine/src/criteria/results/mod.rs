//! Each test's result, from whichever test runners a command starts.

mod cargo;
mod cause;
mod compare;
mod gather;
mod go;
pub mod junit;
mod known;
mod log;
mod reporters;
mod reports;

use std::path::{Path, PathBuf};
use std::time::Duration;

use pipe_host::process::{Command, Finished, Shell};
use pipe_host::{Context, Halt, text};
use serde::{Deserialize, Serialize};

pub use cause::cause;
pub use compare::{Comparison, compare};
pub use known::KnownFailures;
use reporters::{Reporters, Scripts};
pub use reports::report_glob;

const MESSAGE_WIDTH: usize = 200;
const CUT_SHORT: &str = "the process ended during this test";

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// An expected failure too.
    Skipped,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    pub outcome: Outcome,
    /// One line, for a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// It is no test: it stands for a build, collection or hook failure, or for a file with no tests.
    /// Its name is `SCOPE (WHAT)`, where the names of the tests that it concerns start with SCOPE, which may be empty.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_synthetic: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestResults {
    pub tests: Vec<TestResult>,
    /// False where a runner began and did not reach its end, or stopped at its first failure.
    pub is_complete: bool,
}

#[derive(Debug)]
pub struct Observed {
    pub finished: Finished,
    /// `None` where no known runner was seen.
    pub results: Option<TestResults>,
    /// Why the report that `junit:` names could not be read.
    pub report_error: Option<String>,
}

impl TestResult {
    fn new(name: impl Into<String>, outcome: Outcome, message: Option<&str>) -> Self {
        let message = message.filter(|message| outcome == Outcome::Failed && !message.trim().is_empty());
        Self { name: name.into(), outcome, message: message.map(String::from), is_synthetic: false }
    }

    fn synthetic(context: &str, what: &str, outcome: Outcome, message: Option<&str>) -> Self {
        Self { is_synthetic: true, ..Self::new(format!("{context} ({what})").trim_start(), outcome, message) }
    }

    /// What a synthetic entry stands for.
    fn context(&self) -> Option<&str> {
        let (context, _) = self.name.rsplit_once('(').filter(|_| self.is_synthetic)?;
        Some(context.trim_end())
    }
}

impl TestResults {
    fn has_failure(&self) -> bool {
        self.tests.iter().any(|test| test.outcome == Outcome::Failed)
    }

    fn join(parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        parts.into_iter().reduce(|mut all, part| {
            all.is_complete &= part.is_complete;
            all.tests.extend(part.tests);
            all
        })
    }

    /// Takes out what differs from one workspace to the next, and makes each name and message one line.
    fn tidy(mut self, shell: &Shell) -> Self {
        let spelled = |folder: &Path| [folder.canonicalize().unwrap_or_default(), folder.to_owned()];
        let tmp = shell.get("TMPDIR").into_iter().flat_map(|tmp| spelled(tmp.as_ref())).map(|tmp| (tmp, "$TMPDIR"));
        let places: Vec<(String, &str)> = tmp
            .chain(spelled(&shell.dir).map(|root| (root, ".")))
            .filter(|(folder, _)| folder.parent().is_some())
            .map(|(folder, short)| (folder.to_string_lossy().into_owned(), short))
            .collect();
        let relative = |text: &str| {
            places.iter().fold(text.to_owned(), |text, (folder, short)| match *short {
                "." => text.replace(&format!("{folder}/"), "").replace(folder, short),
                _ => text.replace(folder, short),
            })
        };
        for test in &mut self.tests {
            test.name = text::printable(&relative(&text::plain(&test.name)).replace('\n', " ")).into_owned();
            test.message = test.message.take().map(|message| one_line(&relative(&text::plain(&message))));
        }
        self
    }
}

/// Runs a shell line with its output merged. `junit` names the reports to read in the place of the known runners.
pub fn run(shell: &Shell, line: &str, junit: Option<&str>, limit: Duration) -> Result<Observed, Halt> {
    let mut observed = match junit {
        Some(pattern) => run_for_report(shell, line, pattern, limit)?,
        None if !may_start_a_runner(line) => Observed {
            finished: shell.run_check(Command::shell(line).merged(), limit)?,
            results: None,
            report_error: None,
        },
        None => run_with_reporters(shell, line, limit)?,
    };
    observed.results = observed.results.map(|results| results.tidy(shell));
    Ok(observed)
}

/// Writing the reporters takes a good part of the time that one of these programs does.
fn may_start_a_runner(line: &str) -> bool {
    const START_NOTHING: [&str; 16] = [
        "[", "cat", "cd", "cmp", "cut", "diff", "echo", "exit", "false", "grep", "head", "ls", "tail", "test", "true",
        "wc",
    ];
    super::shell::invocations(line).iter().any(|invocation| {
        invocation.words.iter().find(|word| *word != "!").is_some_and(|program| !START_NOTHING.contains(&&**program))
    })
}

fn run_for_report(shell: &Shell, line: &str, pattern: &str, limit: Duration) -> Result<Observed, Halt> {
    let awaited = reports::Named::expect(&shell.dir, pattern);
    let finished = shell.run_check(Command::shell(line).merged(), limit)?;
    let read = awaited.and_then(|awaited| awaited.read());
    Ok(Observed { finished, report_error: read.as_ref().err().cloned(), results: read.ok() })
}

fn run_with_reporters(shell: &Shell, line: &str, limit: Duration) -> Result<Observed, Halt> {
    let scripts = Scripts::of(&shell.dir, line);
    let tmp = shell.get("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from);
    let reporters =
        Reporters::install(shell, line, &scripts, &tmp).at("write the reporters for a gate's tests in", &tmp)?;
    let java = reports::Java::expect(&shell.dir, &scripts);
    let (command, mut stream) = (Command::shell(&reporters.line).merged(), gather::LiveOutput::default());
    let finished = reporters.shell.watch_check(command, limit, &mut |bytes| stream.push(bytes))?;
    let parts = [gather::gather(reporters.folder(), stream, &finished), java.and_then(|java| java.read(&finished))];
    Ok(Observed { finished, results: TestResults::join(parts.into_iter().flatten()), report_error: None })
}

/// A cut falls between words, so that it leaves no half of a secret for redaction to miss.
fn one_line(message: &str) -> String {
    let line = text::headline(message, MESSAGE_WIDTH);
    match line.strip_suffix('…').filter(|_| line.chars().count() == MESSAGE_WIDTH) {
        Some(cut) => format!("{} …", cut.rsplit_once(' ').unwrap_or_default().0),
        None => line,
    }
}

/// What a Rust test that printed `lines` panicked with.
fn panic_message<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> String {
    let is_text = |line: &&str| !line.trim().is_empty() && !line.starts_with("note: ") && *line != "stack backtrace:";
    let said = lines.clone().skip_while(|line| !line.contains("panicked at ")).skip(1).take_while(is_text).take(4);
    let said = Vec::from_iter(said).join(" ");
    if said.is_empty() { cause(&Vec::from_iter(lines).join("\n")) } else { said }
}
