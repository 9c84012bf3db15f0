//! A script is run at once after it is written, while other threads start processes.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use pipe_host::Result;
use pipe_host::files::{Blobs, Entry, Hash, MemoryBlobs, Mode, Patch, RelPath, Tree};
use pipe_host::workspace::{Pool, Recipe, Side};

/// Has a child forked whenever it is read from, and so while the file that is being written is open.
#[derive(Default)]
struct Forking(MemoryBlobs);

impl Blobs for Forking {
    fn put(&self, bytes: &[u8]) -> Result<Hash> {
        self.0.put(bytes)
    }

    fn open(&self, hash: Hash) -> Result<(u64, Box<dyn Read>)> {
        fork_a_child_that_is_slow_to_start();
        self.0.open(hash)
    }

    fn has(&self, hash: Hash) -> Result<bool> {
        self.0.has(hash)
    }
}

#[allow(unsafe_code, reason = "nothing else can hold a child between fork and exec")]
fn fork_a_child_that_is_slow_to_start() {
    let ((mut forked, mut tell), mut child) = (std::io::pipe().unwrap(), Command::new("true"));
    // SAFETY: the child only writes and sleeps, which take no lock and allocate nothing.
    unsafe { child.pre_exec(move || tell.write_all(b"!").map(|()| std::thread::sleep(Duration::from_millis(500)))) };
    std::thread::spawn(move || child.status());
    forked.read_exact(&mut [0]).unwrap();
}

#[test]
fn a_script_that_was_just_laid_out_is_not_busy() {
    let (cache, blobs) = (tempfile::tempdir().unwrap(), Forking::default());
    let script = Entry { mode: Mode::Executable, hash: blobs.put(b"#!/bin/sh\n").unwrap() };
    let start = Tree::default().edit([(RelPath::new("gate.sh").unwrap(), Some(script))]);
    let pool = Pool::new(cache.path().to_owned());
    let mut workspace = pool.acquire(&Recipe::default(), &start, &blobs).unwrap();
    workspace.checkout(&start, &Patch::default(), Side::Gate, &blobs).unwrap();
    assert!(Command::new(workspace.root().join("gate.sh")).status().unwrap().success());
}
