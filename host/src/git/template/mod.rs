//! The `.git` that a workspace gets: its starting tree on top of the project's history, made once and then copied.

mod artifact;
mod commit;
mod history;
mod pack;
mod repository;

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::base::Base;
use crate::files::disk::{self, Stamp};
use crate::files::{Blobs, Hash, Tree};
use crate::workspace::mirror::Mirror;
use crate::workspace::storage::{self, Lease};
use crate::{Context, Error, Result, lock};
pub use artifact::REPLACED;
use history::History;
use repository::Past;

/// How many templates a process holds open.
const HELD: usize = 8;
/// How many stay on disk: fewer of large trees, to stay near [`DISK_BUDGET`].
const KEPT: (u64, u64) = (4, 64);
const DISK_BUDGET: u64 = 2 << 30;
/// How many of the latest templates a new one may take packs from. A small tree is quicker to write anew.
const DONORS: usize = 8;
const SMALL_TREE: usize = 200;

/// Every folder that a template may bring to a workspace.
pub const FOLDERS: [&str; 6] =
    [".git", ".git/info", ".git/objects", ".git/objects/pack", ".git/refs", ".git/refs/heads"];

/// Starts a template's name, so that one with another layout is never opened.
const FORMAT: u32 = 2;
const MADE: &str = "made";
/// Holds the size of all that was made.
const SIZE: &str = "size";

pub struct Template {
    pub mirror: Mirror,
    /// The id and time of its latest commit.
    head: String,
    time: i64,
    /// What git calls each file of the tree, in the order of their paths.
    ids: Vec<pack::Id>,
    lease: Option<Lease>,
}

/// A project's folder, and the commit of it that a tree started from.
pub type Origin<'a> = Option<(&'a Path, &'a Base)>;

type Cell = Arc<Mutex<Option<Arc<Template>>>>;

pub struct Templates {
    cache_dir: PathBuf,
    held: Mutex<VecDeque<(Hash, Cell)>>,
}

impl Templates {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self { cache_dir, held: Mutex::default() }
    }

    pub fn of(&self, tree: &Tree, origin: Origin<'_>, blobs: &dyn Blobs) -> Result<Arc<Template>> {
        let key = origin.map_or(tree.hash(), |(_, base)| Hash::of_json(&(tree.hash(), base)));
        let cell = self.cell(key);
        let mut cell = lock(&cell);
        match &*cell {
            // The cache may have been deleted since.
            Some(template) if template.lease.as_ref().is_some_and(Lease::is_held) => Ok(template.clone()),
            _ => Ok(cell.insert(Arc::new(self.open(key, tree, origin, blobs)?)).clone()),
        }
    }

    /// Threads that want one tree wait for each other, and for no other tree.
    fn cell(&self, tree: Hash) -> Cell {
        let mut held = lock(&self.held);
        let found = held.iter().position(|(hash, _)| *hash == tree).and_then(|place| held.remove(place));
        let (_, cell) = found.unwrap_or((tree, Cell::default()));
        held.push_front((tree, cell.clone()));
        held.truncate(HELD);
        cell
    }

    fn open(&self, key: Hash, tree: &Tree, origin: Origin<'_>, blobs: &dyn Blobs) -> Result<Template> {
        let folder = self.cache_dir.join(storage::TEMPLATES).join(format!("{FORMAT}-{key}"));
        let lease = Lease::shared(&folder)?;
        // Two processes must not make one template at once. The turn ends as the folder is closed.
        let turn = fs::File::open(&folder).and_then(|turn| turn.lock().map(|()| turn)).at("lock", &folder)?;
        if !is_whole(&folder) {
            self.make(&folder, tree, origin, blobs)?;
        }
        // The time of its last use decides which template goes first.
        let _ = (turn.set_modified(SystemTime::now()), turn.unlock());
        let root = folder.join(MADE).join(repository::ROOT);
        let mut found = disk::walk(&root, |_, _| true)?.found;
        if let Some((path, _)) = found.iter().find(|(path, stamp)| stamp.is_folder() && !FOLDERS.contains(&&**path)) {
            return Err(Error::machine(format!("{} has a stray folder {path}: `pipe gc` removes it", root.display())));
        }
        // No file here is ever written twice, and a pack is the same in each template that links to it.
        found.iter_mut().for_each(|(_, stamp)| *stamp = Stamp { changed: 0, ..*stamp });
        let read = |name: &str| fs::read(folder.join(MADE).join(name)).at("read", &folder);
        let (head, ids) = (read(repository::HEAD)?, read(repository::ALL_IDS)?.as_chunks().0.to_vec());
        let head = String::from_utf8_lossy(&head);
        let (head, time) = head.split_once(' ').unwrap_or_default();
        let (mirror, time) = (Mirror::new(&root, found), time.parse().at("read", &folder)?);
        Ok(Template { mirror, head: head.to_owned(), time, ids, lease })
    }

    fn make(&self, folder: &Path, tree: &Tree, origin: Origin<'_>, blobs: &dyn Blobs) -> Result<()> {
        let (made, size) = (folder.join(MADE), folder.join(SIZE));
        [&size, &made].into_iter().try_for_each(|path| disk::remove(path))?;
        let mut others = disk::children(&self.cache_dir.join(storage::TEMPLATES))?;
        others.retain(|other| other != folder);
        others.sort_by_cached_key(|other| other.metadata().and_then(|other| other.modified()).ok());
        others.reverse();
        let has_history = origin.is_some_and(|(_, base)| base.history.is_some());
        let donors = others.iter().take(if tree.len() > SMALL_TREE || has_history { DONORS } else { 0 });
        let donors: Vec<_> = donors.filter(|other| is_whole(other)).map(|other| other.join(MADE)).collect();
        repository::prepare(&made)?;
        let history = origin.map(|(from, base)| History::pack(&made, from, base, &donors)).transpose()?.flatten();
        let past = match (origin, &history) {
            (Some((_, base)), Some(history)) => Past::History(&base.commit, history),
            _ => Past::Withheld(origin.and_then(|(_, base)| base.tag.as_deref())),
        };
        repository::build(&made, tree, &past, &donors, blobs)?;
        let bytes = size_of(&made)?;
        fs::write(&size, bytes.to_string()).at("write", &size)?;
        let kept = (DISK_BUDGET / bytes.max(1)).clamp(KEPT.0, KEPT.1) as usize;
        others.iter().skip(kept - 1).try_for_each(|other| storage::discard_if_idle(&self.cache_dir, other))
    }
}

/// Gives the template `folder` the files `names` of `donor`, or none where that lacks one or is just being removed.
fn link_all(donor: &Path, folder: &Path, names: &[String]) -> bool {
    let are_linked = names.iter().all(|name| fs::hard_link(donor.join(name), folder.join(name)).is_ok());
    if !are_linked {
        names.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
    }
    are_linked
}

/// The size is written last. Nothing here is forced to the disk, so it also tells where a power cut left files short.
fn is_whole(folder: &Path) -> bool {
    let noted = fs::read_to_string(folder.join(SIZE)).ok().and_then(|size| size.parse::<u64>().ok());
    noted.is_some() && noted == size_of(&folder.join(MADE)).ok()
}

fn size_of(folder: &Path) -> Result<u64> {
    let found = disk::walk(folder, |_, _| true)?.found;
    Ok(found.iter().filter(|(_, stamp)| !stamp.is_folder()).map(|(_, stamp)| stamp.size).sum())
}
