//! What an edit must pass before a trial is spent on it.

use pipe_engine::tasks::Task;
use pipe_host::secrets::Secrets;
use pipe_host::text;
use serde_json::Value;

use super::markdown::{self, Block};
use super::{Form, Texts};

/// So many words in a row are a copy, and no coincidence.
const COPIED_WORDS: usize = 6;
/// A shorter edit, answer or signal is copied only as a whole, and one shorter than this could be any phrase.
const FEWEST_WORDS: usize = 3;

pub(crate) struct Screen<'a> {
    secrets: &'a Secrets,
    /// Each with what it is, and its words between spaces.
    sources: Vec<(&'static str, String)>,
    /// Of the edits that did harm in earlier studies.
    failed: Vec<String>,
}

impl<'a> Screen<'a> {
    /// `fixes` are the lines that passing trials have written.
    pub fn new<'t>(
        secrets: &'a Secrets,
        tasks: impl Iterator<Item = &'t Task>,
        fixes: &[String],
        failed: &[String],
    ) -> Self {
        let mut sources = Vec::from_iter(fixes.iter().map(|fix| ("a task's fix", spaced(fix))));
        for task in tasks {
            sources.push(("a signal", spaced(&task.signal)));
            sources
                .extend(task.hidden.values().chain(&task.test_patch).map(|hidden| ("a hidden file", spaced(hidden))));
            let mut fields = Value::Object(task.extra.clone());
            pipe_host::secrets::each_string(&mut fields, &mut |field| {
                sources.push(("a task's own field", spaced(field)))
            });
        }
        Self { secrets, sources, failed: failed.iter().map(|edit| markdown::words(edit).join(" ")).collect() }
    }

    /// Why `block` may not join a text, in place of `replaced` if it stands in for one.
    pub(super) fn objection(
        &self,
        texts: &Texts,
        text: usize,
        leader: &[usize],
        block: &Block,
        replaced: Option<&Block>,
    ) -> Option<String> {
        let key = block.key();
        let is_known = texts.units.iter().flat_map(|unit| &unit.wordings).any(|wording| wording.block.key() == key);
        let size = |levels: &[usize]| texts.render_all(levels).values().map(|text| text::tokens(text)).sum::<usize>();
        let grown = (size(leader) + text::tokens(&block.text))
            .saturating_sub(size(&[]) + replaced.map_or(0, |it| text::tokens(&it.text)));
        Some(if self.secrets.redact(&block.text) != block.text {
            "it holds a secret".into()
        } else if texts.texts[text].form.is_template() && markdown::has_template_syntax(&block.text) {
            "it changes the template's variables".into()
        } else if is_known {
            "it repeats what is being tried already".into()
        } else if self.failed.contains(&key) {
            "it did harm in an earlier study".into()
        } else if let Some(source) =
            self.copied(&key, &spaced(texts.texts[text].original.as_deref().unwrap_or_default()))
        {
            format!("it copies words from {source}")
        } else if grown > texts.most_growth {
            format!("the texts would grow by {grown} tokens, and evolve.max_text_growth is {}", texts.most_growth)
        } else if texts.texts[text].form == Form::Skill && !block.text.starts_with("---") {
            "a skill begins with its front matter".into()
        } else {
            return None;
        })
    }

    /// The kind of source that the words in `key` are copied from. What the user's own text says is no copy.
    fn copied(&self, key: &str, own: &str) -> Option<&'static str> {
        let (words, whole) = (Vec::from_iter(key.split(' ')), format!(" {key} "));
        let runs =
            words.windows(COPIED_WORDS.min(words.len()).max(FEWEST_WORDS)).map(|run| format!(" {} ", run.join(" ")));
        let runs = Vec::from_iter(runs.filter(|run| !own.contains(run)));
        let is_held = |source: &str| {
            source.matches(' ').nth(FEWEST_WORDS).is_some() && whole.contains(source) && !own.contains(source)
        };
        let found =
            self.sources.iter().find(|(_, source)| is_held(source) || runs.iter().any(|run| source.contains(run)));
        found.map(|(kind, _)| *kind)
    }

    /// A refused edit, as it is stored and shown.
    pub(super) fn shown(&self, edit: &str) -> String {
        text::excerpt(self.secrets.redact(edit).trim_end(), 500).into_owned()
    }
}

fn spaced(text: &str) -> String {
    format!(" {} ", markdown::words(text).join(" "))
}
