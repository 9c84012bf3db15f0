//! Telling a check that could not run, for want of a program, from one that failed.

use std::sync::LazyLock;

use pipe_host::files::conventions::is_python_tool;
use pipe_host::files::tree::file_name;
use regex::Regex;

use super::scripts::is_among;
use super::shell::invocations;
use crate::checks::Reach;

const BUILT_IN: &str = "test [ [[ cd echo printf true false : exit export set unset . source read command type eval \
    exec trap umask ulimit wait if for while until case function { ! alias time local";

/// The first program of a line, where the shell has to find it on PATH.
pub fn first_program(line: &str) -> Option<String> {
    let word = invocations(line).into_iter().find(|invocation| !invocation.is_substituted)?.words.into_iter().next()?;
    let is_plain = !word.contains(['=', '/', '$']) && !is_among(BUILT_IN, &word) && !line.contains("()");
    is_plain.then_some(word)
}

/// The program that a command starts and that its `output` reports missing. What the code under test fails to
/// start is that code's failure, and so is a program that the agent may be asked to write.
pub fn missing_program(output: &str, reach: &Reach) -> Option<String> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"([!-9;-~]+): (?:command )?not found",
            r"command not found: ([!-~]+)",
            r"([!-9;-~]+): No such file or directory",
            r"cannot open ([!-9;-~]+)",
            r"can't open file ([!-9;-~]+)",
            r"python[0-9.]*: No module named ([!-~]+)",
            r"(?:no such command|Failed to spawn): ([!-~]+)",
            r"cargo-([a-z]+)' is not installed",
            r"Missing script: ([!-~]+)",
        ];
        Regex::new(&forms.join("|")).expect("a valid pattern")
    });
    let is_started = |name: &&str| {
        let is_it = |program: &&String| {
            *program == name || name.starts_with('/') && name.ends_with(program.trim_start_matches('.'))
        };
        let is_subcommand =
            ["cargo", "npm"].iter().any(|tool| reach.programs.contains(*tool)) && reach.words.contains(*name);
        match reach.programs.iter().find(is_it) {
            Some(path) if reach.scripts.contains(path) => is_installed_or_check(path),
            Some(module) if reach.modules.contains(module) => is_python_tool(module),
            found => found.is_some() || is_subcommand && !name.contains('.'),
        }
    };
    let names = REPORT.captures_iter(output).filter_map(|found| found.iter().skip(1).flatten().next());
    names.map(|name| name.as_str().trim_matches(['\'', '"', '`'])).find(is_started).map(str::to_owned)
}

fn is_installed_or_check(path: &str) -> bool {
    let is_script =
        file_name(path).rsplit_once('.').is_some_and(|(_, ending)| is_among("sh bash py js mjs rb", ending));
    path.starts_with(['/', '$', '~'])
        || path.split('/').any(|name| is_among(".venv venv node_modules vendor", name))
        || is_script && crate::checks::is_named_like_a_check(path) && !pipe_host::files::is_test(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use pipe_host::files::{MemoryBlobs, Tree};

    #[test]
    fn only_a_program_that_the_gate_itself_starts_is_missing() {
        for (line, output, missing) in [
            ("pytest -q", "/bin/sh: 1: pytest: not found", Some("pytest")),
            ("uv run pytest", "error: Failed to spawn: `pytest`", Some("pytest")),
            ("python3 -m pytest", "/usr/bin/python3: No module named pytest", Some("pytest")),
            ("cargo nextest run", "error: no such command: `nextest`", Some("nextest")),
            ("npm run check", "npm error Missing script: \"check\"", Some("check")),
            (".venv/bin/ruff check", "sh: 1: .venv/bin/ruff: not found", Some(".venv/bin/ruff")),
            (".venv/bin/python -m x", "sh: 1: .venv/bin/python: not found", Some(".venv/bin/python")),
            ("node test.js", "sh: 1: node: not found", Some("node")),
            ("sh check.sh", "sh: 0: cannot open check.sh: No such file", Some("check.sh")),
            ("python3 verify.py", "python3: can't open file '/w/verify.py': [Errno 2]", Some("/w/verify.py")),
            ("sh add.sh", "add.sh: 1: ehco: not found", None),
            ("./solution.sh", "sh: 1: ./solution.sh: not found", None),
            ("python3 -m app", "/usr/bin/python3: No module named app", None),
            ("cat out.txt", "cat: out.txt: No such file or directory", None),
        ] {
            let reach = Reach::of([line], &Tree::default(), &MemoryBlobs::default()).unwrap();
            assert_eq!(missing_program(output, &reach).as_deref(), missing, "{line}");
        }
    }

    #[test]
    fn a_word_that_the_shell_knows_is_not_looked_for() {
        assert_eq!(first_program("pytest -q && x").as_deref(), Some("pytest"));
        assert_eq!(["echo $((6 * 7))", "A=1 x", "./x", "f() { :; }; f", ""].map(first_program), [const { None }; 5]);
    }
}
