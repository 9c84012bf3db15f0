//! From what a proposer wrote to new units and wordings, and from those to what a person reviews.

use std::collections::BTreeSet;

use pipe_host::files::lines;
use pipe_host::text;
use serde::{Deserialize, Serialize};

use super::brief::CONDITION;
use super::markdown::{self, Block, Shape};
use super::{Form, Piece, Screen, Texts, Unit, Wording};
use crate::search::Effect;
use crate::stats::GAIN_FLOOR;

/// Of one proposal. A proposer that rewrites everything would leave too few trials for each edit.
const MOST_EDITS: usize = 8;
/// With this share of their words in common, a new block is another wording of the one that it stands in for.
const ALIKE: f64 = 0.4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EditKind {
    Add,
    Replace,
    Remove,
}

/// An edit that trials have tried. Its gain is the search's estimate, and no proof.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TextEdit {
    pub path: String,
    pub kind: EditKind,
    /// What it adds, puts in another's place, or removes.
    pub text: String,
    /// Whether the challenger has it.
    pub kept: bool,
    pub gain: f64,
    pub interval: [f64; 2],
    /// The runs that prompted it.
    pub runs: Vec<String>,
}

/// An edit that no trial was spent on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RefusedEdit {
    pub path: String,
    pub text: String,
    pub reason: String,
}

impl TextEdit {
    /// On one line, such as `Add: Indent with tabs.`
    pub fn headline(&self, width: usize) -> String {
        let verb = match self.kind {
            EditKind::Add => "Add:",
            EditKind::Replace => "Reword as:",
            EditKind::Remove => "Cut:",
        };
        let words = Vec::from_iter(self.text.trim_start_matches(['-', '*', ' ']).split_whitespace());
        format!("{verb} {}", text::headline(&words.join(" "), width))
    }
}

/// One proposal, while it is taken in.
pub(crate) struct Proposal<'a> {
    /// The levels of the units in the texts that the proposer was given.
    pub leader: &'a [usize],
    /// The runs that it was shown.
    pub runs: &'a [String],
    pub screen: &'a Screen<'a>,
    pub taken: usize,
}

impl Proposal<'_> {
    /// Takes in the text that a proposer has left in place of the leader's.
    pub fn take_text(&mut self, texts: &mut Texts, text: usize, written: &str) {
        let has_words = |block: &Block| !block.key().is_empty();
        let old = Vec::from_iter(
            texts
                .blocks(text, self.leader)
                .filter(|it| has_words(it.1))
                .map(|(place, block, _)| (place, block.clone())),
        );
        let new = Vec::from_iter(markdown::split(written, texts.texts[text].form).into_iter().filter(has_words));
        let keys = [Vec::from_iter(old.iter().map(|(_, block)| block.key())), new.iter().map(Block::key).collect()];
        let [old_keys, new_keys] = keys.each_ref().map(|keys| Vec::from_iter(keys.iter().map(String::as_str)));
        // Each added piece moves the later ones down.
        let mut added = 0;
        for edit in lines::edits(&old_keys, &new_keys) {
            let unit_at = |(place, _): &(usize, Block)| match texts.texts[text].pieces[place + added] {
                Piece::Unit(unit) => Some(unit),
                Piece::Fixed(_) => None,
            };
            let mut gone = Vec::from_iter(
                edit.old
                    .clone()
                    .filter(|at| !new_keys.contains(&old_keys[*at]))
                    .filter_map(|at| Some((unit_at(&old[at])?, &old[at].1))),
            );
            let mut place = edit.old.end.checked_sub(1).map_or(0, |last| old[last].0 + 1) + added;
            let mut heading = String::new();
            for block in new[edit.new].iter().filter(|block| !old_keys.contains(&&*block.key())) {
                if block.shape == Shape::Fixed && !markdown::has_template_syntax(&block.text) {
                    heading = format!("{}\n\n", block.text.trim_end());
                    continue;
                }
                let is_skill = texts.texts[text].form == Form::Skill;
                let twin = gone
                    .iter()
                    .position(|(_, old)| is_skill || likeness(old, block) >= ALIKE)
                    .map(|twin| gone.remove(twin).0);
                let shape =
                    if heading.is_empty() && block.shape == Shape::Item { Shape::Item } else { Shape::Paragraph };
                let block = Block { shape, text: std::mem::take(&mut heading) + &block.text };
                if self.take_block(texts, text, block, twin, place) {
                    (place, added) = (place + 1, added + 1);
                }
            }
            gone.into_iter().for_each(|(unit, _)| texts.units[unit].cut_after = self.runs.to_vec());
        }
    }

    /// Takes in the reply of a proposer that has no tools. Its lines go to the first text that is no skill.
    pub fn take_lines(&mut self, texts: &mut Texts, reply: &str) {
        let Some(text) = texts.texts.iter().position(|text| text.form != Form::Skill) else { return };
        let holds_signal = |piece: &Piece| matches!(piece, Piece::Fixed(block) if markdown::has_template_syntax(&block.text) && ["signal", "question"].iter().any(|name| block.text.contains(name)));
        let pieces = &texts.texts[text].pieces;
        let mut place = pieces
            .iter()
            .position(holds_signal)
            .filter(|_| texts.texts[text].form.is_template())
            .unwrap_or(pieces.len());
        let lines = Vec::from_iter(reply.lines().map(str::trim).filter(|line| !line.starts_with("```"))).join("\n");
        let mut blocks = markdown::split(&lines, Form::File);
        // What stands around a list only introduces it.
        let has_list = blocks.iter().any(|block| block.shape == Shape::Item);
        blocks.retain(|block| {
            block.shape == if has_list { Shape::Item } else { Shape::Paragraph } && !block.key().is_empty()
        });
        for block in blocks {
            place += usize::from(self.take_block(texts, text, block, None, place));
        }
    }

    /// The same for a reply that was to say when `cause` holds. The condition is put first, since an agent that reads
    /// the conclusion first may not read on. A reply in any other form is taken as it is.
    pub fn take_rule(&mut self, texts: &mut Texts, cause: &str, reply: &str) {
        let Some((_, rest)) = reply.split_once(&format!("holds {CONDITION}")) else {
            return self.take_lines(texts, reply);
        };
        let mut lines = rest.trim_start_matches([':', '\n', ' ']).lines();
        let first = lines.next();
        let items = first.into_iter().chain(lines.take_while(|line| line.starts_with(['-', '*'])));
        let listed = Vec::from_iter(items.map(|line| line.trim_start_matches(['-', '*', ' ']))).join(", ");
        let topics = listed.split(". ").next().unwrap_or_default().trim_matches(['.', '"', ' ']);
        if !topics.is_empty() {
            self.take_lines(texts, &format!("When the task is about {topics}: {cause}"));
        }
    }

    /// Takes in a skill that the proposer has made.
    pub fn take_skill(&mut self, texts: &mut Texts, path: &str, written: &str) {
        let known = texts.texts.iter().position(|text| text.path == path);
        let text = known.unwrap_or_else(|| {
            texts.add_text(path.to_owned(), Form::Skill, None);
            texts.texts.len() - 1
        });
        let twin = texts.units.iter().position(|unit| unit.text == text);
        self.take_block(texts, text, Block { shape: Shape::Paragraph, text: written.to_owned() }, twin, 0);
    }

    /// Screens a block, and makes it a wording of `twin` or else a unit at `place`. Tells whether it added a piece.
    fn take_block(&mut self, texts: &mut Texts, text: usize, block: Block, twin: Option<usize>, place: usize) -> bool {
        let replaced = twin.and_then(|unit| texts.units[unit].block(texts.level(self.leader, unit)));
        let too_many = || (self.taken >= MOST_EDITS).then(|| format!("a proposal may have {MOST_EDITS} edits"));
        if let Some(reason) = self.screen.objection(texts, text, self.leader, &block, replaced).or_else(too_many) {
            let refused =
                RefusedEdit { path: texts.texts[text].path.clone(), text: self.screen.shown(&block.text), reason };
            if !texts.refused.contains(&refused) {
                texts.refused.push(refused);
            }
            return false;
        }
        self.taken += 1;
        let wording = Wording { block, runs: self.runs.to_vec() };
        if let Some(twin) = twin {
            texts.units[twin].wordings.push(wording);
            return false;
        }
        texts.units.push(Unit { text, wordings: vec![wording], is_own: false, cut_after: Vec::new() });
        texts.texts[text].pieces.insert(place, Piece::Unit(texts.units.len() - 1));
        true
    }
}

/// The share of their words that two blocks have in common.
fn likeness(left: &Block, right: &Block) -> f64 {
    let [left, right] = [left, right].map(|block| BTreeSet::from_iter(markdown::words(&block.text)));
    left.intersection(&right).count() as f64 / left.union(&right).count() as f64
}

/// The edit that `effect` is of, unless it is the removal of a unit that nobody thought of removing.
pub(crate) fn describe(texts: &Texts, unit: usize, effect: &Effect, best: &[usize]) -> Option<TextEdit> {
    let (kept, own) = (texts.level(best, unit) == effect.level, &texts.units[unit]);
    let (kind, wording, runs) = match effect.level.checked_sub(1).map(|level| &own.wordings[level]) {
        None if kept || !own.cut_after.is_empty() => (EditKind::Remove, &own.wordings[0], &own.cut_after),
        None => return None,
        Some(wording) => (if own.is_own { EditKind::Replace } else { EditKind::Add }, wording, &wording.runs),
    };
    Some(TextEdit {
        path: texts.texts[own.text].path.clone(),
        kind,
        text: wording.block.text.trim_end().to_owned(),
        kept,
        gain: effect.gain.max(GAIN_FLOOR),
        interval: effect.interval.map(|end| end.max(GAIN_FLOOR)),
        runs: runs.clone(),
    })
}
