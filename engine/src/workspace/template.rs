//! The `.git` that a workspace gets: one commit of its starting tree, made once and then copied.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::disk;
use super::git::{self, Git};
use super::mirror::Mirror;
use super::storage::{self, Lease};
use super::tree::Tree;
use crate::blobs::{Blobs, Hash};
use crate::error::{Context, Error, Result};
use crate::lock;
use crate::process::Command;

/// How many templates a process holds open.
const HELD: usize = 8;
/// How many stay on disk: fewer of large trees, to stay near [`DISK_BUDGET`].
const KEPT: (u64, u64) = (4, 64);
const DISK_BUDGET: u64 = 2 << 30;

const CONFIG: &str = "\
[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tfilemode = true\n\tautocrlf = false\n\tfsmonitor = false
[user]\n\tname = pipe\n\temail = pipe@localhost
[commit]\n\tgpgsign = false
[gc]\n\tauto = 0
[maintenance]\n\tauto = false
";
/// The commit holds the files as they lay in the project, so git must not convert them again.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";
/// A fixed date gives equal trees equal commits.
const COMMIT: &str = "commit refs/heads/main\ncommitter pipe <pipe@localhost> 946684800 +0000\ndata 6\nStart\n";

pub struct Template {
    pub mirror: Mirror,
    _lease: Option<Lease>,
}

type Cell = Arc<Mutex<Option<Arc<Template>>>>;

pub struct Templates {
    cache_dir: PathBuf,
    held: Mutex<VecDeque<(Hash, Cell)>>,
}

impl Templates {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self { cache_dir, held: Mutex::default() }
    }

    pub fn of(&self, tree: &Tree, blobs: &dyn Blobs) -> Result<Arc<Template>> {
        let cell = self.cell(tree.hash());
        let mut cell = lock(&cell);
        match &*cell {
            Some(template) => Ok(template.clone()),
            None => Ok(cell.insert(Arc::new(self.open(tree, blobs)?)).clone()),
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

    fn open(&self, tree: &Tree, blobs: &dyn Blobs) -> Result<Template> {
        let folder = self.cache_dir.join(storage::TEMPLATES).join(tree.hash().to_string());
        let lease = Lease::shared(&folder)?;
        let made = folder.join("made");
        if made.exists() {
            // The time of its last use decides which template goes first.
            let _ = fs::File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        } else if Git::at(&folder).is_installed() {
            let draft = tempfile::tempdir_in(&folder).at("write", &folder)?;
            let bytes = build(draft.path(), tree, blobs)?;
            // Another process may have been quicker.
            fs::rename(draft.path(), &made)
                .or_else(|cause| made.metadata().map(drop).or(Err(cause)))
                .at("write", &made)?;
            self.evict((DISK_BUDGET / bytes.max(1)).clamp(KEPT.0, KEPT.1) as usize)?;
        }
        Ok(Template { mirror: Mirror::of_folder(&made)?, _lease: lease })
    }

    fn evict(&self, kept: usize) -> Result<()> {
        let mut folders = disk::children(&self.cache_dir.join(storage::TEMPLATES))?;
        if folders.len() > kept {
            folders.sort_by_cached_key(|folder| folder.metadata().and_then(|folder| folder.modified()).ok());
            for folder in &folders[..folders.len() - kept] {
                storage::discard_if_idle(&self.cache_dir, folder)?;
            }
        }
        Ok(())
    }
}

/// Makes `folder/.git`, with as few files as git accepts, since every run looks at each. Returns the tree's size.
fn build(folder: &Path, tree: &Tree, blobs: &dyn Blobs) -> Result<u64> {
    let repository = folder.join(".git");
    let write = |name: &str, text: &str| disk::replace(&repository.join(name), text.as_bytes());
    write("HEAD", "ref: refs/heads/main\n")?;
    write("config", CONFIG)?;
    if tree.folders_with(".gitattributes").next().is_some() {
        write("info/attributes", ATTRIBUTES)?;
    }
    ["objects", "refs"].iter().try_for_each(|name| disk::ensure_folder(&repository.join(name)))?;
    let mut git = Git::at(folder);
    git.0.set("GIT_DIR", &repository);
    git.0.set("GIT_CONFIG_GLOBAL", "/dev/null");
    git.0.set("GIT_CONFIG_NOSYSTEM", "1");
    let bytes = import(&git, tree, blobs)?;
    if !tree.is_empty() {
        git.output(&["-c", "core.protectNTFS=false", "read-tree", "HEAD"])?.map_err(Error::machine)?;
    }
    Ok(bytes)
}

fn import(git: &Git, tree: &Tree, blobs: &dyn Blobs) -> Result<u64> {
    let settings =
        ["core.logAllRefUpdates=false", "core.protectNTFS=false", "fastimport.unpackLimit=0", "pack.compression=1"];
    let command = Command::new("git").args(settings.into_iter().flat_map(|setting| ["-c", setting]));
    let command = command.args(["fast-import", "--quiet", "--done", "--depth=0"]);
    let (mut process, pipes) = git.0.connect(command).map_err(git::halted)?;
    let sent = send(BufWriter::with_capacity(1 << 16, pipes.stdin), tree, blobs)?;
    if process.wait(git::TIME_LIMIT)?.is_some_and(|exit| exit.succeeded()) {
        return sent.doing("send the starting files to git");
    }
    drop(process);
    let mut said = String::new();
    let _ = pipes.stderr.take(4096).read_to_string(&mut said);
    Err(Error::machine(format!("cannot make the workspace's git repository: {}", said.trim())))
}

/// The inner error is most often that git has gone, which says why itself.
fn send(mut git: impl Write, tree: &Tree, blobs: &dyn Blobs) -> Result<io::Result<u64>> {
    let mut sent = git.write_all(COMMIT.as_bytes()).map(|()| 0);
    for (path, entry) in tree.iter() {
        let Ok(total) = sent else { break };
        let (size, mut content) = blobs.open(entry.hash)?;
        let header = writeln!(git, "M {} inline {}\ndata {size}", entry.mode.octal(), git::quote(path.as_str()));
        sent = header.and_then(|()| io::copy(&mut content, &mut git)).map(|size| total + size);
    }
    Ok(sent.and_then(|total| git.write_all(b"\ndone\n").and_then(|()| git.flush()).map(|()| total)))
}
