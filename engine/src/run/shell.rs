//! The shell that a command gets in a workspace.

use super::ground::Ground;
use super::{Scope, containment};
use crate::cancel::Cancel;
use crate::process::Shell;
use crate::secrets::Environment;
use crate::workspace::{Side, Workspace};

/// Who runs a command, which decides its policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Agent,
    Gate,
    /// A gate on files that no agent has changed. What it downloads is kept for later commands.
    #[allow(dead_code)]
    Baseline,
    /// `own_manifests` is false where the agent has changed what `setup` installs.
    Setup {
        own_manifests: bool,
    },
}

impl From<Side> for Role {
    fn from(side: Side) -> Self {
        match side {
            Side::Agent => Self::Agent,
            Side::Gate => Self::Gate,
        }
    }
}

/// `env` holds the run's own variables.
pub fn build(ground: &Ground, workspace: &Workspace, role: Role, env: &Environment, cancel: &Cancel) -> Shell {
    let mut shell = Shell {
        dir: workspace.root().to_owned(),
        env: ground.env.clone(),
        sandbox: ground.policy.clone(),
        cancel: cancel.clone(),
        lease: Some(workspace.lease()),
    };
    shell.env.extend(env.clone());
    shell.set("PWD", workspace.root());
    shell.set("TMPDIR", workspace.tmp());
    if let Some(policy) = &mut shell.sandbox {
        policy.writable.extend([workspace.root().to_owned(), workspace.tmp().to_owned()]);
        policy.readable.extend((role != Role::Agent).then(|| workspace.inputs().to_owned()));
    }
    workspace.adapt(&mut shell);
    shell
}

impl Scope<'_> {
    pub(super) fn hint_at_sandbox(&self, output: &str) -> Option<&'static str> {
        self.session.ground.policy.as_ref().and(containment::hint(output)).inspect(|hint| self.warn(hint))
    }
}
