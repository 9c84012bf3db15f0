//! A quick look at a folder, however large it is.

use std::collections::{BTreeSet, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};

use pipe_host::process::Shell;
use pipe_host::text;

const DEEPEST: usize = 4;
const MOST_ENTRIES: usize = 20_000;
const READ_BYTES: u64 = 256 << 10;
const INSTALLED: [&str; 8] =
    ["node_modules", "target", "vendor", "venv", "dist", "build", "__pycache__", "site-packages"];

pub struct Folder {
    root: PathBuf,
    /// The project's own files near the top, from `root`.
    files: BTreeSet<String>,
}

impl Folder {
    pub fn read(root: &Path) -> Self {
        let (mut files, mut pending, mut left) = (BTreeSet::new(), VecDeque::from([String::new()]), MOST_ENTRIES);
        while let Some(folder) = pending.pop_front() {
            for entry in root.join(&folder).read_dir().into_iter().flatten().flatten().take(left) {
                left -= 1;
                let name = entry.file_name().into_string().ok();
                let Some(name) = name.filter(|name| !name.starts_with('.') && !name.contains(char::is_control)) else {
                    continue;
                };
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    files.insert(format!("{folder}{name}"));
                } else if folder.matches('/').count() < DEEPEST
                    && !INSTALLED.contains(&&*name)
                    && !entry.path().join("pyvenv.cfg").exists()
                {
                    pending.push_back(format!("{folder}{name}/"));
                }
            }
        }
        Self { root: root.to_owned(), files }
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// The folders directly in it, by name.
    pub fn children(&self) -> impl Iterator<Item = (&str, Self)> {
        let names: BTreeSet<&str> = self.files().filter_map(|path| Some(path.split_once('/')?.0)).collect();
        names.into_iter().map(|name| {
            let files = self.files().filter_map(|path| path.strip_prefix(name)?.strip_prefix('/')).map(String::from);
            (name, Self { root: self.root.join(name), files: files.collect() })
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Whether the folder has nothing in it, or is missing.
    pub fn is_empty(&self, path: &str) -> bool {
        self.root.join(path).read_dir().into_iter().flatten().next().is_none()
    }

    pub fn has_folder(&self, path: &str) -> bool {
        self.root.join(path).is_dir()
    }

    /// The first of `paths` that it has.
    pub fn first<'a>(&self, paths: &[&'a str]) -> Option<&'a str> {
        paths.iter().copied().find(|path| self.has(path))
    }

    /// The start of a file. Empty where that is missing, or no regular file.
    pub fn text(&self, path: &str) -> String {
        let (path, mut bytes) = (self.root.join(path), Vec::new());
        if let Some(file) = path.is_file().then(|| std::fs::File::open(path).ok()).flatten() {
            let _partial = file.take(READ_BYTES).read_to_end(&mut bytes);
        }
        text::decode(&bytes)
    }

    pub fn is_in_repository(&self) -> bool {
        self.root.ancestors().any(|folder| folder.join(".git").exists())
    }

    /// Where a program is on PATH.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        Shell::trusted(&self.root).which(name)
    }
}
