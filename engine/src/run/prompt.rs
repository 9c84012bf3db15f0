//! A stage's prompt: the blocks' sections, what is protected, the task, and how the last attempt failed.

use serde_json::{Value, json};

use super::Scope;
use super::steps::Part;
use crate::block::{Briefing, Section};
use crate::error::Halt;
use crate::harness::spec::Retry;
use crate::harness::{Harness, Stage};
use crate::tasks::Task;
use crate::{lock, text};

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
}

pub fn context(harness: &Harness, task: &Task, question: &str, attempt: u32, baseline: &str) -> Value {
    json!({
        "signal": task.signal, "question": question, "attempt": attempt,
        "vars": harness.spec.vars, "task": task.visible(), "baseline": baseline,
    })
}

impl Scope<'_> {
    pub(super) fn prompt(&self, stage: &Stage, briefing: &Briefing<'_>) -> Result<Prompt, Halt> {
        let answering = briefing.stage == self.answer_stage();
        let mut sections: Vec<(Option<String>, Section)> = Vec::new();
        for slot in self.harness().on() {
            for (name, text) in slot.block.notes(self)? {
                lock(&self.notes).entry(name).or_insert(text);
            }
            let mut brief = slot.block.brief(self, briefing)?;
            let notes = self.memory().notes(&slot.name, briefing.question)?;
            if !notes.is_empty() {
                brief.extend(slot.block.heed(&notes));
            }
            sections.extend(brief.into_iter().map(|section| (Some(slot.name.clone()), section)));
        }
        sections.extend(lock(&self.sections).iter().map(|(block, section)| (Some(block.clone()), section.clone())));
        if answering && briefing.agent.has_tools() {
            sections.extend(self.protected_paths().map(|section| (None, section)));
        }
        let task = stage.template.render(&self.template_context(briefing.question, briefing.attempt))?;
        let mut prompt = Prompt::default();
        let mut push = |block: Option<&str>, section: Section, titled: bool| {
            // Only the task comes untitled, and it holds the signal, which is never altered.
            let text = if titled { self.strike(&section.text) } else { section.text };
            let titled = titled || !prompt.text.is_empty();
            prompt.push(block, Section { text, ..section }, titled);
        };
        sections.into_iter().for_each(|(block, section)| push(block.as_deref(), section, true));
        push(None, Section::new("Task", task), false);
        if let Some(feedback) = briefing.feedback {
            push(None, self.feedback(feedback, answering && briefing.agent.has_tools()), true);
        }
        Ok(prompt)
    }

    fn protected_paths(&self) -> Option<Section> {
        let paths = self.session.ground.protection.describe();
        let text = format!(
            "Changes to these are discarded before the checks run. Put new tests in new files.\n- {}",
            paths.join("\n- ")
        );
        (!paths.is_empty() && !self.start().is_empty()).then(|| Section::new("Protected paths", text))
    }

    fn feedback(&self, feedback: &str, has_files: bool) -> Section {
        let files = match self.harness().spec.stages.answer.retry {
            _ if !has_files => "",
            Retry::Continue => "\n\nThe files hold the changes that were kept so far.",
            Retry::Restart => "\n\nIts changes have been undone.",
        };
        Section::new("The last attempt failed", format!("{feedback}{files}"))
    }

    /// For a preview, by stage.
    pub(super) fn first_prompts(&self) -> Result<Vec<(String, String)>, Halt> {
        let (harness, signal) = (self.harness(), self.task().signal.as_str());
        let question = if harness.question.is_some() { "<the question that passes G1>" } else { signal };
        self.stand_in_for_baseline();
        let asking = harness.question.iter().map(|stage| ("question", stage, signal));
        let prompts =
            asking.chain([(self.answer_stage(), &harness.answer, question)]).map(|(name, stage, question)| {
                let briefing = Briefing { stage: name, attempt: 1, question, feedback: None, agent: &*stage.agent };
                Ok((name.to_owned(), self.redacted(&self.prompt(stage, &briefing)?).text))
            });
        prompts.collect()
    }
}
