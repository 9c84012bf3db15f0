//! What git keeps of a commit beside its files' contents: a tree object for each folder, and the index.

use std::collections::BTreeMap;
use std::path::Path;

use super::pack::{self, Id, Kind, Pack};
use crate::error::Result;
use crate::workspace::tree::Mode;

/// A fixed date gives equal trees equal commits.
const SIGNATURE: &str = "pipe <pipe@localhost> 946684800 +0000";

pub struct File<'a> {
    pub path: &'a str,
    pub mode: Mode,
    pub id: Id,
}

pub struct Commit {
    text: String,
    trees: BTreeMap<Id, Vec<u8>>,
    /// The index's list of the trees, which saves git from working them out again.
    outline: Vec<u8>,
}

impl Commit {
    /// `files` are in the order of their paths, which is also git's.
    pub fn of(files: &[File<'_>]) -> Self {
        let mut trees = BTreeMap::new();
        let (top, outline) = add_folder(&mut trees, "", files, 0);
        let text = format!("tree {}\nauthor {SIGNATURE}\ncommitter {SIGNATURE}\n\nStart\n", hex(&top));
        Self { text, trees, outline }
    }

    pub fn name(&self) -> String {
        hex(&Kind::Commit.id_of(self.text.as_bytes()))
    }

    pub fn write_pack(&self, path: &Path) -> Result<()> {
        let mut pack = Pack::create(path, 1 + self.trees.len())?;
        pack.add(Kind::Commit, self.text.len() as u64, self.text.as_bytes())?;
        self.trees.values().try_for_each(|tree| pack.add(Kind::Tree, tree.len() as u64, &tree[..]).map(drop))?;
        pack.finish()
    }

    /// Version 2 of gitformat-index. It has no times or sizes, as those differ between workspaces.
    pub fn index(&self, files: &[File<'_>]) -> Vec<u8> {
        let mut bytes = [*b"DIRC", 2u32.to_be_bytes(), (files.len() as u32).to_be_bytes()].concat();
        for File { path, mode, id } in files {
            let bits: u32 = match mode {
                Mode::File => 0o100644,
                Mode::Executable => 0o100755,
                Mode::Link => 0o120000,
            };
            let (length, padding) = (path.len().min(0xfff) as u16, 8 - (62 + path.len()) % 8);
            let stat: [&[u8]; 3] = [&[0; 24], &bits.to_be_bytes(), &[0; 12]];
            for part in stat.into_iter().chain([id, &length.to_be_bytes()[..], path.as_bytes(), &[0; 8][..padding]]) {
                bytes.extend_from_slice(part);
            }
        }
        bytes.extend([b"TREE", &(self.outline.len() as u32).to_be_bytes(), &self.outline[..]].concat());
        pack::sealed(bytes)
    }
}

/// Adds the tree of a folder, whose own path takes `skip` bytes of each file's, and those below it.
/// Returns its id and its outline.
fn add_folder(trees: &mut BTreeMap<Id, Vec<u8>>, name: &str, files: &[File<'_>], skip: usize) -> (Id, Vec<u8>) {
    let (mut tree, mut outlines, mut rest) = (Vec::new(), Vec::new(), files);
    while let Some(first) = rest.first() {
        let (mode, entry, id, count) = match first.path[skip..].split_once('/') {
            None => (first.mode.octal(), &first.path[skip..], first.id, 1),
            Some((inner, _)) => {
                let way = &first.path[..skip + inner.len() + 1];
                let count = rest.partition_point(|file| file.path.starts_with(way));
                let (id, outline) = add_folder(trees, inner, &rest[..count], way.len());
                outlines.push(outline);
                ("40000", inner, id, count)
            }
        };
        [mode.as_bytes(), b" ", entry.as_bytes(), &[0], &id].iter().for_each(|part| tree.extend_from_slice(part));
        rest = &rest[count..];
    }
    let id = Kind::Tree.id_of(&tree);
    trees.insert(id, tree);
    (id, [format!("{name}\0{} {}\n", files.len(), outlines.len()).as_bytes(), &id, &outlines.concat()].concat())
}

fn hex(id: &Id) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}
