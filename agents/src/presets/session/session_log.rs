//! The log that a CLI keeps of its session. Codex and Gemini print their tokens only at the end, but log them as they go.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use super::lines::Lines;
use super::parse_event;

const DEEPEST: usize = 3;
const MOST_ENTRIES: usize = 20;
/// The agent can write the file, so one look at it has to be bounded.
const MOST_BYTES_A_LOOK: u64 = 32 << 20;

pub struct SessionLog {
    folder: PathBuf,
    file: Option<File>,
    lines: Lines,
}

impl SessionLog {
    /// The log that will appear somewhere in `folder`.
    pub fn under(folder: PathBuf) -> Self {
        Self { folder, file: None, lines: Lines::default() }
    }

    pub fn read_new(&mut self, sink: &mut dyn FnMut(&Value)) {
        if self.file.is_none() {
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let open = |path: PathBuf| rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from);
            self.file = find(&self.folder, DEEPEST).and_then(open);
        }
        let Some(file) = &self.file else { return };
        let (mut file, mut buffer) = (file.take(MOST_BYTES_A_LOOK), vec![0; 1 << 16]);
        while let Ok(length @ 1..) = file.read(&mut buffer) {
            self.lines.push(&buffer[..length], &mut |line| line.ok().and_then(parse_event).iter().for_each(&mut *sink));
        }
    }
}

/// The first log by name, before any in a folder below, where those of subagents are.
fn find(folder: &Path, depth: usize) -> Option<PathBuf> {
    let entries = folder.read_dir().ok()?.flatten().take(MOST_ENTRIES);
    let mut entries: Vec<_> = entries.filter_map(|entry| Some((entry.file_type().ok()?, entry.path()))).collect();
    entries.sort_by(|left, right| (left.0.is_dir(), &left.1).cmp(&(right.0.is_dir(), &right.1)));
    entries.into_iter().find_map(|(kind, path)| match depth.checked_sub(1) {
        Some(below) if kind.is_dir() => find(&path, below),
        _ => (kind.is_file() && path.extension()? == "jsonl").then_some(path),
    })
}
