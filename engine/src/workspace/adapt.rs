//! Making tools use the workspace's code where they have been set up to use the project's.

use super::git;
use super::slot::Workspace;
use crate::process::Shell;

impl Workspace {
    pub fn adapt(&self, shell: &mut Shell) {
        git::clear_redirections(shell);
    }
}
