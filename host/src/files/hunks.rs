//! The changed lines of a text, with the lines around them.

use std::ops::Range;

use super::lines::{self, Edit};

const CONTEXT: usize = 3;

pub struct Hunk<'a> {
    /// Such as `@@ -7,2 +9,2 @@`.
    pub header: String,
    pub lines: Vec<HunkLine<'a>>,
}

pub struct HunkLine<'a> {
    /// Its number in the old text, from 1. `None` for a line that was added.
    pub old: Option<usize>,
    /// The same in the new text.
    pub new: Option<usize>,
    /// With its line end, if it has one.
    pub text: &'a [u8],
}

impl HunkLine<'_> {
    /// What stands before it in a diff.
    pub fn mark(&self) -> u8 {
        self.old.map_or(b'+', |_| self.new.map_or(b'-', |_| b' '))
    }
}

pub fn hunks<'a>(old: &'a [u8], new: &'a [u8]) -> Vec<Hunk<'a>> {
    let (old, new) = (lines::split(old), lines::split(new));
    let is_near = |one: &Edit, next: &Edit| next.old.start - one.old.end <= 2 * CONTEXT;
    lines::edits(&old, &new).chunk_by(is_near).filter_map(|edits| hunk(&old, &new, edits)).collect()
}

fn hunk<'a>(old: &[&'a [u8]], new: &[&'a [u8]], edits: &[Edit]) -> Option<Hunk<'a>> {
    let (first, last) = (edits.first()?, edits.last()?);
    let (lead, trail) = (first.old.start.min(CONTEXT), (old.len() - last.old.end).min(CONTEXT));
    let (before, after) = (first.old.start - lead..last.old.end + trail, first.new.start - lead..last.new.end + trail);
    let same = |(at, new): (usize, usize)| HunkLine { old: Some(at + 1), new: Some(new + 1), text: old[at] };
    let (mut lines, mut next) = (Vec::new(), (before.start, after.start));
    for edit in edits {
        lines.extend((next.0..edit.old.start).zip(next.1..).map(same));
        lines.extend(edit.old.clone().map(|at| HunkLine { old: Some(at + 1), new: None, text: old[at] }));
        lines.extend(edit.new.clone().map(|at| HunkLine { old: None, new: Some(at + 1), text: new[at] }));
        next = (edit.old.end, edit.new.end);
    }
    lines.extend((next.0..before.end).zip(next.1..).map(same));
    Some(Hunk { header: format!("@@ -{} +{} @@", span(before), span(after)), lines })
}

fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.end),
        length => format!("{},{length}", lines.start + 1),
    }
}
