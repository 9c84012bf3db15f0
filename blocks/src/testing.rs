//! What the unit tests of several blocks share.

use pipe_host::files::{Blobs, Entry, Mode, RelPath, Tree};

/// `tree` with these files written.
pub fn edited(tree: &Tree, files: &[(&str, &str)], blobs: &dyn Blobs) -> Tree {
    let entry = |text: &str| Entry { mode: Mode::File, hash: blobs.put(text.as_bytes()).unwrap() };
    tree.edit(files.iter().map(|(path, text)| (RelPath::new(path).unwrap(), Some(entry(text)))))
}
