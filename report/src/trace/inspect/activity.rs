//! What each step does, told from its place in the run, its tool's name or its shell command.

use std::sync::LazyLock;

use pipe_engine::event::COMPACTED;
use regex::Regex;
use serde_json::Value;

use crate::trace::model::{Facts, Role, Source, Step, ToolCall, Trace, is_error};
use crate::trace::{items, pattern};

/// Confidences: the record says so; the tool's name does; a command looks like it; nothing better is known.
const RECORDED: f64 = 1.0;
const NAMED: f64 = 0.9;
const MATCHED: f64 = 0.75;
const GUESSED: f64 = 0.5;

/// Of several in one step, the later here is the step's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Notice,
    Task,
    Compact,
    Judge,
    Plan,
    Run,
    Read,
    Research,
    Answer,
    Delegate,
    Edit,
    Test,
}

pub struct Reading<'a> {
    pub step: &'a Step,
    pub facts: Facts,
    pub activity: Activity,
    pub confidence: f64,
    /// Its tools with their arguments, or the commands in its text. Empty where it only speaks.
    pub action: String,
    pub summary: String,
    pub failed: bool,
}

static TOOLS: LazyLock<[(Regex, Activity); 7]> = LazyLock::new(|| {
    [
        (r"todo|plan|think", Activity::Plan),
        (r"web|fetch|browse|http", Activity::Research),
        (r"^(task|agent)$|delegate|subagent|spawn", Activity::Delegate),
        (r"finish|submit|complete|final_answer", Activity::Answer),
        (r"edit|write|patch|replace|create|insert|delete|move", Activity::Edit),
        (r"read|view|grep|glob|search|find|list|^(ls|cat|open)$", Activity::Read),
        (r"test|check|lint", Activity::Test),
    ]
    .map(|(source, activity)| (pattern(source), activity))
});
static TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (^|[;&|("']) \s* (\w+=\S*\s+|(uv|poetry)\s+run\s+|npx\s+|timeout\s+\S+\s+|python[\d.]*\s+-m\s+)*
        ( (pytest|unittest|tox|jest|vitest|rspec|phpunit|ctest|mypy|ruff|eslint|tsc)\b
        | (cargo|go|npm|pnpm|yarn|make|mvn|gradle|\./gradlew|dotnet|bun)\s+
          (run\s+)?(nextest|test|check|clippy|lint|vet)\b
        | ((ba)?sh|python[\d.]*|node)\s+\S*(test|check)\S* | \./\S*(test|check)\S* )"#,
    )
});
static WRITES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (^|[^0-9&>=-]) >>? \s* ([^&\s/=>]|/[^dt]) | \b(sed|perl)\s+(-\w+\s+)*-\w*i
        | (^|[;&|("']) \s* (tee|patch|apply_patch|git\s+apply|mv|cp|rm|mkdir|touch|chmod)\s"#,
    )
});
static READS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (^|[;&|("']) \s*
        (cat|ls|head|tail|less|grep|rg|find|fd|tree|wc|nl|pwd|stat|sed|git\s+(log|diff|show|status|grep|blame))\b"#,
    )
});
/// How agents without tool calls write a command into their reply.
static WRITTEN_OUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s)"keystrokes":\s*"((?:[^"\\]|\\.)*)"|<parameter=command>(.*?)</parameter>|```(?:bash|sh)\n(.*?)```"#)
});
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?mx) (?i: exit(ed\ with)?\ (code|status):?\ [1-9] | \b[1-9]\d*\ (failed|failing)\b )
        | ^Traceback\ \(most | command\ not\ found | Permission\ denied | ^(FAILED|ERROR|[Ee]rror)\b",
    )
});

pub fn read(trace: &Trace) -> Vec<Reading<'_>> {
    let next = trace.steps.iter().skip(1).map(Some).chain([None]);
    trace.steps.iter().zip(next).map(|(step, next)| reading(step, next)).collect()
}

fn reading<'a>(step: &'a Step, next: Option<&Step>) -> Reading<'a> {
    let (facts, text) = (step.facts(), step.text());
    let mut acts: Vec<(Activity, f64, String)> = step.calls().iter().map(of_call).collect();
    if acts.is_empty() && step.source == Source::Agent && !step.results().is_empty() {
        let commands = WRITTEN_OUT.captures_iter(&text).filter_map(|found| found.iter().skip(1).flatten().next());
        acts.extend(commands.map(|command| of_command(command.as_str().trim_end_matches("\\n"))));
    }
    let weightiest = acts.iter().max_by_key(|(activity, ..)| *activity).map(|(activity, sure, _)| (*activity, *sure));
    let (activity, confidence) = weightiest.unwrap_or_else(|| without_tools(step, &facts, next));
    let action = acts.into_iter().map(|(.., action)| action).collect::<Vec<_>>().join("; ");
    let looks_failed = matches!(activity, Activity::Run | Activity::Test) && FAILURE.is_match(&step.output());
    let failed =
        looks_failed || facts.passed == Some(false) || step.error().is_some() || step.results().iter().any(is_error);
    let changed = facts.changed.as_ref().map(|paths| format!("[changed {}] ", paths.join(", "))).unwrap_or_default();
    let summary = match step.error() {
        Some(error) => error.to_owned(),
        None if !action.is_empty() => action.clone(),
        None if facts.role == Some(Role::Prompt) => of_prompt(step, &text),
        None => changed + &text,
    };
    Reading { step, facts, activity, confidence, action, summary, failed }
}

/// The titles of a prompt's parts say more than its first words.
fn of_prompt(step: &Step, text: &str) -> String {
    let titles: Vec<&str> =
        items(&step.extra["pipe"]["sections"]).iter().filter_map(|part| part["title"].as_str()).collect();
    if titles.len() > 1 { format!("prompt: {}", titles.join(", ")) } else { text.to_owned() }
}

fn without_tools(step: &Step, facts: &Facts, next: Option<&Step>) -> (Activity, f64) {
    match (facts.role, step.source) {
        (Some(Role::Signal | Role::Prompt), _) => (Activity::Task, RECORDED),
        (Some(Role::Gate | Role::Decision), _) => (Activity::Judge, RECORDED),
        (Some(Role::Pipe), _) => (Activity::Delegate, RECORDED),
        (Some(Role::Reply), _) => (Activity::Answer, RECORDED),
        (Some(Role::Notice), _) if step.text().starts_with(COMPACTED) => (Activity::Compact, NAMED),
        (Some(Role::Notice), _) => (Activity::Notice, GUESSED),
        _ if step.extra["context_management"].is_object() => (Activity::Compact, NAMED),
        _ if step.rest.get("is_copied_context") == Some(&Value::Bool(true)) => (Activity::Task, NAMED),
        (_, Source::User) => (Activity::Task, NAMED),
        (_, Source::System) if step.step_id == 1 => (Activity::Task, NAMED),
        (_, Source::System) => (Activity::Notice, GUESSED),
        _ if next.is_none_or(|next| next.source == Source::User) => (Activity::Answer, MATCHED),
        _ if step.results().is_empty() => (Activity::Plan, GUESSED),
        _ => (Activity::Run, GUESSED),
    }
}

fn of_call(ToolCall { function_name: name, arguments, .. }: &ToolCall) -> (Activity, f64, String) {
    let argument = |names: &[&str]| names.iter().map(|name| &arguments[name]).find(|value| !value.is_null());
    let command = argument(&["command", "cmd", "keystrokes"]).map(|command| match command {
        Value::Array(words) => words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => other.as_str().unwrap_or_default().to_owned(),
    });
    let lowercase = name.to_lowercase();
    let named = TOOLS.iter().find(|(tool, _)| tool.is_match(&lowercase)).map(|(_, activity)| *activity);
    let path = argument(&["file_path", "filePath", "path"]).and_then(Value::as_str).map(|path| format!("{path} "));
    let action = format!("{name} {}{arguments}", path.unwrap_or_default());
    match (named, command) {
        (Some(Activity::Edit), Some(command)) if command == "view" => (Activity::Read, NAMED, action),
        (Some(activity), _) => (activity, NAMED, action),
        (None, Some(command)) => of_command(&command),
        (None, None) => (Activity::Run, GUESSED, action),
    }
}

fn of_command(command: &str) -> (Activity, f64, String) {
    let kinds = [(&WRITES, Activity::Edit), (&TESTS, Activity::Test), (&READS, Activity::Read)];
    let found = kinds.into_iter().find(|(kind, _)| kind.is_match(command)).map(|(_, activity)| (activity, MATCHED));
    let (activity, confidence) = found.unwrap_or((Activity::Run, GUESSED));
    (activity, confidence, format!("$ {command}"))
}

impl Reading<'_> {
    /// The name of the episode that it belongs to.
    pub fn episode(&self) -> String {
        let Facts { role, gate, passed, attempt, stage, candidate, .. } = &self.facts;
        let name = match self.activity {
            Activity::Judge => {
                let by = gate.map_or("a person's review".into(), |gate| gate.to_string());
                return format!("{} {by}", if *passed == Some(true) { "pass" } else { "fail" });
            }
            Activity::Task => match (attempt, candidate) {
                (Some(attempt), Some(candidate)) => return format!("start attempt {attempt}, candidate {candidate}"),
                (Some(attempt @ 2..), None) => return format!("start attempt {attempt}"),
                _ => "take the task",
            },
            Activity::Answer if self.step.error().is_some() => "break off",
            Activity::Answer if stage.as_deref() == Some("question") => "put the question",
            Activity::Answer => "give the answer",
            Activity::Delegate if *role == Some(Role::Pipe) => "run the sub-pipes",
            Activity::Delegate => "delegate",
            Activity::Notice => "start up",
            Activity::Compact => "compact the context",
            Activity::Plan => "make a plan",
            Activity::Run => "run commands",
            Activity::Read => "read the code",
            Activity::Research => "look things up",
            Activity::Edit => "change the code",
            Activity::Test => "run the tests",
        };
        name.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_told_by_what_it_runs_and_not_by_the_names_of_its_files() {
        let cases = [
            (
                Activity::Read,
                &["cat tests/test_a.py", "grep -rn pytest . 2>/dev/null", "bash -lc 'ls -la'", "sed -n 1,9p a"][..],
            ),
            (
                Activity::Test,
                &[
                    "pytest -q 2>&1 | tail",
                    "cd a && cargo test",
                    "CI=1 npm run test",
                    "python3 -m unittest > /dev/null",
                ],
            ),
            (Activity::Edit, &["echo 1 > a.py", "cat >> /app/a <<EOF", "sed -i s/a/b/ a", "mkdir test_dir"]),
            (Activity::Run, &["python3 app.py", "pip install pytest"]),
        ];
        for (activity, commands) in cases {
            commands.iter().for_each(|command| assert_eq!(of_command(command).0, activity, "{command}"));
        }
    }
}
