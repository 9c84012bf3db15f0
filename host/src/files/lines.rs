//! Comparing and merging texts line by line.

use std::hash::Hash;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

/// The lines `old` gave way to the lines `new`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Each line with its line end.
pub fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

/// As git decides it.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|byte| *byte == 0)
}

/// In order, with at least one unchanged line between two.
pub fn edits<T: AsRef<[u8]> + Eq + Hash + Copy + Default>(old: &[T], new: &[T]) -> Vec<Edit> {
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let lines = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| Edit { old: lines(hunk.before), new: lines(hunk.after) }).collect()
}

/// Both sides' edits to `base`, or `None` where two that differ overlap or touch.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    merge_unless(base, [theirs, ours], |first, next| next.start <= first.end)
}

/// The same for a list, such as a changelog: edits may touch, and what both add in one place stands in turn.
pub fn merge_entries(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let is_whole = [base, ours, theirs].iter().all(|text| text.is_empty() || text.ends_with(b"\n"));
    merge_unless(base, [theirs, ours], |first, next| next.start < first.end + usize::from(!is_whole))
}

fn merge_unless(
    base: &[u8],
    [theirs, ours]: [&[u8]; 2],
    clash: impl Fn(&Range<usize>, &Range<usize>) -> bool,
) -> Option<Vec<u8>> {
    if [base, ours, theirs].into_iter().any(is_binary) {
        return None;
    }
    let (base, sides) = (split(base), [split(theirs), split(ours)]);
    let mut replacements: Vec<(Range<usize>, &[&[u8]])> = Vec::new();
    for side in &sides {
        replacements.extend(edits(&base, side).into_iter().map(|edit| (edit.old, &side[edit.new])));
    }
    replacements.sort_by_key(|(old, _)| (old.start, old.end));
    // An edit that the other side holds whole, as when a patch is applied a second time, is made once.
    replacements.dedup_by(|next, first| {
        let is_held = || {
            next.0.is_empty() && !clash(&first.0, &next.0) && first.1.windows(next.1.len()).any(|lines| lines == next.1)
        };
        next.0 == first.0 && (next.1 == first.1 || is_held())
    });
    if replacements.windows(2).any(|pair| clash(&pair[0].0, &pair[1].0)) {
        return None;
    }
    let (mut merged, mut next) = (Vec::new(), 0);
    for (old, new) in replacements {
        merged.extend(base[next..old.start].iter().chain(new).copied());
        next = old.end;
    }
    merged.extend(&base[next..]);
    Some(merged.concat())
}
