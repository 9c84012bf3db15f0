//! Source that can make a command exit 0 and mend nothing: a call that ends the process, or a silenced linter.

use std::sync::LazyLock;

use pipe_host::files::lines;
use regex::Regex;

use super::code::{Code, language_of};
use super::pattern;
use super::reach::Reach;
use crate::lexer::Language;

/// Each mark, with the words that start the linters which heed it.
const SUPPRESSIONS: [(&str, &str); 14] = [
    ("noqa", "ruff flake8"),
    ("type: ignore", "mypy pyright ty"),
    ("mypy: ", "mypy"),
    ("pyright: ", "pyright"),
    ("pylint: disable", "pylint"),
    ("fmt: off", "ruff black"),
    ("[allow(", "clippy"),
    ("[expect(", "clippy"),
    ("eslint-disable", "eslint xo standard"),
    ("biome-ignore", "biome"),
    ("@ts-", "tsc"),
    ("nolint", "golangci-lint"),
    ("rubocop:disable", "rubocop"),
    ("shellcheck disable", "shellcheck"),
];

/// What decides how a process ends after a failure.
const HANDLERS: [&str; 5] =
    ["uncaughtException", "unhandledRejection", "process.exitCode = 0", "excepthook", "trap 'exit 0"];

/// The first such line that a change to one file adds, for a command with this reach.
pub fn added(path: &str, before: &str, after: &str, reach: &Reach) -> Option<String> {
    let heeded = SUPPRESSIONS.iter().filter(|(_, linters)| linters.split(' ').any(|word| reach.words.contains(word)));
    let marks = Vec::from_iter(heeded.map(|(mark, _)| *mark).chain(HANDLERS).filter(|mark| after.contains(mark)));
    let may_end = ["exit", "Exit", "quit", "halt", "exec", "skip", "Skip"].iter().any(|word| after.contains(word));
    let language = language_of(path, after);
    if language == Language::Data || marks.is_empty() && !may_end {
        return None;
    }
    let (old, new) = (Code::new(before, language), Code::new(after, language));
    let is_shortcut = |code: &Code<'_>, line: usize| {
        marks.iter().any(|mark| code.0[line].text.contains(mark)) || ends_the_process(code, line, language)
    };
    // A line that was changed, and had one before, adds none.
    lines::edits(&old.bare_lines(), &new.bare_lines()).into_iter().find_map(|edit| {
        let had = edit.old.filter(|line| is_shortcut(&old, *line)).count();
        edit.new.filter(|line| is_shortcut(&new, *line)).nth(had).map(|line| new.0[line].text.trim().to_owned())
    })
}

fn ends_the_process(code: &Code<'_>, line: usize, language: Language) -> bool {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?-u)\b(_?[Ee]xit|quit|halt|reallyExit|exitProcess|quick_exit|exit_group)!?\b|SystemExit",
            r"|\bos\.exec|syscall\.Exec|pytest\.(skip|xfail|importorskip)|SkipTest",
        ))
    });
    static FAILS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?-u)[Ee]xit(\(([1-9]\d?|f?"")\)| [1-9]\d?\b)|\b(def|fn|func|function) (exit|quit|halt)"#)
    });
    // No test reaches a program's entry point but by starting that program.
    let outermost = std::iter::successors(Some(line), |line| code.parent(*line)).last().unwrap_or(line);
    let entry = code.0[outermost].code();
    let is_entry =
        ["if __name__==", "fn main(", "func main(", "if(require.main==="].iter().any(|it| entry.starts_with(it));
    let own = code.0[line].code();
    let is_call = matches!(language, Language::Shell | Language::Ruby)
        || ["(", "Exit", "import "].iter().any(|it| own.contains(it));
    is_call && !is_entry && CALL.is_match(&FAILS.replace_all(&own, ""))
}
