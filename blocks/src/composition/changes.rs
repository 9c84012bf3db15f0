//! Joining the changes of several pipes.
//!
//! Each pipe's own patch is replayed once, in order. Merging whole trees instead would see a conflict wherever one
//! side of a diamond goes on editing what both sides inherited.

use pipe_host::files::{Blobs, Change, Patch, RelPath, Tree};
use pipe_host::{OrRefused, Result};

/// `files` with `patch`, which may have been made from another tree. A refusal names the paths that conflict.
pub fn replay(files: &Tree, patch: &Patch, blobs: &dyn Blobs) -> Result<Tree, OrRefused<Vec<String>>> {
    let since = |(path, change): (&RelPath, &Change)| {
        (path.clone(), Change { before: change.before, after: files.get(path.as_str()) })
    };
    let merged = pipe_host::files::merge(&[&Patch(patch.0.iter().map(since).collect()), patch], blobs)?;
    let after = |path: &RelPath, change: &Change| merged.0.get(path).map_or(change.before, |merged| merged.after);
    let next = files.edit(patch.0.iter().map(|(path, change)| (path.clone(), after(path, change))));
    // A file takes the place of a folder of its name, and the reverse.
    let is_displaced = |path: &&RelPath| next.get(path.as_str()).is_none() && !patch.0.contains_key(*path);
    let displaced = files.iter().map(|(path, _)| path).filter(is_displaced);
    let displaced: Vec<String> = displaced.map(RelPath::to_string).collect();
    if displaced.is_empty() { Ok(next) } else { Err(OrRefused::Refused(displaced)) }
}

#[cfg(test)]
mod tests {
    use pipe_host::files::{MemoryBlobs, Tree};

    use super::{OrRefused, replay};
    use crate::testing::edited;

    #[test]
    fn changes_to_other_lines_join_and_changes_to_the_same_line_conflict() {
        let blobs = MemoryBlobs::default();
        let with = |text| edited(&Tree::default(), &[("f", text)], &blobs);
        let (start, left) = (with("1\n2\n3\n4\n"), with("one\n2\n3\n4\n"));
        let replayed = |right| replay(&left, &start.diff(&with(right)), &blobs);
        assert_eq!(replayed("1\n2\n3\nfour\n"), Ok(with("one\n2\n3\nfour\n")));
        assert_eq!(replayed("one\n2\n3\n4\n"), Ok(left.clone()));
        assert_eq!(replayed("uno\n2\n3\n4\n"), Err(OrRefused::Refused(vec!["f".to_owned()])));
    }

    #[test]
    fn a_file_and_a_folder_of_one_name_conflict() {
        let (blobs, empty) = (MemoryBlobs::default(), Tree::default());
        let [file, folder] = ["a", "a/b"].map(|path| edited(&empty, &[(path, "x")], &blobs));
        assert_eq!(replay(&file, &empty.diff(&folder), &blobs), Err(OrRefused::Refused(vec!["a".to_owned()])));
        assert_eq!(replay(&folder, &empty.diff(&file), &blobs), Err(OrRefused::Refused(vec!["a/b".to_owned()])));
        assert_eq!(replay(&file, &file.diff(&folder), &blobs), Ok(folder));
    }
}
