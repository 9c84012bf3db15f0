//! The user's commands before and after a tool call. Only exit code 0 allows it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pipe_engine::agent::{Event, Failure};
use pipe_engine::criteria::scripts::{Script, scripts};
use pipe_engine::event::REFUSED;
use pipe_host::process::{Command, Exit, Shell};
use pipe_host::text;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::settings::{Hook, Hooks};
use super::tools::{Stop, ToolContext, ToolResult};

const WITHHELD: &str = "The call ran, but a hook refused its result";
const TIMEOUT: Duration = Duration::from_secs(60);
const REASON_BYTES: usize = 4000;
const SEARCH_PATHS: [&str; 5] = ["PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB"];

pub struct Guards<'a> {
    before: Vec<Guard<'a>>,
    after: Vec<Guard<'a>>,
}

struct Guard<'a> {
    hook: &'a Hook,
    /// The hook's command, with its scripts named in the project, where the model cannot write.
    line: String,
    context: ToolContext<'a>,
}

impl<'a> Guards<'a> {
    pub fn new(hooks: &'a Hooks, home: &Path, context: &ToolContext<'a>, tools: &[&str]) -> Result<Self, String> {
        let guards = |hooks: &'a [Hook]| -> Result<Vec<_>, String> {
            hooks.iter().map(|hook| Guard::new(hook, home, context.clone(), tools)).collect()
        };
        let mut before = guards(&hooks.before)?;
        // These judge the model, so it must not supply their programs. Those after a call may be there to test its code.
        before.iter_mut().for_each(|guard| search_outside(&mut guard.context.shell));
        Ok(Self { before, after: guards(&hooks.after)? })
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
    fn new(hook: &'a Hook, home: &Path, mut context: ToolContext<'a>, tools: &[&str]) -> Result<Self, String> {
        // A slip in a name would leave a tool unguarded.
        if let Some(stray) = hook.tools.iter().flatten().find(|named| !tools.iter().any(|tool| fits(named, tool))) {
            let tools = tools.join(", ");
            return Err(format!("the hook `{}` watches `{stray}`, which is no tool. The tools are: {tools}", hook.run));
        }
        let (line, scripts) = pinned(&hook.run, home, &context.shell.dir)?;
        if let Some(policy) = &mut context.shell.sandbox {
            policy.readable.extend(scripts);
        }
        // The project is not the hook's to litter.
        context.shell.set("PYTHONDONTWRITEBYTECODE", "1");
        Ok(Self { hook, line, context })
    }

    fn watches(&self, tool: &str) -> bool {
        self.hook.tools.as_ref().is_none_or(|names| names.iter().any(|named| fits(named, tool)))
    }

    /// Gives what the hook printed, if it allows the call.
    fn ask(&self, call: &Value, refusal: &str) -> Result<String, Stop> {
        let command = Command::shell(&self.line).stdin(format!("{call}\n"));
        let (exit, printed) = self.context.run(command, self.hook.timeout.map_or(TIMEOUT, |timeout| timeout.0))?;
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
        self.context.call.report(Event::Notice { text: format!("the hook `{run}` refused a call of {tool}: {why}") });
        Err(Stop::Tool(format!("{refusal}: {why}")))
    }
}

fn fits(named: &str, tool: &str) -> bool {
    named.strip_suffix('*').map_or(named == tool, |start| tool.starts_with(start))
}

/// Gives `shell` the search paths that `pipe` was started with, in place of those that lead into the workspace.
fn search_outside(shell: &mut Shell) {
    for name in SEARCH_PATHS {
        let own = std::env::var_os(name).unwrap_or_default();
        match std::env::join_paths(std::env::split_paths(&own).filter(|folder| folder.is_absolute())) {
            Ok(folders) if !folders.is_empty() => shell.set(name, folders),
            _ => shell.env.retain(|set, _| set != name),
        }
    }
}

/// `line` with each of its scripts named in `home`, and what a sandbox must open for them to run.
fn pinned(line: &str, home: &Path, workspace: &Path) -> Result<(String, Vec<PathBuf>), String> {
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    let (mut pinned, mut readable) = (line.to_owned(), Vec::new());
    for script in scripts(line) {
        let file = match script {
            Script::BesideHarness(name) => home.join(name),
            Script::InWorkspace(name) => {
                let name = name.to_string();
                let (file, word) = (home.join(&name), word_for(&name));
                match word.filter(|word| file.is_file() && word.is_match(line)) {
                    Some(word) => {
                        let quoted = format!("'{}'", file.to_string_lossy().replace('\'', r"'\''"));
                        let swap = |found: &Captures<'_>| format!("{}{quoted}{}", &found["left"], &found["right"]);
                        pinned = word.replace_all(&pinned, swap).into_owned();
                    }
                    None if !file.exists() && !workspace.join(&name).exists() => {}
                    None => {
                        return Err(format!(
                            "the hook `{line}` would run the workspace's {name}, which the model could rewrite: keep \
                             the script in the project, and give its whole path from the harness file"
                        ));
                    }
                }
                file
            }
        };
        // A script in a folder of its own may load its neighbours. The project as a whole stays closed.
        let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
        readable.extend(folder.filter(|folder| !home.starts_with(folder)));
        readable.push(file);
    }
    Ok((pinned, readable))
}

/// Finds a relative path as a word of a shell line.
fn word_for(path: &str) -> Option<Regex> {
    let path = format!(r"(\./)?{}", regex::escape(path));
    Regex::new(&format!(r#"(?<left>^|[\s;&|(])({path}|'{path}'|"{path}")(?<right>$|[\s;&|)<>])"#)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(file: &str) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("hooks")).unwrap();
        std::fs::write(folder.path().join(file), "").unwrap();
        folder
    }

    #[test]
    fn a_script_is_named_in_the_project_and_the_files_that_it_checks_are_not() {
        let (home, workspace) = (folder_with("my guard.py"), folder_with("calc.py"));
        let (line, readable) = pinned("jq . | python3 './my guard.py' calc.py", home.path(), workspace.path()).unwrap();
        let script = home.path().canonicalize().unwrap().join("my guard.py");
        assert_eq!((line, readable), (format!("jq . | python3 '{}' calc.py", script.display()), vec![script]));
    }

    #[test]
    fn a_script_that_would_run_from_the_workspace_is_refused() {
        let (home, workspace) = (folder_with("hooks/guard.sh"), folder_with("guard.py"));
        for line in ["python3 guard.py", "cd hooks && ./guard.sh"] {
            assert!(pinned(line, home.path(), workspace.path()).unwrap_err().contains("could rewrite"), "{line}");
        }
    }
}
