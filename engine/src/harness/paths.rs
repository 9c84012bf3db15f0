//! The folders, files and scripts that a harness names.

use std::path::{Component, Path, PathBuf};

use super::{Harness, files};
use crate::criteria::Criterion;
use crate::criteria::scripts::{Script, scripts};
use pipe_host::files::RelPath;

impl Harness {
    /// Where an absolute path lies in the workspace, if it lies within `workspace.from`.
    pub fn in_workspace(&self, path: &Path) -> Option<RelPath> {
        let mut plain = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        RelPath::new(plain.strip_prefix(self.from_dir()?).ok()?.to_str()?).ok()
    }

    /// Files that may hold the answers: the tasks file of each section that names one, and the workers' store.
    pub fn answer_files(&self) -> Vec<PathBuf> {
        let named =
            self.registry().sections.iter().filter_map(|section| self.section(section.key)?.get("tasks")?.as_str());
        named.filter_map(|path| self.resolve(path).canonicalize().ok()).chain(self.store_folder()).collect()
    }

    /// The scripts of each section that is a shell line. They run outside the sandbox, so no agent may change them.
    pub(crate) fn hook_scripts(&self) -> impl Iterator<Item = PathBuf> {
        let lines = self.registry().sections.iter().filter_map(|section| self.section(section.key)?.as_str());
        lines.flat_map(scripts).map(|script| match script {
            Script::InWorkspace(path) => self.dir.join(path.as_str()),
            Script::BesideHarness(path) => self.dir.join(path),
        })
    }

    /// The scripts that do the work, as against those that judge it: the agents', the blocks' own and `setup`'s.
    pub fn working_scripts(&self) -> Vec<Script> {
        self.agents().flat_map(|agent| agent.commands()).chain(self.own_commands()).flat_map(scripts).collect()
    }

    /// The scripts of its criteria, its blocks and `setup`.
    pub(crate) fn scripts_but_for_agents(&self) -> impl Iterator<Item = Script> {
        self.criteria().filter_map(Criterion::command).chain(self.own_commands()).flat_map(scripts)
    }

    /// The scripts that work, and those that judge.
    pub(crate) fn scripts(&self) -> Vec<Script> {
        self.agents()
            .flat_map(|agent| agent.commands())
            .flat_map(scripts)
            .chain(self.scripts_but_for_agents())
            .collect()
    }

    /// The shell lines of its blocks and of `setup`.
    fn own_commands(&self) -> impl Iterator<Item = &str> {
        self.on().flat_map(|slot| slot.block.commands()).chain(self.spec.workspace.setup.as_deref())
    }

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
