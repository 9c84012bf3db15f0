//! A workspace with the shell that works in it.

use std::sync::Arc;
use std::time::Duration;

use super::ground::Ground;
use super::shell::{self, Role};
use super::{Runner, containment};
use crate::cancel::Cancel;
use crate::error::{Error, Halt};
use crate::process::{Command, Finished, Shell};
use crate::secrets::Environment;
use crate::text;
use crate::workspace::{Patch, Side, Workspace};

/// Takes a workspace from the pool when it is first needed, and keeps it until dropped.
pub struct Bench {
    runner: Runner,
    ground: Arc<Ground>,
    cancel: Cancel,
    /// The run's own variables.
    env: Environment,
    workspace: Option<Workspace>,
}

impl Bench {
    pub(super) fn new(runner: Runner, ground: Arc<Ground>, cancel: Cancel, env: Environment) -> Self {
        Self { runner, ground, cancel, env, workspace: None }
    }

    /// Makes the workspace hold exactly the starting files and `patch`, and gives the shell for one side.
    pub fn enter(&mut self, patch: &Patch, side: Side) -> Result<(Shell, &mut Workspace), Halt> {
        let (start, blobs) = (&self.ground.start, self.runner.record());
        let mut workspace = match self.workspace.take() {
            Some(workspace) => workspace,
            None => self.runner.pool().acquire(&self.ground.recipe, start, blobs, &mut |new| self.set_up(new))?,
        };
        workspace.lay(start, patch, side, blobs)?;
        Ok((self.shell(&workspace, side.into()), self.workspace.insert(workspace)))
    }

    /// Takes a workspace now, and gives what `workspace.setup` said if it failed there.
    pub fn try_setup(&mut self) -> Result<Option<String>, Halt> {
        match self.enter(&Patch::default(), Side::Gate) {
            Err(Halt::Error(Error::Machine(said))) if said.starts_with(SETUP) => Ok(Some(said)),
            entered => entered.map(|_| None),
        }
    }

    /// Runs a line as a gate would, on the starting files and `patch`. All its output is in `stdout`.
    pub fn run(&mut self, line: &str, patch: &Patch, limit: Duration) -> Result<Finished, Halt> {
        let mut done = self.enter(patch, Side::Gate)?.0.run_check(Command::shell(line).merged(), limit)?;
        done.stdout = self.ground.secrets.strike(&done.stdout).into_owned();
        Ok(done)
    }

    /// How the workspace now differs from the starting files, or why that is no artifact.
    pub fn scan(&mut self) -> Result<Result<Patch, String>, Halt> {
        let Some(workspace) = &mut self.workspace else { return Ok(Ok(Patch::default())) };
        Ok(workspace.scan(&self.ground.start, self.runner.record(), &self.ground.secrets)?)
    }

    pub(super) fn has_workspace(&self) -> bool {
        self.workspace.is_some()
    }

    pub(super) fn release(&mut self) {
        self.workspace = None;
    }

    fn shell(&self, workspace: &Workspace, role: Role) -> Shell {
        shell::build(&self.ground, workspace, role, &self.env, &self.cancel)
    }

    fn set_up(&self, workspace: &Workspace) -> Result<(), Halt> {
        let Some(line) = &self.ground.recipe.setup else { return Ok(()) };
        let _span = tracing::info_span!("setup").entered();
        let limits = self.ground.harness.spec.limits;
        let shell = self.shell(workspace, Role::Setup { own_manifests: true });
        let done = shell.run(Command::shell(line).merged(), limits.attempt.max(limits.gate).0.max(SETUP_AT_LEAST))?;
        if done.exit.succeeded() {
            return Ok(());
        }
        let output = self.ground.secrets.strike(&done.stdout);
        let hint =
            shell.sandbox.and(containment::hint(&output)).map(|hint| format!("\nHint: {hint}")).unwrap_or_default();
        Err(Error::machine(format!("{SETUP} {}:\n{}{hint}", done.exit, text::excerpt(output.trim_end(), 4000))).into())
    }
}

/// How the error of a `setup` that failed begins.
pub(super) const SETUP: &str = "workspace.setup";
/// Installing takes as long as it takes, however short the limits on the work are.
const SETUP_AT_LEAST: Duration = Duration::from_secs(20 * 60);
