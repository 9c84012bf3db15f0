//! Where a harness and its sub-harnesses lie, for laying them out on another machine.

use std::path::{Path, PathBuf};

use super::{Harness, files};

impl Harness {
    /// This one, and its sub-harnesses at any depth.
    pub fn family(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.nested.iter().flat_map(|nested| nested.family())).collect()
    }

    /// Whether its file and its `workspace.from` move with the project.
    pub fn can_move(&self) -> bool {
        !self.source.file.starts_with('/') && !self.key_of_from().is_some_and(|key| key.starts_with('/'))
    }

    /// [`Self::from_dir`], with its links as they are.
    pub fn from_as_written(&self) -> Option<PathBuf> {
        self.key_of_from().map(|key| self.files.absolute(&key))
    }

    /// Its own folder, and those of the files that were read for it by a relative path.
    pub fn folders_read(&self) -> Vec<PathBuf> {
        let keys = self.seen.files_read().filter(|key| !files::is_builtin(key) && !Path::new(key).is_absolute());
        keys.map(|key| self.files.absolute(files::folder(key))).chain([self.dir.clone()]).collect()
    }

    fn key_of_from(&self) -> Option<String> {
        self.from.as_ref().map(|_| files::join(self.source.folder(), &self.spec.workspace.from))
    }
}
