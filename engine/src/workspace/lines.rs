//! Comparing and merging texts line by line, in time that stays near linear on the largest.

use std::collections::HashMap;
use std::ops::Range;

/// The exact comparison takes quadratic time, so it gets stretches of no more lines than this.
const EXACT_LINES: usize = 3000;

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
pub fn edits(old: &[&[u8]], new: &[&[u8]]) -> Vec<Edit> {
    let whole = trim(old, new, Edit { old: 0..old.len(), new: 0..new.len() });
    let stretches = if is_small(&whole) { vec![whole] } else { between_anchors(old, new, &whole) };
    let stretches = stretches.into_iter().map(|stretch| trim(old, new, stretch));
    stretches.flat_map(|stretch| refine(old, new, stretch)).collect()
}

fn is_small(stretch: &Edit) -> bool {
    stretch.old.len() + stretch.new.len() <= EXACT_LINES
}

fn trim(old: &[&[u8]], new: &[&[u8]], Edit { old: mut left, new: mut right }: Edit) -> Edit {
    while !left.is_empty() && !right.is_empty() && old[left.start] == new[right.start] {
        (left.start, right.start) = (left.start + 1, right.start + 1);
    }
    while !left.is_empty() && !right.is_empty() && old[left.end - 1] == new[right.end - 1] {
        (left.end, right.end) = (left.end - 1, right.end - 1);
    }
    Edit { old: left, new: right }
}

fn refine(old: &[&[u8]], new: &[&[u8]], stretch: Edit) -> Vec<Edit> {
    if stretch.old.is_empty() && stretch.new.is_empty() {
        return Vec::new();
    }
    if stretch.old.is_empty() || stretch.new.is_empty() || !is_small(&stretch) {
        return vec![stretch];
    }
    let (before, after) = (old[stretch.old.clone()].concat(), new[stretch.new.clone()].concat());
    let patch = diffy::DiffOptions::new().set_context_len(0).create_patch_bytes(&before, &after);
    let lines = |range: diffy::HunkRange, offset: usize| {
        // A hunk counts from 1, but names the line before it where it is empty.
        let start = offset + range.start() - usize::from(!range.is_empty());
        start..start + range.len()
    };
    let edit = |hunk: &diffy::Hunk<'_, [u8]>| Edit {
        old: lines(hunk.old_range(), stretch.old.start),
        new: lines(hunk.new_range(), stretch.new.start),
    };
    patch.hunks().iter().map(edit).collect()
}

/// Cuts a stretch at lines that are as frequent on one side as on the other, pairing them off in order.
fn between_anchors(old: &[&[u8]], new: &[&[u8]], whole: &Edit) -> Vec<Edit> {
    let mut places: HashMap<&[u8], (Vec<usize>, Vec<usize>)> = HashMap::new();
    whole.old.clone().for_each(|line| places.entry(old[line]).or_default().0.push(line));
    whole.new.clone().for_each(|line| places.entry(new[line]).or_default().1.push(line));
    let balanced = places.into_values().filter(|(left, right)| left.len() == right.len());
    let mut pairs: Vec<(usize, usize)> = balanced.flat_map(|(left, right)| left.into_iter().zip(right)).collect();
    pairs.sort_unstable();
    let mut from = (whole.old.start, whole.new.start);
    let stretch = |(left, right): (usize, usize)| {
        let (old, new) = std::mem::replace(&mut from, (left + 1, right + 1));
        Edit { old: old..left, new: new..right }
    };
    longest_rising(&pairs).into_iter().chain([(whole.old.end, whole.new.end)]).map(stretch).collect()
}

/// The longest subsequence in which the second numbers rise.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let (mut ends, mut earlier): (Vec<usize>, Vec<Option<usize>>) = Default::default();
    for (place, pair) in pairs.iter().enumerate() {
        let length = ends.partition_point(|end| pairs[*end].1 < pair.1);
        earlier.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = place,
            None => ends.push(place),
        }
    }
    let backwards: Vec<usize> = std::iter::successors(ends.last().copied(), |place| earlier[*place]).collect();
    backwards.into_iter().rev().map(|place| pairs[place]).collect()
}

/// Both sides' edits to `base`, or `None` where two that differ overlap or touch.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if [base, ours, theirs].into_iter().any(is_binary) {
        return None;
    }
    let (base, sides) = (split(base), [split(ours), split(theirs)]);
    let mut replacements: Vec<(Range<usize>, &[&[u8]])> = Vec::new();
    for side in &sides {
        replacements.extend(edits(&base, side).into_iter().map(|edit| (edit.old, &side[edit.new])));
    }
    replacements.sort_by_key(|(old, _)| (old.start, old.end));
    replacements.dedup();
    if replacements.windows(2).any(|pair| pair[1].0.start <= pair[0].0.end) {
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
