//! What the tests of workspaces share: a scratch project, and random trees.

mod applying;
mod checking_out;
mod git_features;
mod installing;
mod patches;
mod pooling;
mod repositories;
mod snapshots;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::files::*;
use crate::git::{Base, snapshot_at};
use crate::process::{Command, Shell};
use crate::secrets::Secrets;
use crate::{OrRefused, Refusable};

fn refusal<R>(error: OrRefused<R>) -> R {
    match error {
        OrRefused::Refused(refusal) => refusal,
        OrRefused::Failed(error) => panic!("{error}"),
    }
}

struct Scratch {
    top: PathBuf,
    project: PathBuf,
    cache: PathBuf,
    blobs: MemoryBlobs,
    _folder: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (project, cache) = (top.join("project"), top.join("cache"));
        fs::create_dir(&project).unwrap();
        Self { top, project, cache, blobs: MemoryBlobs::default(), _folder: folder }
    }

    /// Each file is a path and its text.
    fn tree(&self, files: &[(&str, &str)]) -> Tree {
        self.tree_of(&files.iter().map(|(path, text)| (path.to_string(), Mode::File, (*text).into())).collect())
    }

    fn tree_of(&self, files: &Files) -> Tree {
        let entry = |mode, bytes: &[u8]| Some(Entry { mode, hash: self.blobs.put(bytes).unwrap() });
        Tree::default().edit(files.iter().map(|(path, mode, bytes)| (RelPath::new(path).unwrap(), entry(*mode, bytes))))
    }

    /// `tree` with `files` laid over it.
    fn over(&self, tree: &Tree, files: &[(&str, &str)]) -> Tree {
        tree.patched(&Tree::default().diff(&self.tree(files)))
    }

    fn write(&self, tree: &Tree, root: &Path) {
        for (path, entry) in tree.iter() {
            let file = root.join(path.as_str());
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            disk::write_stored(&file, *entry, &self.blobs).unwrap();
        }
    }

    fn recipe(&self) -> Recipe {
        Recipe { from: Some(self.project.clone()), project: self.project.clone(), ..Recipe::default() }
    }

    /// From a new pool, which like another process knows only what is on disk.
    fn lease(&self, recipe: &Recipe, start: &Tree) -> Workspace {
        let mut workspace = Pool::new(self.cache.clone()).acquire(recipe, start, &self.blobs).unwrap();
        self.install(&mut workspace, start, &Patch::default());
        workspace
    }

    fn install(&self, workspace: &mut Workspace, start: &Tree, patch: &Patch) {
        let mut run = |workspace: &Workspace, setup: &Setup<'_>| {
            sh(workspace.root(), &format!("own={}; {}", setup.own_manifests, setup.line));
            Ok(())
        };
        workspace.install(start, patch, &self.blobs, &mut run).unwrap();
    }

    /// Lays `start` out for `side`, runs `script` there and returns what it printed.
    fn turn(&self, workspace: &mut Workspace, start: &Tree, side: Side, script: &str) -> String {
        workspace.checkout(start, &Patch::default(), side, &self.blobs).unwrap();
        sh(workspace.root(), script)
    }

    /// Like [`Self::turn`], for a gate on `start` with `files`.
    fn gate(&self, workspace: &mut Workspace, start: &Tree, files: &[(&str, &str)], script: &str) -> String {
        let patch = start.diff(&self.over(start, files));
        self.install(workspace, start, &patch);
        workspace.checkout(start, &patch, Side::Gate, &self.blobs).unwrap();
        sh(workspace.root(), script)
    }

    /// What an agent that runs `script` on `start` has changed.
    fn changes(&self, start: &Tree, script: &str) -> Result<Patch, String> {
        let mut workspace = self.lease(&self.recipe(), start);
        self.turn(&mut workspace, start, Side::Agent, script);
        workspace.scan(start, &self.blobs, &Secrets::default()).map_err(refusal)
    }

    fn snapshot(&self, from: &Path) -> Tree {
        snapshot(from, &[], &self.cache, &self.blobs).unwrap()
    }
}

/// A store that counts what goes in and out.
#[derive(Default)]
struct Counting {
    blobs: MemoryBlobs,
    stored: AtomicUsize,
    opened: AtomicUsize,
}

impl Blobs for Counting {
    fn put(&self, bytes: &[u8]) -> crate::Result<Hash> {
        self.stored.fetch_add(1, Ordering::Relaxed);
        self.blobs.put(bytes)
    }

    fn open(&self, hash: Hash) -> crate::Result<(u64, Box<dyn std::io::Read>)> {
        self.opened.fetch_add(1, Ordering::Relaxed);
        self.blobs.open(hash)
    }

    fn has(&self, hash: Hash) -> crate::Result<bool> {
        self.blobs.has(hash)
    }
}

/// Every file below `root` but git's, found without the code under test.
fn read(root: &Path) -> Tree {
    let (mut folders, mut files) = (vec![root.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let Ok(name) = RelPath::new(path.strip_prefix(root).unwrap().to_str().unwrap()) else { continue };
            match disk::Stamp::of(&path).unwrap().unwrap().mode() {
                Some(mode) => files.push((name, Some(disk::read_entry(&path, mode).unwrap()))),
                None => folders.push(path),
            }
        }
    }
    Tree::default().edit(files)
}

fn paths(tree: &Tree) -> Vec<&str> {
    tree.iter().map(|(path, _)| path.as_str()).collect()
}

/// Runs a script that has to succeed, out of reach of the user's git configuration.
fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Shell::trusted(folder);
    crate::git::command::clear_redirections(&mut shell);
    shell.set("GIT_CONFIG_GLOBAL", "/dev/null");
    shell.set("GIT_CEILING_DIRECTORIES", std::env::temp_dir());
    let commit = "commit() { git add -A; git -c user.name=t -c user.email=t@example.com commit -qm \"$1\"; }";
    let done = shell.run(Command::shell(&format!("set -e; {commit}\n{script}")), Duration::from_secs(120)).unwrap();
    assert!(done.exit.succeeded(), "{script}\n{}\n{}", done.exit, done.stderr);
    done.stdout
}

type Files = Vec<(String, Mode, Vec<u8>)>;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Few names and few lines, so that two draws often meet in a path or a content.
fn any_files() -> impl Strategy<Value = Files> {
    let name = prop::sample::select(&["a", "a", "a", "b", "b", "a.b", "c d", "e\"\\\t\n中", "-f "][..]);
    let path = prop::collection::vec(name, 1..4).prop_map(|names| names.join("/"));
    let line = prop::sample::select(vec![&b"1\n"[..], b"2\n", b"3\n", b"\n", b"4\r\n", b"\xff\n", b"-- 5"]);
    let text = prop::collection::vec(line, 0..20).prop_map(|lines| lines.concat());
    let content = prop_oneof![
        4 => text.clone().prop_map(|text| (Mode::File, text)),
        1 => text.prop_map(|text| (Mode::Executable, text)),
        1 => prop::collection::vec(any::<u8>(), 0..200).prop_map(|bytes| (Mode::File, [vec![0], bytes].concat())),
        2 => prop::sample::select(&[Mode::File, Mode::Executable, Mode::Link][..]).prop_map(|mode| (mode, b"z".into())),
    ];
    prop::collection::vec((path, content).prop_map(|(path, (mode, bytes))| (path, mode, bytes)), 0..8)
}
