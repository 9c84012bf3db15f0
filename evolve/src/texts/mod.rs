//! Texts as switches: the user's instruction files, skills and prompts in units, and the edits that join them.

mod brief;
mod edits;
mod markdown;
pub(crate) mod proposer;
mod screen;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use pipe_engine::harness::Overrides;
use pipe_host::text;
use serde::{Deserialize, Serialize};

pub(crate) use self::brief::{Brief, cause_of, feedback_of_people};
pub use self::edits::{EditKind, RefusedEdit, TextEdit};
use self::markdown::{Block, Shape};
pub(crate) use self::screen::Screen;
use crate::search::Factor;

/// The log loss that a unit is expected to save before any trial.
const LEAN: f64 = 0.03;

/// All the texts of a study. Units are only ever added, so a candidate's levels keep their meaning.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Texts {
    pub texts: Vec<Text>,
    pub units: Vec<Unit>,
    pub refused: Vec<RefusedEdit>,
    /// In tokens, over all the texts.
    pub most_growth: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Text {
    /// A file's path from the harness's folder, or the dotted path of a prompt that stands in the harness file.
    pub path: String,
    pub form: Form,
    /// `None` where there is no such file yet.
    pub original: Option<String>,
    pieces: Vec<Piece>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    File,
    /// One unit: the whole file.
    Skill,
    PromptFile,
    Prompt,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    /// It stays in every candidate.
    Fixed(Block),
    Unit(usize),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unit {
    text: usize,
    /// Level 0 is the unit's absence, and level 1 the first of these.
    wordings: Vec<Wording>,
    /// Whether its first wording is the user's.
    is_own: bool,
    /// The runs that prompted the proposer to cut it.
    cut_after: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Wording {
    block: Block,
    /// The runs that prompted it.
    runs: Vec<String>,
}

impl Form {
    fn is_template(self) -> bool {
        matches!(self, Self::PromptFile | Self::Prompt)
    }
}

impl Unit {
    fn block(&self, level: usize) -> Option<&Block> {
        Some(&self.wordings.get(level.checked_sub(1)?)?.block)
    }

    fn factor(&self) -> Factor {
        let sizes = [0].into_iter().chain(self.wordings.iter().map(|wording| text::tokens(&wording.block.text)));
        let lean = if self.cut_after.is_empty() { -LEAN } else { LEAN };
        Factor::unit("a unit of text", sizes.collect(), usize::from(self.is_own))
            .with_prior([0.0].into_iter().chain(self.wordings.iter().map(|_| lean)))
    }
}

impl Texts {
    fn add_text(&mut self, path: String, form: Form, original: Option<String>) {
        let blocks = markdown::split(original.as_deref().unwrap_or_default(), form);
        let text = self.texts.len();
        let piece = |block: Block| match block.shape {
            Shape::Fixed => Piece::Fixed(block),
            _ => {
                self.units.push(Unit {
                    text,
                    wordings: vec![Wording { block, runs: Vec::new() }],
                    is_own: true,
                    cut_after: Vec::new(),
                });
                Piece::Unit(self.units.len() - 1)
            }
        };
        let pieces = blocks.into_iter().map(piece).collect();
        self.texts.push(Text { path, form, original, pieces });
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn factors(&self) -> impl Iterator<Item = Factor> {
        self.units.iter().map(Unit::factor)
    }

    /// A unit that has joined since `levels` were chosen is absent.
    fn level(&self, levels: &[usize], unit: usize) -> usize {
        levels.get(unit).copied().unwrap_or(usize::from(self.units[unit].is_own))
    }

    /// The blocks that a candidate has in one text, each with its place among the pieces and whether it is new.
    fn blocks<'a>(&'a self, text: usize, levels: &'a [usize]) -> impl Iterator<Item = (usize, &'a Block, bool)> {
        self.texts[text].pieces.iter().enumerate().filter_map(move |(place, piece)| match piece {
            Piece::Fixed(block) => Some((place, block, false)),
            Piece::Unit(unit) => {
                let (level, unit) = (self.level(levels, *unit), &self.units[*unit]);
                Some((place, unit.block(level)?, !(unit.is_own && level == 1)))
            }
        })
    }

    /// One text as a candidate has it. What is left alone stays byte for byte.
    pub fn render(&self, text: usize, levels: &[usize]) -> String {
        let is_crlf = self.texts[text].original.as_deref().is_some_and(|original| original.contains("\r\n"));
        markdown::join(
            self.blocks(text, levels).map(|(_, block, is_new)| (block, is_new)),
            if is_crlf { "\r\n" } else { "\n" },
        )
    }

    /// Each path with its whole text, less the skills that the candidate leaves out.
    pub fn render_all(&self, levels: &[usize]) -> BTreeMap<String, String> {
        let each = self.texts.iter().enumerate().map(|(index, text)| (text, self.render(index, levels)));
        each.filter(|(text, now)| text.form != Form::Skill || !now.is_empty())
            .map(|(text, now)| (text.path.clone(), now))
            .collect()
    }

    /// Each text that the candidate changes, and what it becomes. `None`: it goes.
    pub fn changed(&self, levels: &[usize]) -> impl Iterator<Item = (&Text, Option<String>)> {
        let each = self.texts.iter().enumerate().map(|(index, text)| (text, self.render(index, levels)));
        let changed = each.filter(|(text, now)| text.original.as_deref().unwrap_or_default() != now);
        changed.map(|(text, now)| (text, Some(now).filter(|now| text.form != Form::Skill || !now.is_empty())))
    }

    /// Adds what leads from the user's texts to the candidate's.
    pub fn extend_overrides(&self, levels: &[usize], overrides: &mut Overrides) {
        for (text, now) in self.changed(levels) {
            match text.form {
                Form::Prompt => overrides.set.push((text.path.clone(), now.into())),
                _ => drop(overrides.files.insert(text.path.clone(), now)),
            }
        }
    }
}
