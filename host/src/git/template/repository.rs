//! Writing a repository whose head is the starting tree.
//!
//! The contents lie in many packs, each for a stretch of the paths, so a tree that differs from an earlier one in a few
//! files takes over most of its packs. Git cannot be asked to do that without also keeping the contents that have gone,
//! and those may be a task's answer.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::commit::{Commit, File, Trees};
use super::history::History;
use super::pack::{Id, Kind, Pack, hex};
use crate::files::{Blobs, Entry, Hash, RelPath, Tree, disk};
use crate::{Context, Result};

/// In a template's folder: what a workspace's root gets, and for each pack the ids of its files in their order.
pub const ROOT: &str = "root";
const IDS: &str = "ids";
pub const PACKS: &str = "root/.git/objects/pack";
/// Also there: the ids of all the files in their order, and the head's id and time.
pub const ALL_IDS: &str = "ids/all";
pub const HEAD: &str = "head";

/// The time of a commit with no parent: the start of the year 2000.
const FIRST_TIME: i64 = 946_684_800;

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

/// What comes before the starting tree.
pub enum Past<'a> {
    History(&'a str, &'a History),
    /// One commit, which carries this tag.
    Withheld(Option<&'a str>),
}

/// Makes the folders that [`build`] fills.
pub fn prepare(folder: &Path) -> Result<()> {
    [PACKS, IDS].iter().try_for_each(|name| fs::create_dir_all(folder.join(name))).at("write", folder)
}

/// Fills `folder`, with as few files as git accepts, since every run looks at each. `donors` are other templates.
pub fn build(folder: &Path, tree: &Tree, past: &Past<'_>, donors: &[PathBuf], blobs: &dyn Blobs) -> Result<()> {
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.join(ROOT).join(".git").join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes)).at("write", &path)
    };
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
    let ids = ids.concat();
    let files = entries.iter().zip(ids.iter().copied());
    let files: Vec<_> = files.map(|((path, entry), id)| File { path: path.as_str(), mode: entry.mode, id }).collect();
    let trees = Trees::of(&files, &|_| true);
    let (mut objects, mut tag) = (Vec::from_iter(trees.objects()), None);
    let (commit, time) = match past {
        Past::History(parent, it) => (Commit::new(&trees, Some(parent), it.time, "Uncommitted changes"), it.time),
        Past::Withheld(_) => (Commit::new(&trees, None, FIRST_TIME, "Start"), FIRST_TIME),
    };
    let head = match past {
        Past::History(parent, history) if history.tree == trees.name() => (*parent).to_owned(),
        _ => {
            objects.push((Kind::Commit, commit.text()));
            commit.name()
        }
    };
    match past {
        Past::History(_, History { tags, shallow, .. }) => {
            let lists = [("packed-refs", tags), ("shallow", shallow)];
            lists
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .try_for_each(|(name, text)| write(name, text.as_bytes()))?;
        }
        Past::Withheld(Some(name)) => {
            let text = tag.insert(commit.tag(name)).as_bytes();
            write("packed-refs", format!("{} refs/tags/{name}\n", hex(&Kind::Tag.id_of(text))).as_bytes())?;
            objects.push((Kind::Tag, text));
        }
        Past::Withheld(None) => {}
    }
    let pack = folder.join(PACKS).join(format!("pack-{}.pack", commit.name()));
    Pack::create(&pack, objects.len())?.finish_with(objects)?;
    fs::write(folder.join(ALL_IDS), ids.as_flattened()).at("write", folder)?;
    fs::write(folder.join(HEAD), format!("{head} {time}")).at("write", folder)?;
    if !files.is_empty() {
        write("index", &trees.index(&files))?;
    }
    if tree.folders_with(".gitattributes").next().is_some() {
        write("info/attributes", ATTRIBUTES.as_bytes())?;
    }
    write("refs/heads/main", format!("{head}\n").as_bytes())?;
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
        super::link_all(donor, folder, &self.names).then(|| ids.as_chunks().0.to_vec())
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
        pack.finish_with([])?;
        let ids: Vec<Id> = self.files.iter().map(|(_, entry)| known[&entry.hash]).collect();
        fs::write(&ids_path, ids.as_flattened()).at("write", &ids_path).map(|()| ids)
    }
}
