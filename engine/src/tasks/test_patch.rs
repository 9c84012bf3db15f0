//! A task's hidden tests as a patch, which is how SWE-bench and its like give them.

use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};
use pipe_host::files::{Blobs, Entry, Mode, RelPath, Tree};
use pipe_host::{OrRefused, Result};

/// What a patch does to one file.
pub(super) struct FileEdit<'a> {
    /// `None` for a new file.
    from: Option<RelPath>,
    /// `None` where the file goes.
    to: Option<RelPath>,
    moves: bool,
    lines: diffy::Patch<'a, str>,
}

impl FileEdit<'_> {
    pub fn paths(self) -> impl Iterator<Item = RelPath> {
        self.from.into_iter().chain(self.to)
    }
}

pub(super) fn parse(patch: &str) -> Result<Vec<FileEdit<'_>>, String> {
    let format = if patch.contains("diff --git ") { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let edits = PatchSet::parse(patch, format).map(|file| {
        let file = file.map_err(|cause| format!("this is no patch: {cause}"))?;
        let operation = file.operation();
        // The paths of a rename or a copy come without `a/` and `b/`.
        let operation = operation.strip_prefix(usize::from(!operation.is_rename() && !operation.is_copy()));
        let (from, to) = match &operation {
            FileOperation::Create(path) => (None, Some(path)),
            FileOperation::Delete(path) => (Some(path), None),
            FileOperation::Modify { original: from, modified: to }
            | FileOperation::Rename { from, to }
            | FileOperation::Copy { from, to } => (Some(from), Some(to)),
        };
        let [from, to] = [from, to].map(|path| path.map(|path| RelPath::new(path)).transpose());
        let lines = file.patch().as_text().ok_or("it changes a binary file, which a task cannot hold")?.clone();
        Ok(FileEdit { from: from?, to: to?, moves: !operation.is_copy(), lines })
    });
    edits.collect()
}

/// What the files that `patch` touches become, from their state in `start`.
pub(super) fn edits(
    patch: &str,
    start: &Tree,
    blobs: &dyn Blobs,
) -> Result<Vec<(RelPath, Option<Entry>)>, OrRefused<String>> {
    let mut edits = Vec::new();
    for FileEdit { from, to, moves, lines } in parse(patch).map_err(OrRefused::Refused)? {
        let old = from.as_ref().and_then(|path| start.get(path.as_str()));
        edits.extend(from.filter(|_| moves).map(|path| (path, None)));
        let Some(path) = to else { continue };
        let before = old.map(|entry| blobs.get(entry.hash)).transpose()?.unwrap_or_default();
        let after = diffy::apply(&String::from_utf8_lossy(&before), &lines)
            .map_err(|cause| OrRefused::Refused(format!("`test_patch` does not apply to {path}: {cause}")))?;
        let mode = old.map_or(if after.starts_with("#!") { Mode::Executable } else { Mode::File }, |entry| entry.mode);
        edits.push((path, Some(Entry { mode, hash: blobs.put(after.as_bytes())? })));
    }
    Ok(edits)
}
