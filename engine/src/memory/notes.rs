//! People's notes, which any block can be given.

use super::{Draft, Memory, Version, Writer};
use crate::block::Section;
use pipe_host::files::Hash;
use pipe_host::{Result, text};

const KIND: &str = "note";
/// A block with more notes is given the newest and those most like the question.
const NOTES_A_PROMPT: usize = 12;
const NOTE_BYTES: usize = 2000;

impl Writer<'_> {
    /// `subject` is what the note was made about, and helps to recall it.
    pub fn note(&self, block: &str, note: &str, subject: &str) -> Result<Version> {
        let key = format!("{KIND}-{:.6}", Hash::of(note.as_bytes()).short());
        self.put(Draft { cue: format!("{note}\n{subject}"), ..Draft::new(block, KIND, key, note) })
    }
}

impl Memory<'_> {
    /// The notes on a block that a prompt has room for, oldest first.
    pub fn notes(&self, block: &str, question: &str) -> Result<Vec<Version>> {
        let mut notes = self.latest(block, KIND, NOTES_A_PROMPT + 1)?;
        if notes.len() > NOTES_A_PROMPT {
            let older = notes.split_off(NOTES_A_PROMPT / 3);
            let alike = self.recall(block, KIND, question)?.into_iter().map(|recalled| recalled.version);
            for note in alike.chain(older) {
                if notes.len() < NOTES_A_PROMPT && !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
        notes.sort_by_key(|note| note.seq);
        Ok(notes)
    }
}

/// Notes as a list under `title`.
pub fn section(title: &str, notes: &[Version]) -> Section {
    let item = |note: &Version| format!("- {}", text::excerpt(note.body(), NOTE_BYTES).replace('\n', "\n  "));
    let sources = notes.iter().map(|note| note.key.clone()).collect();
    Section { sources, ..Section::new(title, notes.iter().map(item).collect::<Vec<_>>().join("\n")) }
}
