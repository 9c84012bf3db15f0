//! What git keeps of a commit beside its files' contents: a tree object for each folder, and the index.

use std::collections::BTreeMap;

use super::pack::{self, Id, Kind, hex};
use crate::files::Mode;
use crate::files::tree::file_name;

const AUTHOR: &str = "pipe <pipe@localhost>";

pub struct File<'a> {
    pub path: &'a str,
    pub mode: Mode,
    pub id: Id,
}

pub struct Commit {
    text: String,
    time: i64,
}

impl Commit {
    /// `time` is in seconds since 1970. It is not the present, so that equal trees get equal commits.
    pub fn new(trees: &Trees, parent: Option<&str>, time: i64, message: &str) -> Self {
        let parent = parent.map(|parent| format!("parent {parent}\n")).unwrap_or_default();
        let (tree, who) = (trees.name(), format!("{AUTHOR} {time} +0000"));
        Self { text: format!("tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{message}\n"), time }
    }

    pub fn text(&self) -> &[u8] {
        self.text.as_bytes()
    }

    pub fn name(&self) -> String {
        hex(&Kind::Commit.id_of(self.text()))
    }

    /// The text of an annotated tag on it, the kind that every form of `git describe` finds.
    pub fn tag(&self, name: &str) -> String {
        format!("object {}\ntype commit\ntag {name}\ntagger {AUTHOR} {} +0000\n\n{name}\n", self.name(), self.time)
    }
}

#[derive(Default)]
pub struct Trees {
    top: Id,
    objects: BTreeMap<Id, Vec<u8>>,
    /// The index's list of the trees, which saves git from working them out again.
    outline: Vec<u8>,
}

impl Trees {
    /// `files` are in the order of their paths, which is also git's. Only the folders that `is_new` get an object.
    pub fn of(files: &[File<'_>], is_new: &dyn Fn(&str) -> bool) -> Self {
        let mut trees = Self::default();
        (trees.top, trees.outline) = trees.add_folder("", files, is_new);
        trees
    }

    pub fn name(&self) -> String {
        hex(&self.top)
    }

    pub fn objects(&self) -> impl Iterator<Item = (Kind, &[u8])> {
        self.objects.values().map(|tree| (Kind::Tree, &tree[..]))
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

    /// Adds the tree of `folder`, which holds `files`, and those below it. Returns its id and its outline.
    fn add_folder(&mut self, folder: &str, files: &[File<'_>], is_new: &dyn Fn(&str) -> bool) -> (Id, Vec<u8>) {
        let (mut tree, mut outlines, mut rest) = (Vec::new(), Vec::new(), files);
        let skip = folder.len() + usize::from(!folder.is_empty());
        while let Some(first) = rest.first() {
            let (mode, entry, id, count) = match first.path[skip..].split_once('/') {
                None => (first.mode.octal(), &first.path[skip..], first.id, 1),
                Some((inner, _)) => {
                    let way = &first.path[..skip + inner.len() + 1];
                    let count = rest.partition_point(|file| file.path.starts_with(way));
                    let (id, outline) = self.add_folder(&way[..way.len() - 1], &rest[..count], is_new);
                    outlines.push(outline);
                    ("40000", inner, id, count)
                }
            };
            [mode.as_bytes(), b" ", entry.as_bytes(), &[0], &id].iter().for_each(|part| tree.extend_from_slice(part));
            rest = &rest[count..];
        }
        let id = Kind::Tree.id_of(&tree);
        self.objects.extend(is_new(folder).then_some((id, tree)));
        let head = format!("{}\0{} {}\n", file_name(folder), files.len(), outlines.len());
        (id, [head.as_bytes(), &id, &outlines.concat()].concat())
    }
}
