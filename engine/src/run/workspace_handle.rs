//! A workspace with the shell that works in it.

use std::sync::Arc;
use std::time::Duration;

use pipe_host::cancel::Cancel;
use pipe_host::files::Patch;
use pipe_host::process::{Command, Exit, Finished, Shell};
use pipe_host::secrets::{self, Environment};
use pipe_host::workspace::{Setup, Side, Workspace};
pub use pipe_host::workspace::{SetupError, SetupFailure};
use pipe_host::{Error, Halt, OrRefused, Refusable, Result, text};

use super::Runner;
use super::environment::RunEnvironment;
use super::shell::{self, Role};

/// The name of the check that a failed `setup` stands for.
pub(super) const SETUP: &str = "workspace.setup";
/// Installing takes as long as it takes, however short the limits on the work are.
const SETUP_AT_LEAST: Duration = Duration::from_secs(20 * 60);

/// Takes a workspace from the pool when it is first needed, and keeps it until dropped.
pub struct WorkspaceHandle {
    runner: Runner,
    environment: Arc<RunEnvironment>,
    cancel: Cancel,
    /// The run's own variables.
    env: Environment,
    workspace: Option<Workspace>,
    /// Whether an agent has run. From then on a gate may run its reply, even where no file has changed.
    has_had_agent: bool,
}

impl WorkspaceHandle {
    pub(super) fn new(runner: Runner, environment: Arc<RunEnvironment>, cancel: Cancel, env: Environment) -> Self {
        Self { runner, environment, cancel, env, workspace: None, has_had_agent: false }
    }

    /// Makes the workspace hold exactly the starting files and `patch`, and gives the shell for one side.
    /// Any failure of `setup` is an error here: call [`Self::install`] first to tell whose it is.
    pub fn enter(&mut self, patch: &Patch, side: Side) -> Result<(Shell, &mut Workspace), Halt> {
        // An agent whose changes cannot be installed has to get in to mend them.
        let (nothing, mut workspace) = (Patch::default(), self.lease()?);
        let installed = self.install_in(&mut workspace, if side == Side::Gate { patch } else { &nothing });
        let workspace = self.workspace.insert(workspace);
        installed.on_refusal(|failure| Err(Halt::from(Error::machine(failure.output))))?;
        let checked_out = workspace.checkout(&self.environment.start, patch, side, self.runner.record());
        workspace.check().and(checked_out)?;
        self.has_had_agent |= side == Side::Agent;
        let is_users = patch.is_empty() && !self.has_had_agent && self.environment.recipe.users_files.is_none();
        let role = if is_users { Role::Baseline } else { side.into() };
        Ok((shell::build(&self.environment, workspace, role, &self.env, &self.cancel), workspace))
    }

    /// Takes a workspace, and runs `setup` where the starting files or `patch` still need it there.
    pub fn install(&mut self, patch: &Patch) -> Result<(), SetupError> {
        let mut workspace = self.lease()?;
        let installed = self.install_in(&mut workspace, patch);
        self.workspace = Some(workspace);
        installed
    }

    /// Takes a workspace now, and gives what `workspace.setup` said if it failed there.
    pub fn try_setup(&mut self) -> Result<Option<String>, Halt> {
        Ok(self.install(&Patch::default()).refusal()?.map(|failure| failure.output))
    }

    /// For after each criterion: where another follows, puts back the tracked files that it rewrote, and keeps what it
    /// built. It fails where the workspace or the project has gone meanwhile, as the command's result then means nothing.
    pub fn end_criterion(&mut self, another_follows: bool) -> Result<(), Halt> {
        self.check()?;
        Ok(self
            .workspace
            .iter()
            .filter(|_| another_follows)
            .try_for_each(|workspace| workspace.restore_tracked(self.runner.record()))?)
    }

    /// For right after the baseline: every later gate in this workspace starts from the build caches that it left.
    pub fn keep_caches(&mut self) -> Result<(), Halt> {
        Ok(self.workspace.iter_mut().try_for_each(Workspace::keep_caches)?)
    }

    /// Whether the workspace has build caches that no baseline has filled, so that each gate would build from nothing.
    pub fn is_cold(&self) -> bool {
        self.workspace.as_ref().is_some_and(Workspace::is_cold)
    }

    /// See [`Workspace::missing_file`].
    pub fn missing_file(&mut self, output: &str) -> Result<Option<String>, Halt> {
        let Some(workspace) = &self.workspace else { return Ok(None) };
        Ok(workspace.missing_file(&self.environment.start, output, self.runner.record())?)
    }

    /// Runs a line as a gate would, on the starting files and `patch`, which is the user's own work.
    /// All its output is in `stdout`.
    pub fn run(&mut self, line: &str, patch: &Patch, limit: Duration) -> Result<Finished, Halt> {
        let mut done = self.enter(patch, Side::Gate)?.0.run_check(Command::shell(line).merged(), limit)?;
        self.check()?;
        if patch.is_empty() || self.is_cold() {
            self.keep_caches()?;
        }
        done.stdout = self.environment.secrets.redact(&text::plain(&done.stdout)).into_owned();
        Ok(done)
    }

    /// How the workspace now differs from the starting files, or why that is no artifact.
    pub fn scan(&mut self) -> Result<Patch, OrRefused<String, Halt>> {
        let Some(workspace) = &mut self.workspace else { return Ok(Patch::default()) };
        let scanned = workspace.scan(&self.environment.start, self.runner.record(), &self.environment.secrets);
        scanned.on_refusal(|objection| Err(OrRefused::Refused(objection)))
    }

    /// Sentences on the files that the last scan left out or converted, for the user and for the next attempt.
    pub fn scan_notes(&self) -> Vec<String> {
        let notes = self.workspace.iter().flat_map(Workspace::notes);
        notes.map(|note| self.environment.secrets.redact(note).into_owned()).collect()
    }

    pub(super) fn has_workspace(&self) -> bool {
        self.workspace.is_some()
    }

    pub(super) fn release(&mut self) {
        self.workspace = None;
    }

    fn check(&self) -> Result<()> {
        self.runner.record().check_in_place()?;
        self.workspace.iter().try_for_each(Workspace::check)
    }

    /// The workspace that it has, or a new one. The caller puts it back.
    fn lease(&mut self) -> Result<Workspace> {
        self.check()?;
        if let Some(workspace) = self.workspace.take() {
            return Ok(workspace);
        }
        let (start, blobs) = (&self.environment.start, self.runner.record());
        let workspace = self.runner.pool().acquire(&self.environment.recipe, start, blobs)?;
        workspace.warnings(start, blobs)?.iter().for_each(|warning| self.runner.warn(warning));
        Ok(workspace)
    }

    fn install_in(&self, workspace: &mut Workspace, patch: &Patch) -> Result<(), SetupError> {
        workspace.install(&self.environment.start, patch, self.runner.record(), &mut |checked_out, setup| {
            self.set_up(checked_out, setup)
        })
    }

    fn set_up(&self, workspace: &Workspace, setup: &Setup<'_>) -> Result<(), SetupError> {
        let _span = tracing::info_span!("setup").entered();
        let (Setup { line, own_manifests, is_implied }, limits) = (*setup, self.environment.harness.spec.limits);
        let shell = shell::build(&self.environment, workspace, Role::Setup { own_manifests }, &self.env, &self.cancel);
        let limit = limits.attempt.max(limits.gate).0.max(SETUP_AT_LEAST);
        let done = shell.run_check(Command::shell(line).merged(), limit)?;
        self.runner.record().check_in_place().and(workspace.check())?;
        if done.exit.succeeded() {
            return Ok(());
        }
        let what = match (is_implied, own_manifests) {
            (true, _) => format!("the harness has no {SETUP}, and installing the changed dependencies"),
            (false, true) => SETUP.to_owned(),
            (false, false) => format!("on the changed files, {SETUP}"),
        };
        let withheld = || secrets::withheld_hint(&done.stdout, &self.environment.harness.spec.secrets);
        let hint = done.blocked_by().map(ToString::to_string).or_else(withheld);
        let hint = hint.map(|hint| format!("\nHint: {hint}")).unwrap_or_default();
        let output = self.environment.secrets.redact(&text::plain(&done.stdout)).into_owned();
        let said = format!("{what} {}:\n{}{hint}", done.exit, text::excerpt(output.trim_end(), 4000));
        // No attempt can mend a package manager that is not there.
        if is_implied && done.exit == Exit::Code(127) {
            return Err(Error::input(said).into());
        }
        Err(OrRefused::Refused(SetupFailure { own_manifests, output: said }))
    }
}
