//! A stage's prompt: the blocks' sections, the checks, the task, and how the last attempt failed.

use std::sync::Arc;

use pipe_host::{Halt, lock, text};
use serde_json::{Value, json};

use super::steps::{Baseline, Part};
use super::{RunContext, redact};
use crate::block::{Briefing, Section};
use crate::criteria::Criterion;
use crate::gate::{Check, Gate};
use crate::harness::spec::Retry;
use crate::harness::{Harness, Stage};
use crate::record::Kind;
use crate::tasks::Task;

#[derive(Debug, Default)]
pub struct Prompt {
    pub text: String,
    pub parts: Vec<Part>,
}

impl Prompt {
    pub fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), parts: Vec::new() }
    }

    fn push(&mut self, block: Option<&str>, section: Section, titled: bool) {
        if section.text.trim().is_empty() {
            return;
        }
        if !self.text.is_empty() {
            self.text += if self.text.ends_with('\n') { "\n" } else { "\n\n" };
        }
        let start = self.text.len();
        if titled {
            self.text += &format!("# {}\n\n", section.title);
        }
        self.text += &section.text;
        let (end, tokens) = (self.text.len(), text::tokens(&self.text[start..]));
        self.parts.push(Part {
            block: block.map(String::from),
            title: section.title,
            start,
            end,
            tokens,
            sources: section.sources,
        });
    }

    pub fn part(&self, part: &Part) -> &str {
        self.text.get(part.start..part.end).unwrap_or_default()
    }

    /// The prompt with each part changed, and the parts' places moved to fit.
    pub fn map_parts(&self, change: impl Fn(&str) -> String) -> Self {
        let (mut changed, mut done) = (Self::default(), 0);
        for part in &self.parts {
            changed.text += self.text.get(done..part.start).unwrap_or_default();
            let start = changed.text.len();
            changed.text += &change(self.part(part));
            changed.parts.push(Part { start, end: changed.text.len(), ..part.clone() });
            done = part.end;
        }
        changed.text += &change(self.text.get(done..).unwrap_or_default());
        changed
    }
}

pub fn template_variables(harness: &Harness, task: &Task, question: &str, attempt: u32, baseline: &str) -> Value {
    json!({
        "signal": task.signal, "question": question, "attempt": attempt,
        "vars": harness.spec.vars, "task": task.visible(), "baseline": baseline,
    })
}

pub(super) fn assemble(context: &RunContext<'_>, stage: &Stage, briefing: &Briefing<'_>) -> Result<Prompt, Halt> {
    let answering = briefing.stage == context.answer_stage();
    let mut sections: Vec<(Option<String>, Section)> = Vec::new();
    for slot in context.harness().on() {
        for (name, text) in slot.block.notes(context)? {
            lock(&context.notes).entry(name).or_insert(text);
        }
        let mut brief = slot.block.brief(context, briefing)?;
        let notes = context.memory().notes(&slot.name, briefing.question)?;
        if !notes.is_empty() {
            brief.extend(slot.block.heed(&notes));
        }
        sections.extend(brief.into_iter().map(|section| (Some(slot.name.clone()), section)));
    }
    sections.extend(context.sections.iter().map(|(block, section)| (Some(block.clone()), section.clone())));
    if answering && briefing.agent.has_tools() && context.kind() != Kind::Proposal {
        sections.extend([checks_section(context), protected_paths(context)].into_iter().flatten().map(|it| (None, it)));
    }
    let task = stage.template.render(&context.template_context(briefing.question, briefing.attempt))?;
    let mut prompt = Prompt::default();
    let mut push = |block: Option<&str>, section: Section, titled: bool| {
        // Only the task comes untitled, and it holds the signal, which is never altered.
        let text = if titled { context.redact(&section.text) } else { section.text };
        let titled = titled || !prompt.text.is_empty();
        prompt.push(block, Section { text, ..section }, titled);
    };
    sections.into_iter().for_each(|(block, section)| push(block.as_deref(), section, true));
    push(None, Section::new("Task", task), false);
    if let Some(feedback) = briefing.feedback {
        push(None, feedback_section(context, &feedback.feedback, answering && briefing.agent.has_tools()), true);
    }
    Ok(prompt)
}

/// The commands that will judge the answer, and the evidence that they need.
fn checks_section(context: &RunContext<'_>) -> Option<Section> {
    let criteria =
        context.harness().on().flat_map(|slot| slot.block.criteria(Gate::G2)).filter(|_| !context.rebuilds());
    let commands = Vec::from_iter(criteria.filter_map(Criterion::command).map(|line| text::excerpt(line.trim(), 2000)));
    let commands = (!commands.is_empty()).then(|| commands.join("\n").replace('\n', "\n    "))?;
    let mut text = format!("These commands must pass on a fresh checkout of your work:\n\n    {commands}");
    if let Some(baseline) = context.baseline.as_deref().filter(|_| !context.allows_green()) {
        let places = context.session.environment.checks.test_places();
        let place = if places.is_empty() { String::new() } else { format!(" ({})", places.join(", ")) };
        let opening =
            if baseline.is_green() { "They pass already, so add" } else { "Unless one is there already, add" };
        text += &format!(
            "\n\n{opening} a test that fails without your change and passes with it, where this project keeps its \
             tests{place}."
        );
    }
    // A replay asks nobody, but must have the prompt of its original.
    if context.session.request.attended || context.kind() == Kind::Replay {
        text += "\n\nIf you cannot go on without a person's answer, change nothing, and end your reply with one line: \
                 `QUESTION:` and the question.";
    }
    Some(Section::new("Checks", text))
}

fn protected_paths(context: &RunContext<'_>) -> Option<Section> {
    let checks = &context.session.environment.checks;
    let is_green = context.baseline.as_deref().is_some_and(|baseline| baseline.is_green());
    let fate = if is_green {
        "The exception is a test whose expected behaviour the task changes"
    } else {
        "Such changes are discarded"
    };
    let mut text = format!(
        "You may add tests, also to existing files. Do not rewrite, skip or remove the tests that exist, or change \
         their fixtures, the scripts that run them or the settings of runners and linters. {fate}."
    );
    for (lead, paths) in
        [("Changes to these are discarded", checks.frozen_paths()), ("You may change", checks.allowed_paths())]
    {
        text.extend((!paths.is_empty()).then(|| format!("\n{lead}: {}", paths.join(", "))));
    }
    (!context.start().is_empty()).then(|| Section::new("Protected paths", text))
}

fn feedback_section(context: &RunContext<'_>, feedback: &str, has_files: bool) -> Section {
    let files = match context.harness().spec.stages.answer.retry {
        _ if !has_files => "",
        Retry::Continue => "\n\nThe files hold the changes that were kept so far.",
        Retry::Restart => "\n\nIts changes have been undone.",
    };
    Section::new("The last attempt failed", format!("{feedback}{files}"))
}

/// For a preview, by stage.
pub(super) fn first_prompts(context: &mut RunContext<'_>) -> Result<Vec<(String, String)>, Halt> {
    let (harness, signal) = (context.harness(), context.task().signal.as_str());
    let question = if harness.question.is_some() { "<the question that passes G1>" } else { signal };
    // A preview runs no gate.
    let checks = vec![Check::new("", Err("<what G2 prints on the starting files>".into()))];
    context.baseline = Some(Arc::new(Baseline { checks, ..Baseline::default() }));
    let asking = harness.question.iter().map(|stage| ("question", stage, signal));
    let prompts = asking.chain([(context.answer_stage(), &harness.answer, question)]).map(|(name, stage, question)| {
        let briefing = Briefing { stage: name, attempt: 1, question, feedback: None, agent: &*stage.agent };
        Ok((name.to_owned(), redact::redacted(context, &assemble(context, stage, &briefing)?).text))
    });
    prompts.collect()
}
