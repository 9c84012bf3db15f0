//! Joining changes that were made side by side.

use std::collections::BTreeSet;

use super::conventions::is_changelog;
use super::tree::ancestors;
use super::{Change, Entry, Mode, Patch, RelPath, Tree, lines};
use crate::files::{Blobs, LARGEST_TEXT};
use crate::{OrRefused, Result};

/// All of `patches`, which start from one tree, as one. A refusal names the paths on which they disagree.
pub fn merge(patches: &[&Patch], blobs: &dyn Blobs) -> Result<Patch, OrRefused<Vec<String>>> {
    let (mut merged, mut conflicts) = (Patch::default(), BTreeSet::new());
    for (path, change) in patches.iter().flat_map(|patch| &patch.0) {
        let joined = merged.0.entry(path.clone()).or_insert(*change);
        match merge_file(path, change, joined.after, blobs)? {
            Some(after) => joined.after = after,
            None => _ = conflicts.insert(path.to_string()),
        }
    }
    let is_written = |path: &&str| merged.0.get(*path).is_some_and(|change| change.after.is_some());
    for path in merged.0.keys().map(|path| path.as_str()).filter(is_written) {
        // One patch makes a file where another needs a folder.
        conflicts.extend(ancestors(path).filter(is_written).map(str::to_owned));
    }
    merged.0.retain(|_, change| change.before != change.after);
    if conflicts.is_empty() { Ok(merged) } else { Err(OrRefused::Refused(conflicts.into_iter().collect())) }
}

/// `patch` as a change of `files`, and the part of it that conflicts with them.
pub fn rebase(patch: &Patch, files: &Tree, blobs: &dyn Blobs) -> Result<(Patch, Patch)> {
    let (mut rebased, mut conflicts) = (Patch::default(), Patch::default());
    let stays = |path: &str| files.get(path).is_some() && patch.0.get(path).is_none_or(|change| change.after.is_some());
    for (path, change) in &patch.0 {
        let before = files.get(path.as_str());
        let mut in_the_way = ancestors(path.as_str()).chain(files.inside(path.as_str()).map(RelPath::as_str));
        match merge_file(path, change, before, blobs)?.filter(|after| after.is_none() || !in_the_way.any(stays)) {
            Some(after) => rebased.0.extend((after != before).then(|| (path.clone(), Change { before, after }))),
            None => drop(conflicts.0.insert(path.clone(), *change)),
        }
    }
    Ok((rebased, conflicts))
}

/// What a path holds after `change` where it has meanwhile become `other`. `None` is a conflict.
pub(crate) fn merge_file(
    path: &RelPath,
    change: &Change,
    other: Option<Entry>,
    blobs: &dyn Blobs,
) -> Result<Option<Option<Entry>>> {
    if let Some(entry) = three_way(change.before, change.after, other) {
        return Ok(Some(entry));
    }
    let [Some(base), Some(ours), Some(theirs)] =
        [change.before, change.after, other].map(|entry| entry.filter(|entry| entry.mode != Mode::Link))
    else {
        return Ok(None);
    };
    let hash = match three_way(base.hash, ours.hash, theirs.hash) {
        Some(hash) => Some(hash),
        None if blobs.size(base.hash)?.max(blobs.size(theirs.hash)?) > LARGEST_TEXT => None,
        None => {
            let merge = if is_changelog(path.as_str()) { lines::merge_entries } else { lines::merge };
            let text = merge(&blobs.get(base.hash)?, &blobs.get(ours.hash)?, &blobs.get(theirs.hash)?);
            text.map(|text| blobs.put(&text)).transpose()?
        }
    };
    Ok(three_way(base.mode, ours.mode, theirs.mode).zip(hash).map(|(mode, hash)| Some(Entry { mode, hash })))
}

fn three_way<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if theirs == base || theirs == ours { Some(ours) } else { (ours == base).then_some(theirs) }
}
