//! The user's own rules for an agent, which git ignores and so no workspace has. They are lent for one call.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_host::git::Ignores;
use pipe_host::{Context, Error, Result};

/// Far more than any rules and skills, and far less than a checkout that strayed among them.
const MOST_FILES: usize = 5000;
const SOFTWARE: [&str; 4] = [".git", ".venv", "node_modules", "__pycache__"];

/// The files among `paths` of `project`, and in the folders among them, that git ignores.
pub fn ignored(project: &Path, paths: &[&str], ignores: &Ignores) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for path in paths.iter().filter(|path| project.join(path).exists()) {
        let mut walk = ignore::WalkBuilder::new(project.join(path));
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(|entry| !SOFTWARE.iter().any(|name| entry.file_name() == *name));
        let found = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let named = found.filter_map(|entry| Some(entry.path().strip_prefix(project).ok()?.to_str()?.to_owned()));
        files.extend(named.filter(|file| ignores.hides(file, false)).take(MOST_FILES + 1));
        if files.len() > MOST_FILES {
            return Err(Error::input(format!("{path} has more than {MOST_FILES} ignored files for the agent to load")));
        }
    }
    Ok(files)
}

/// Copies in a workspace, which go when this is dropped. So they join no artifact, and no gate sees them.
pub struct Lent {
    root: PathBuf,
    files: Vec<PathBuf>,
}

impl Lent {
    pub fn new(project: &Path, files: &[String], workspace: &Path) -> Result<Self> {
        let mut lent = Self { root: workspace.canonicalize().at("find", workspace)?, files: Vec::new() };
        for file in files {
            let (from, to) = (project.join(file), lent.root.join(file));
            if lent.holds(&to) && to.symlink_metadata().is_err() {
                to.parent().map_or(Ok(()), fs::create_dir_all).at("make a place for", &to)?;
                lent.files.push(to.clone());
                fs::copy(&from, &to).at("give the agent a copy of", &from)?;
            }
        }
        Ok(lent)
    }

    /// Whether no link on the way to `file` leads out of the workspace.
    fn holds(&self, file: &Path) -> bool {
        let nearest = file.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok());
        nearest.and_then(|folder| folder.canonicalize().ok()).is_some_and(|real| real.starts_with(&self.root))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        for file in self.files.iter().filter(|file| self.holds(file)) {
            // What stays is ignored by git, and so is still left out of the artifact.
            let _ = fs::remove_file(file);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_of_the_agents_leads_a_copy_or_its_removal_out_of_the_workspace() {
        let top = tempfile::tempdir().unwrap();
        let [project, workspace, outside] = ["project", "workspace", "outside"].map(|name| top.path().join(name));
        for folder in [&project.join("rules"), &workspace, &outside] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(project.join("rules/mine"), "text").unwrap();
        let lend = || Lent::new(&project, &["rules/mine".into()], &workspace).unwrap();

        let lent = lend();
        assert_eq!(fs::read_to_string(workspace.join("rules/mine")).unwrap(), "text");
        fs::remove_dir_all(workspace.join("rules")).unwrap();
        symlink(project.join("rules"), workspace.join("rules")).unwrap();
        drop(lent);
        assert!(project.join("rules/mine").exists());

        fs::remove_file(workspace.join("rules")).unwrap();
        symlink(&outside, workspace.join("rules")).unwrap();
        let _lent = lend();
        assert!(!outside.join("mine").exists());
    }
}
