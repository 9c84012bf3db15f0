//! A plan as a harness file for a person to read and edit.
//!
//! Many projects' tests run Prettier or yamllint over every file. The two disagree on comments after a value and on
//! spaces in braces, so the file has neither.

use pipe_host::text;
use serde_json::Value;

use super::plan::{HarnessPlan, SEED};

const MOST_CHANGED_LINES: usize = 400;
const SOURCES: &str = "Each claim names its source, and what is uncertain is said to be.";
const UNDERSTANDING: &str = "The explanation says correctly what was changed and why that works.";

pub fn write(plan: &HarnessPlan, description: &str) -> String {
    // YAML refuses these two even in a comment.
    let purpose = text::headline(&description.replace(['\u{fffe}', '\u{ffff}'], ""), 72);
    let mut head = Vec::from_iter((!purpose.is_empty()).then(|| format!("# For: {purpose}")));
    head.push("# `pipe check` validates this file, and shows what is in effect.".into());
    head.push("version: 1".into());
    let remark = if plan.agent_is_installed { "" } else { "not found on PATH: install it, or name another kind" };
    head.push(line(&format!("agent: {}", plan.agent), remark));
    let sections = [head, workspace(plan), pace(plan), blocks(plan), evolve(plan)];
    let sections = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n");
    sections.collect::<Vec<_>>().join("\n")
}

fn indent_of(yaml: &str) -> &str {
    &yaml[..yaml.len() - yaml.trim_start().len()]
}

fn line(yaml: &str, remark: &str) -> String {
    let indent = indent_of(yaml);
    if remark.is_empty() { yaml.to_owned() } else { format!("{indent}# {remark}\n{yaml}") }
}

/// `key` comes with its indent.
fn list(key: &str, items: &[impl AsRef<str>]) -> String {
    let indent = indent_of(key);
    let items: String = items.iter().map(|item| format!("\n{indent}  - {}", scalar(item.as_ref()))).collect();
    if items.is_empty() { format!("{key}: []") } else { format!("{key}:{items}") }
}

/// Text as YAML reads it back, on one line.
fn scalar(text: &str) -> String {
    let is_plain = serde_yaml::to_string(text).is_ok_and(|yaml| yaml.trim_end() == text);
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}

fn workspace(plan: &HarnessPlan) -> Vec<String> {
    let steps: Vec<&str> = plan.suites.iter().filter_map(|suite| suite.setup.as_deref()).collect();
    let kept: Vec<&String> = plan.suites.iter().flat_map(|suite| &suite.keep).collect();
    let setup = format!("  setup: {}", scalar(&steps.join(" && ")));
    let setup = (!steps.is_empty()).then(|| line(&setup, "runs once in each new workspace"));
    let keep = (!kept.is_empty()).then(|| line(&list("  keep", &kept), "built files that the tests need"));
    let mut lines = Vec::from_iter(setup.into_iter().chain(keep));
    if !lines.is_empty() {
        lines.insert(0, "workspace:".into());
    }
    lines
}

fn pace(plan: &HarnessPlan) -> Vec<String> {
    let question =
        plan.asks_question.then(|| line("  question:\n    attempts: 2", "first makes the signal a testable question"));
    let answer = plan.attempts.map(|attempts| format!("  answer:\n    attempts: {attempts}"));
    let mut lines: Vec<String> = question.into_iter().chain(answer).collect();
    if !lines.is_empty() {
        lines.insert(0, "stages:".into());
    }
    lines.extend(plan.attempt_limit.map(|limit| format!("limits:\n  attempt: {limit}")));
    lines
}

fn blocks(plan: &HarnessPlan) -> Vec<String> {
    let mut lines = [vec!["blocks:".to_owned()], gates(plan)].concat();
    if plan.waits_for_person {
        lines.push(line("  human:\n    at: [g2]", "runs wait for `pipe approve` or `pipe reject`"));
    }
    if plan.bounds_changes {
        lines.push(line("  constraints:", "add `rules`, and paths to `forbid`"));
        lines.push(format!("    max_changed_lines: {MOST_CHANGED_LINES}"));
    }
    for (block, on) in &plan.switches {
        lines.extend(match *block {
            "context" => context(plan),
            "seed" => vec![line(&format!("  seed:\n    file: {SEED}"), "the purpose that every run serves")],
            "history" => vec![line("  history: true", "recalls how similar runs failed")],
            _ if *on => vec![line(&format!("  {block}: true"), "keeps what verified runs taught")],
            _ => {
                vec![line(&format!("  {block}:\n    enabled: false"), &format!("does it help? `pipe ablate {block}`"))]
            }
        });
    }
    lines
}

fn gates(plan: &HarnessPlan) -> Vec<String> {
    let mut criteria = Vec::new();
    for suite in &plan.suites {
        criteria.push(format!("      - run: {}", scalar(&suite.run)));
        criteria
            .extend((!suite.run.starts_with(&suite.plain)).then(|| format!("        name: {}", scalar(&suite.plain))));
        let report = |path| line(&format!("        junit: {}", scalar(path)), "where `pipe` reads each test's result");
        criteria.extend(suite.junit.as_deref().map(report));
    }
    criteria.extend(plan.judges_sources.then(|| format!("      - judge: {}", scalar(SOURCES))));
    let g2 = if criteria.is_empty() {
        line("    g2: []", "what must pass, such as [{run: ./check.sh}]")
    } else {
        line("    g2:", "what must pass for a run to be verified")
    };
    let g3 = plan.judges_understanding.then(|| format!("    g3:\n      - judge: {}", scalar(UNDERSTANDING)));
    ["  gates:".to_owned(), g2].into_iter().chain(criteria).chain(g3).collect()
}

fn context(plan: &HarnessPlan) -> Vec<String> {
    let mut lines = vec![line("  context:", "does it help? `pipe ablate context`")];
    lines.push(list("    files", &plan.instructions));
    lines.extend((!plan.skills.is_empty()).then(|| list("    skills", &plan.skills)));
    lines
}

fn evolve(plan: &HarnessPlan) -> Vec<String> {
    let mut lines = vec![
        line("evolve:", "for `pipe evolve`, `compare` and `ablate`"),
        line(&list("  texts", &plan.texts), "what a study may rewrite"),
        line(&format!("  objective: {}", plan.objective), "time, cost, tokens or pass"),
        line("  # tasks: tasks.jsonl", "from `pipe tasks mine` and `pipe tasks mutate`; without it, your past runs"),
    ];
    if !plan.priors.is_empty() {
        lines.push(line("  priors:", "for the blocks that you list under `evolve.blocks`"));
        lines.extend(plan.priors.iter().map(|(block, leaning)| format!("    {block}: {leaning}")));
    }
    lines
}
