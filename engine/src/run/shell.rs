//! The shell that a command gets in a workspace.

use std::sync::Arc;

use pipe_host::cancel::Cancel;
use pipe_host::process::Shell;
use pipe_host::sandbox::{Keep, Layer};
use pipe_host::secrets::{self, Environment};
use pipe_host::workspace::{Side, Workspace};

use super::environment::RunEnvironment;
use super::{RunContext, containment};

/// Who runs a command, which decides its policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Agent,
    Gate,
    /// A gate on files that no agent has changed. What it downloads is kept for later commands.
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
pub fn build(
    environment: &RunEnvironment,
    workspace: &Workspace,
    role: Role,
    env: &Environment,
    cancel: &Cancel,
) -> Shell {
    let mut shell = Shell {
        dir: workspace.root().to_owned(),
        env: environment.env.clone(),
        sandbox: environment.policy.clone(),
        cancel: cancel.clone(),
        lease: Some(workspace.lease()),
    };
    let is_trusted = !environment.recipe.isolated;
    if is_trusted && role == (Role::Setup { own_manifests: true }) {
        containment::trust_setup(&environment.harness, &mut shell);
    }
    shell.env.extend(env.clone());
    shell.set("PWD", workspace.root());
    shell.set("TMPDIR", workspace.tmp());
    if let Some(policy) = &mut shell.sandbox {
        policy.writable.extend([workspace.root().to_owned(), workspace.tmp().to_owned()]);
        if is_trusted && containment::names_scripts_beside(&environment.harness, role) {
            policy.readable.push(environment.harness.dir.clone());
        }
        if matches!(role, Role::Gate | Role::Baseline) {
            policy.port_lock = policy.workspaces.as_ref().map(|folder| folder.join("ports.lock"));
        }
        policy.layer = Some(Arc::new(layer(workspace, role, is_trusted)));
    }
    workspace.adapt(&mut shell);
    shell
}

/// Only commands that run none of an agent's code leave anything for later runs.
fn layer(workspace: &Workspace, role: Role, is_trusted: bool) -> Layer {
    let is_changed = role == Role::Setup { own_manifests: false } || workspace.changed_setup().is_some();
    let over: &[&str] = if is_changed { &["changed", "own"] } else { &["own"] };
    let keep = match role {
        Role::Setup { own_manifests } if is_trusted && own_manifests => Keep::Home,
        Role::Setup { .. } => Keep::HomeAfresh,
        Role::Baseline if is_trusted => Keep::Caches,
        Role::Baseline | Role::Gate | Role::Agent => Keep::Nothing,
    };
    Layer::new(workspace.tmp().with_file_name("sandbox"), workspace.tmp().to_owned(), over, keep)
}

/// Shows and gives what the `output` of a command that failed tells of the sandbox, or of a withheld variable.
pub(super) fn hint_at_sandbox(context: &RunContext<'_>, output: &str) -> Option<String> {
    let mut hints = Vec::from_iter(secrets::withheld_hint(output, &context.harness().spec.secrets));
    if let Some(policy) = &context.session.environment.policy {
        policy.refused_in(output);
        hints.extend(
            policy.refusals.all().iter().filter(|it| it.shows_in(output)).map(|it| context.redact(&it.to_string())),
        );
    }
    hints.iter().for_each(|hint| context.warn(hint));
    (!hints.is_empty()).then(|| hints.join(". "))
}

/// Shows all that the sandbox has refused this run, and gives it after what was `recorded` before a resume.
pub(super) fn refusals(context: &RunContext<'_>, recorded: &[String]) -> Vec<String> {
    let refusals = context.session.environment.policy.iter().flat_map(|policy| policy.refusals.all());
    let new = refusals.map(|refusal| context.redact(&refusal.to_string())).filter(|said| !recorded.contains(said));
    recorded.iter().cloned().chain(new.inspect(|said| context.warn(said))).collect()
}
