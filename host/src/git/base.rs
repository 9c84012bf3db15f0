//! The commit that a run starts from.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::command::Git;
use super::history::resolve_commit;
use super::ignores::is_versioned;
use super::partial;
use crate::Result;
use crate::files::Hash;
use crate::files::snapshot::{LeftOut, project_folder};

/// The length of a SHA-1 id, the only kind that a workspace's repository has.
const ID_DIGITS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub commit: String,
    /// The nearest tag, from which build tools take a version.
    pub tag: Option<String>,
    /// Where workspaces get the history up to `commit`: a digest of the repository's tags.
    pub history: Option<String>,
}

impl Base {
    /// Of `commit`, or else of the checkout. `None` outside git, and before the first commit.
    pub fn find(from: &Path, commit: Option<&str>) -> Result<Option<Self>> {
        let from = project_folder(from)?;
        if commit.is_none() && !is_versioned(&from) {
            return Ok(None);
        }
        let git = Git::at(&from);
        let refs = git.line(&["show-ref", "--head", "--tags"])?.unwrap_or_default();
        let (head, tags) = refs.split_once(" HEAD").map_or((None, &*refs), |(head, tags)| (Some(head), tags));
        let commit = commit.map(|commit| resolve_commit(&from, commit)).transpose()?;
        let Some(commit) = commit.or(head.map(String::from)) else { return Ok(None) };
        let mut tag = None;
        // A version has a digit, unlike `latest` or `nightly`.
        for pattern in ["--match=*[0-9]*", "--match=*"].into_iter().filter(|_| !tags.is_empty()) {
            if tag.is_none() {
                tag = git.line(&["describe", "--tags", "--abbrev=0", pattern, &commit])?;
            }
        }
        // The history of a subfolder or of a sparse checkout holds files that the workspace does not.
        let is_whole = from.join(".git").exists() && partial::outside_sparse_checkout(&from)?.is_empty();
        let history = (is_whole && commit.len() == ID_DIGITS).then(|| Hash::of(tags.as_bytes()).short());
        Ok(Some(Self { commit, tag, history }))
    }

    pub fn without_history(self) -> Self {
        Self { history: None, ..self }
    }
}

/// Whether any of `paths` lies in `from`, and so is left out of its files.
pub fn leaves_out(from: &Path, paths: &[PathBuf]) -> Result<bool> {
    Ok(!paths.is_empty() && !LeftOut::new(&project_folder(from)?, paths.iter().map(PathBuf::as_path)).is_empty())
}
