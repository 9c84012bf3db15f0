//! A patch as one commit on a new branch. The user's files, index and HEAD stay as they are.

use std::path::{Path, PathBuf};

use super::command::{Git, GitError};
use super::ignores::repository_top;
use crate::files::tree::ancestors;
use crate::files::{Blobs, Mode, Patch};
use crate::{Context, Error, OrRefused::Refused, Refusable, Result};

/// The repository around a project's folder.
pub struct Repository {
    pub(super) git: Git,
    /// From the top to the project's folder.
    folder: PathBuf,
}

impl Repository {
    /// Fails where no commit could be made there.
    pub fn around(from: &Path) -> Result<Self> {
        let lacking = || {
            Error::input(format!("a branch needs a git repository with a commit, and {} is in none", from.display()))
        };
        let top = repository_top(from).ok_or_else(lacking)?;
        let git = Git::at(top);
        git.line(&["rev-parse", "--verify", "HEAD"])?.ok_or_else(lacking)?;
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            git.line(&["var", role])?.ok_or_else(|| {
                Error::input("git does not know who you are: set `git config user.name` and `git config user.email`")
            })?;
        }
        Ok(Self { git, folder: from.strip_prefix(top).at("find", from)?.to_owned() })
    }

    pub fn check_branch_name(&self, name: &str) -> Result<()> {
        let is_valid = !name.starts_with('-')
            && name != "HEAD"
            && self.git.line(&["check-ref-format", &reference(name)])?.is_some();
        is_valid
            .then_some(())
            .ok_or_else(|| Error::input(format!("git takes no branch named `{}`", name.escape_debug())))
    }

    /// The commit at the tip of a branch, if there is such a branch.
    pub fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.git.line(&["rev-parse", "--verify", "--quiet", &reference(branch)])
    }

    /// Stores the tree of `parent` with `patch` in it, through the user's filters, and gives its id.
    pub fn write_tree(&self, parent: &str, patch: &Patch, blobs: &dyn Blobs) -> Result<String, GitError> {
        let (scratch, mut git) = (tempfile::tempdir().doing("make a temporary folder")?, Git::at(&self.git.0.dir));
        git.0.set("GIT_INDEX_FILE", scratch.path().join("index"));
        // Nothing of the user's is to hear of this index.
        let hooks = format!("core.hooksPath={}", scratch.path().display());
        let settings = [
            "core.splitIndex=false",
            "core.sparseCheckout=false",
            "core.fsmonitor=false",
            "core.safecrlf=false",
            &hooks,
        ];
        let settings = Vec::from_iter(settings.into_iter().flat_map(|setting| ["-c", setting]));
        let run = |args: &[&str], input: Vec<u8>| git.reply(&[&settings, args].concat(), input);
        run(&["read-tree", parent], Vec::new())?;
        let listing = run(&["ls-files", "--stage", "-z"], Vec::new())?;
        let submodules = listing.split('\0').filter_map(|line| Some(line.strip_prefix("160000 ")?.split_once('\t')?.1));
        let submodules = Vec::from_iter(submodules);
        let (mut removed, mut written) = (String::new(), String::new());
        for (path, change) in &patch.0 {
            let path = self.folder.join(path.as_str()).to_string_lossy().into_owned();
            if let Some(submodule) = ancestors(&path).find(|folder| submodules.contains(folder)) {
                return Err(Refused(format!(
                    "{path} belongs to the submodule {submodule}, which one commit cannot change"
                )));
            }
            let Some(entry) = change.after else {
                removed += &format!("0 {}\t{path}\0", "0".repeat(parent.len()));
                continue;
            };
            let filters = if entry.mode == Mode::Link { "--no-filters".into() } else { format!("--path={path}") };
            let id = run(&["hash-object", "-w", "--stdin", &filters], blobs.get(entry.hash)?)?;
            written += &format!("{} {id}\t{path}\0", entry.mode.octal());
        }
        run(&["update-index", "-z", "--index-info"], (removed + &written).into())?;
        run(&["write-tree"], Vec::new())
    }

    /// Whether `commit` is just `tree` on `parent`.
    pub fn is_commit_of(&self, commit: &str, parent: &str, tree: &str) -> Result<bool> {
        let found = self.git.line(&["rev-parse", &format!("{commit}^@"), &format!("{commit}^{{tree}}")])?;
        Ok(found.is_some_and(|found| found.lines().eq([parent, tree])))
    }

    /// Refused where the branch exists.
    pub fn add_branch(&self, name: &str, parent: &str, tree: &str, message: &str) -> Result<(), GitError> {
        let signs = self.git.line(&["config", "--bool", "commit.gpgSign"])?.is_some_and(|value| value == "true");
        let signing = if signs { "-S" } else { "--no-gpg-sign" };
        let commit = self.git.reply(&["commit-tree", signing, "-p", parent, tree], message.into())?;
        self.git.output(&["update-ref", "-m", "pipe", &reference(name), &commit, ""]).map(drop)
    }

    /// The branches that HEAD does not hold yet. None outside git.
    pub fn unmerged_branches(from: &Path) -> Result<Vec<String>> {
        let listing =
            Git::at(from).output(&["for-each-ref", "--no-merged=HEAD", "--format=%(refname:lstrip=2)", "refs/heads"]);
        Ok(String::from_utf8_lossy(&listing.unless_refused()?.unwrap_or_default()).lines().map(String::from).collect())
    }
}

pub(super) fn reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}
