//! Writing a repository of one commit.
//!
//! The contents lie in many packs, each for a stretch of the paths, so a tree that differs from an earlier one in a few
//! files takes over most of its packs. Git cannot be asked to do that without also keeping the contents that have gone,
//! and those may be a task's answer.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::commit::{Commit, File};
use super::pack::{Id, Kind, Pack};
use crate::blobs::{Blobs, Hash};
use crate::error::{Context, Result};
use crate::workspace::disk;
use crate::workspace::tree::{Entry, RelPath, Tree};

/// In a template's folder: what a workspace's root gets, and for each pack the ids of its files in their order.
pub const ROOT: &str = "root";
const IDS: &str = "ids";
const PACKS: &str = "root/.git/objects/pack";

/// How many files a pack holds, on average.
const STRETCH: u32 = 512;

const CONFIG: &str = "\
[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tfilemode = true\n\tautocrlf = false\n\tfsmonitor = false
[user]\n\tname = pipe\n\temail = pipe@localhost
[commit]\n\tgpgsign = false
[gc]\n\tauto = 0
[maintenance]\n\tauto = false
";
/// The commit holds the files as they lay in the project, so git must not convert them again.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

/// Fills `folder`, with as few files as git accepts, since every run looks at each. `donors` are other templates.
pub fn build(folder: &Path, tree: &Tree, donors: &[PathBuf], blobs: &dyn Blobs) -> Result<()> {
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.join(ROOT).join(".git").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes)).at("write", &path)
    };
    [PACKS, IDS].iter().try_for_each(|name| fs::create_dir_all(folder.join(name))).at("write", folder)?;
    let entries: Vec<_> = tree.iter().collect();
    // A path alone decides whether a stretch ends with it, so a new file moves no other stretch's ends.
    let stretches =
        entries.split_inclusive(|(path, _)| crc32fast::hash(path.as_str().as_bytes()).is_multiple_of(STRETCH));
    let ids = disk::in_parallel(&Vec::from_iter(stretches), 4, |files| {
        let stretch = Stretch::new(files);
        match donors.iter().find_map(|donor| stretch.take_over(donor, folder)) {
            Some(ids) => Ok(ids),
            None => stretch.write(folder, blobs),
        }
    })?;
    let files = entries.iter().zip(ids.into_iter().flatten());
    let files: Vec<_> = files.map(|((path, entry), id)| File { path: path.as_str(), mode: entry.mode, id }).collect();
    let commit = Commit::of(&files);
    commit.write_pack(&folder.join(PACKS).join(format!("pack-{}.pack", commit.name())))?;
    if !files.is_empty() {
        write("index", &commit.index(&files))?;
    }
    if tree.folders_with(".gitattributes").next().is_some() {
        write("info/attributes", ATTRIBUTES.as_bytes())?;
    }
    write("refs/heads/main", format!("{}\n", commit.name()).as_bytes())?;
    write("HEAD", b"ref: refs/heads/main\n")?;
    write("config", CONFIG.as_bytes())
}

/// The files of one pack.
struct Stretch<'a> {
    files: &'a [(&'a RelPath, &'a Entry)],
    /// The pack, its index and its ids, from a template's folder. They are named for what they hold.
    names: [String; 3],
}

impl<'a> Stretch<'a> {
    fn new(files: &'a [(&'a RelPath, &'a Entry)]) -> Self {
        let contents: Vec<_> = files.iter().map(|(_, entry)| entry.hash.0).collect();
        // Two stretches of one tree may hold the same contents.
        let first = files.first().map_or("", |(path, _)| path.as_str());
        let key = &Hash::of(&[first.as_bytes(), &[0], contents.as_flattened()].concat()).to_string()[..40];
        let names = [format!("{PACKS}/pack-{key}.pack"), format!("{PACKS}/pack-{key}.idx"), format!("{IDS}/{key}")];
        Self { files, names }
    }

    /// `None` where `donor` does not have this pack, or is just being removed.
    fn take_over(&self, donor: &Path, folder: &Path) -> Option<Vec<Id>> {
        let ids = fs::read(donor.join(&self.names[2])).ok()?;
        if self.names.iter().all(|name| fs::hard_link(donor.join(name), folder.join(name)).is_ok()) {
            return Some(ids.as_chunks().0.to_vec());
        }
        self.names.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
        None
    }

    fn write(&self, folder: &Path, blobs: &dyn Blobs) -> Result<Vec<Id>> {
        let [path, _, ids_path] = self.names.each_ref().map(|name| folder.join(name));
        let mut contents: Vec<Hash> = self.files.iter().map(|(_, entry)| entry.hash).collect();
        contents.sort_unstable();
        contents.dedup();
        let (mut pack, mut known) = (Pack::create(&path, contents.len())?, HashMap::new());
        for hash in contents {
            let (size, content) = blobs.open(hash)?;
            known.insert(hash, pack.add(Kind::Blob, size, content)?);
        }
        pack.finish()?;
        let ids: Vec<Id> = self.files.iter().map(|(_, entry)| known[&entry.hash]).collect();
        fs::write(&ids_path, ids.as_flattened()).at("write", &ids_path).map(|()| ids)
    }
}
