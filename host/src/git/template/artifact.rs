//! The commit of an artifact, which a gate's `.git` has on top of the template's.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use super::Template;
use super::commit::{Commit, File, Trees};
use super::pack::{Kind, Pack};
use crate::files::tree::ancestors;
use crate::files::{Blobs, Patch, Tree, stat_cache};
use crate::{Context, Result};

/// The files of a template that the commit replaces.
pub const REPLACED: [&str; 2] = [".git/index", ".git/refs/heads/main"];

impl Template {
    /// Commits `end`, which is the template's own tree `start` with `patch`, in a copy that lacks [`REPLACED`].
    pub fn commit(&self, root: &Path, (start, end): (&Tree, &Tree), patch: &Patch, blobs: &dyn Blobs) -> Result<()> {
        let mut known =
            stat_cache::in_order(start.iter().zip(&self.ids).map(|((path, it), id)| (path.as_str(), (it, id))));
        let (mut files, mut added) = (Vec::with_capacity(end.len()), BTreeMap::new());
        for (path, entry) in end.iter() {
            let id = match known(path.as_str()).filter(|(before, _)| before.hash == entry.hash) {
                Some((_, id)) => *id,
                None => {
                    let (size, content) = blobs.open(entry.hash)?;
                    let id = Kind::Blob.id_of_stream(size, content).doing("read a stored file")?;
                    added.insert(id, entry.hash);
                    id
                }
            };
            files.push(File { path: path.as_str(), mode: entry.mode, id });
        }
        let touched: HashSet<&str> = patch.0.keys().flat_map(|path| ancestors(path.as_str())).chain([""]).collect();
        let trees = Trees::of(&files, &|folder| touched.contains(folder));
        let commit = Commit::new(&trees, Some(&self.head), self.time, "The artifact");
        let path = root.join(format!(".git/objects/pack/pack-{}.pack", commit.name()));
        let mut pack = Pack::create(&path, added.len() + trees.objects().count() + 1)?;
        for hash in added.into_values() {
            let (size, content) = blobs.open(hash)?;
            pack.add(Kind::Blob, size, content)?;
        }
        pack.finish_with(trees.objects().chain([(Kind::Commit, commit.text())]))?;
        let contents = [trees.index(&files), format!("{}\n", commit.name()).into()];
        let mut written = REPLACED.iter().map(|name| root.join(name)).zip(contents);
        written.try_for_each(|(path, bytes)| fs::write(&path, bytes).at("write", &path))
    }
}
