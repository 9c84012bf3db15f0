mod additions;
mod inline;
mod roles;
mod settings;

use pipe_host::files::MemoryBlobs;

use super::*;

/// Starting files with a gate. A text that starts with `->` is a link.
struct Project {
    blobs: MemoryBlobs,
    start: Tree,
    checks: Checks,
}

impl Project {
    fn new(gate: &str, files: &[(&str, &str)]) -> Self {
        Self::declaring(Declared { commands: &[gate], ..Declared::default() }, files)
    }

    fn declaring(declared: Declared<'_>, files: &[(&str, &str)]) -> Self {
        let blobs = MemoryBlobs::default();
        let start = with(&Tree::default(), files, &blobs);
        Self { checks: Checks::new(declared, &start, &blobs).unwrap(), start, blobs }
    }

    /// The text `rm` removes a file.
    fn split(&self, files: &[(&str, &str)]) -> Layers {
        self.checks.split(&self.start.diff(&with(&self.start, files, &self.blobs)), &self.blobs).unwrap()
    }

    fn text(&self, layer: &Patch, path: &str) -> String {
        read_text(self.start.patched(layer).get(path), &self.blobs).unwrap().unwrap_or_default()
    }

    /// Whether replacing a file's text counts for nothing in the tree that has the checks as they stood.
    fn is_check(&self, path: &str) -> bool {
        self.split(&[(path, "rewritten\n")]).source.is_empty()
    }
}

fn with(tree: &Tree, files: &[(&str, &str)], blobs: &MemoryBlobs) -> Tree {
    tree.edit(files.iter().map(|(path, text)| {
        let (mode, content) = text.strip_prefix("->").map_or((Mode::File, *text), |target| (Mode::Link, target));
        let entry = Entry { mode, hash: blobs.put(content.as_bytes()).unwrap() };
        (RelPath::new(path).unwrap(), Some(entry).filter(|_| *text != "rm"))
    }))
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}
