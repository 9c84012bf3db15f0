//! The user's commands before and after a tool call. Only exit code 0 allows it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use pipe_engine::agent::{Event, Failure};
use pipe_engine::process::{Command, Exit};
use pipe_engine::text;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::pattern;
use super::settings::{Hook, Hooks};
use super::tools::{Bench, Stop, ToolResult};

/// How the result of a call that never ran begins.
pub const REFUSED: &str = "A hook refused this call";
const WITHHELD: &str = "The call ran, but a hook refused its result";
const TIMEOUT: Duration = Duration::from_secs(60);
const REASON_BYTES: usize = 4000;

pub struct Guards<'a> {
    before: Vec<Guard<'a>>,
    after: Vec<Guard<'a>>,
}

struct Guard<'a> {
    hook: &'a Hook,
    /// The hook's command, with its scripts named in the project, where the model cannot write.
    line: String,
    bench: Bench<'a>,
}

impl<'a> Guards<'a> {
    pub fn new(hooks: &'a Hooks, home: &Path, bench: &Bench<'a>, tools: &[&str]) -> Result<Self, String> {
        let guards = |hooks: &'a [Hook]| -> Result<Vec<_>, String> {
            hooks.iter().map(|hook| Guard::new(hook, home, bench.clone(), tools)).collect()
        };
        Ok(Self { before: guards(&hooks.before)?, after: guards(&hooks.after)? })
    }

    pub fn before(&self, tool: &str, input: &Map<String, Value>) -> Result<(), Stop> {
        for guard in self.before.iter().filter(|guard| guard.watches(tool)) {
            guard.ask(&json!({"hook": "before", "tool": tool, "input": input}), REFUSED)?;
        }
        Ok(())
    }

    pub fn after(&self, tool: &str, input: &Map<String, Value>, mut result: ToolResult) -> Result<ToolResult, Stop> {
        for guard in self.after.iter().filter(|guard| guard.watches(tool)) {
            let (output, failed) = (&result.output, result.failed);
            let call = json!({"hook": "after", "tool": tool, "input": input, "output": output, "failed": failed});
            let remark = guard.ask(&call, WITHHELD)?;
            if !remark.is_empty() {
                result.output = format!("{}\n[A hook adds: {remark}]", result.output.trim_end());
            }
        }
        Ok(result)
    }
}

impl<'a> Guard<'a> {
    fn new(hook: &'a Hook, home: &Path, mut bench: Bench<'a>, tools: &[&str]) -> Result<Self, String> {
        // A slip in a name would leave a tool unguarded.
        if let Some(stray) = hook.tools.iter().flatten().find(|named| !tools.iter().any(|tool| fits(named, tool))) {
            let tools = tools.join(", ");
            return Err(format!("the hook `{}` watches `{stray}`, which is no tool. The tools are: {tools}", hook.run));
        }
        let (line, scripts) = pinned(&hook.run, home, &bench.shell.dir)?;
        if let Some(policy) = &mut bench.shell.sandbox {
            policy.readable.extend(scripts);
        }
        // The project is not the hook's to litter.
        bench.shell.set("PYTHONDONTWRITEBYTECODE", "1");
        Ok(Self { hook, line, bench })
    }

    fn watches(&self, tool: &str) -> bool {
        self.hook.tools.as_ref().is_none_or(|names| names.iter().any(|named| fits(named, tool)))
    }

    /// Gives what the hook printed, if it allows the call.
    fn ask(&self, call: &Value, refusal: &str) -> Result<String, Stop> {
        let command = Command::shell(&self.line).stdin(format!("{call}\n"));
        let (exit, printed) = self.bench.run(command, self.hook.timeout.map_or(TIMEOUT, |timeout| timeout.0))?;
        let printed = text::excerpt(printed.trim(), REASON_BYTES);
        let run = &self.hook.run;
        let why = match exit {
            Exit::Code(0) => return Ok(printed.into()),
            Exit::Code(126 | 127) | Exit::NotStarted(_) => {
                return Err(Failure::Hard(format!("the hook `{run}` {exit}: {printed}")).into());
            }
            Exit::Code(_) if !printed.is_empty() => printed.into(),
            _ => format!("it {exit}"),
        };
        let tool = call["tool"].as_str().unwrap_or_default();
        self.bench.call.report(Event::Notice { text: format!("the hook `{run}` refused a call of {tool}: {why}") });
        Err(Stop::Tool(format!("{refusal}: {why}")))
    }
}

fn fits(named: &str, tool: &str) -> bool {
    named.strip_suffix('*').map_or(named == tool, |start| tool.starts_with(start))
}

/// `line` with each of its scripts named in `home`, and what a sandbox must open for them to run.
fn pinned(line: &str, home: &Path, workspace: &Path) -> Result<(String, Vec<PathBuf>), String> {
    let real_home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    let (mut pinned, mut readable) = (line.to_owned(), Vec::new());
    for word in programs(line).into_iter().rev() {
        let name = word.as_str().replace(['"', '\''], "");
        let name =
            ["$PIPE_HARNESS_DIR/", "${PIPE_HARNESS_DIR}/"].iter().fold(&*name, |name, at| name.trim_start_matches(at));
        let script = real_home.join(name);
        if script.is_file() {
            pinned.replace_range(word.range(), &format!("'{}'", script.to_string_lossy().replace('\'', r"'\''")));
            // A script in a folder of its own may load its neighbours. The project as a whole stays closed.
            let folder = script.parent().and_then(|folder| folder.canonicalize().ok());
            readable.extend(folder.filter(|folder| !real_home.starts_with(folder)));
            readable.push(script);
        } else if workspace.join(name).is_file() {
            return Err(format!(
                "the hook `{line}` runs the workspace's {name}, which the model could rewrite: keep the script in the \
                 project, and give its path from the harness file"
            ));
        }
    }
    Ok((pinned, readable))
}

/// The words of a shell line that may name a file to run: a command's first, and what it hands an interpreter.
fn programs(line: &str) -> Vec<regex::Match<'_>> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:'[^']*'|"[^"]*"|[^\s;|&()'"])+|[;|&(\n]"#));
    static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(^|/)(\w*sh|python[\d.]*|node|deno|bun|tsx|npx|ruby|perl|php|lua|uv|run|source|\.|env|exec|timeout|if|then|else|do|!|\{)$",
        )
    });
    static OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(-|\w+=|[\d.]+[smh]?$)"));
    let (mut programs, mut expected, mut handed) = (Vec::new(), true, false);
    for word in WORDS.find_iter(line) {
        let text = word.as_str();
        if matches!(text, ";" | "|" | "&" | "(" | "\n") {
            (expected, handed) = (true, false);
        } else if expected && (text == "." || !OPTION.is_match(text)) {
            expected = RUNNER.is_match(text);
            if text.contains('/') || (handed && !expected) {
                programs.push(word);
            }
            handed = true;
        }
    }
    programs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scripts_of_a_line_are_told_from_the_files_that_it_checks() {
        for (line, expected) in [
            ("./guard.sh calc.py", vec!["./guard.sh"]),
            ("MODE=strict python3 -u 'my guard.py' calc.py", vec!["'my guard.py'"]),
            ("jq .input | timeout 5 sh hooks/a.sh && uv run b.py", vec!["hooks/a.sh", "b.py"]),
            (". lib.sh; ruff check src/calc.py", vec!["lib.sh"]),
            ("python3 -m py_compile calc.py", vec!["py_compile"]),
        ] {
            assert_eq!(programs(line).iter().map(regex::Match::as_str).collect::<Vec<_>>(), expected, "{line}");
        }
    }

    #[test]
    fn a_script_that_only_the_workspace_has_is_refused() {
        let (home, workspace) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(workspace.path().join("guard.py"), "").unwrap();
        assert!(pinned("python3 guard.py", home.path(), workspace.path()).unwrap_err().contains("could rewrite"));
    }
}
