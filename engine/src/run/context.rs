//! A run, as the pipe and the blocks see it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipe_host::cancel::Cancel;
use pipe_host::files::{Patch, Tree};
use pipe_host::process::{Command, Exit, Finished, Shell};
use pipe_host::workspace::{Side, Workspace};
use pipe_host::{Error, Halt, OrRefused, Refusable, lock};
use serde_json::Value;

use super::calls::{self, AgentRequest, Purpose};
use super::meter::Stopwatch;
use super::prompt::{self, Prompt};
use super::session::Session;
use super::steps::Baseline;
use super::{WorkspaceHandle, seed_for};
use crate::block::Section;
use crate::harness::Harness;
use crate::memory::{Memory, View};
use crate::progress::Activity;
use crate::record::{Kind, Record};
use crate::tasks::Task;
use crate::time::{Span, Spent};

/// One line of work in a run, with its own clock and workspace. Candidates side by side have one each.
pub struct RunContext<'a> {
    pub(super) session: &'a Session,
    pub(super) candidate: Option<u32>,
    pub(super) cancel: Cancel,
    pub(super) clock: Stopwatch,
    pub(super) notes: Mutex<BTreeMap<String, String>>,
    /// What G2's commands did on the starting files, once that is known.
    pub(super) baseline: Option<Arc<Baseline>>,
    /// How many questions a person has answered.
    pub(super) questions: u32,
    /// What sub-pipes and people add to the prompt, with the name of its source.
    pub(super) sections: Vec<(String, Section)>,
    workspace_handle: Mutex<WorkspaceHandle>,
}

impl<'a> RunContext<'a> {
    pub(super) fn new(session: &'a Session) -> Self {
        Self::lane(session, None, session.cancel.clone(), Spent::default())
    }

    /// The context of one candidate, which starts where this one stands.
    pub(super) fn fork(&self, candidate: u32, cancel: Cancel) -> Self {
        Self {
            notes: Mutex::new(lock(&self.notes).clone()),
            baseline: self.baseline.clone(),
            sections: self.sections.clone(),
            ..Self::lane(self.session, Some(candidate), cancel, self.clock.read())
        }
    }

    fn lane(session: &'a Session, candidate: Option<u32>, cancel: Cancel, spent: Spent) -> Self {
        let env = [
            ("PIPE_RUN", session.run.report.id.clone()),
            ("PIPE_TASK_ID", session.request.task.id.clone().unwrap_or_default()),
            ("PIPE_RNG_SEED", seed(session, candidate).to_string()),
            ("PIPE_CANDIDATE", candidate.unwrap_or(1).to_string()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let workspace_handle =
            Mutex::new(WorkspaceHandle::new(session.runner.clone(), session.environment.clone(), cancel.clone(), env));
        let clock = Stopwatch::starting_at(spent);
        Self {
            session,
            candidate,
            cancel,
            clock,
            notes: Mutex::default(),
            baseline: None,
            questions: 0,
            sections: Vec::new(),
            workspace_handle,
        }
    }

    pub fn id(&self) -> &'a str {
        &self.session.run.report.id
    }

    pub fn kind(&self) -> Kind {
        self.session.request.kind
    }

    pub fn harness(&self) -> &'a Harness {
        &self.session.request.harness
    }

    pub fn task(&self) -> &'a Task {
        &self.session.request.task
    }

    /// Also the store of the contents that trees and patches name.
    pub fn record(&self) -> &'a Record {
        self.session.runner.record()
    }

    /// The files that the agent starts with.
    pub fn start(&self) -> &'a Tree {
        &self.session.environment.start
    }

    /// How much adaptive state this run may see.
    pub fn view(&self) -> &'a View {
        &self.session.request.memory
    }

    /// The adaptive state that this run may see.
    pub fn memory(&self) -> Memory<'a> {
        Memory::new(self.record(), self.view())
    }

    /// `text` less secrets and terminal escape codes, as all that a block stores must be.
    pub fn redact(&self, text: &str) -> String {
        self.session.environment.secrets.redact(&pipe_host::text::plain(text)).into_owned()
    }

    /// The latest text of one of [`crate::block::Block::notes`].
    pub fn note(&self, name: &str) -> Option<String> {
        lock(&self.notes).get(name).cloned()
    }

    /// Where the agent finds a note, from the workspace's root.
    pub fn note_path(name: &str) -> String {
        format!("{}/{name}", crate::record::FOLDER)
    }

    /// What a template sees.
    pub fn template_context(&self, question: &str, attempt: u32) -> Value {
        let checks = self.baseline.iter().flat_map(|baseline| &baseline.checks);
        let printed: Vec<&str> = checks.map(|check| check.output.as_str()).collect();
        prompt::template_variables(self.harness(), self.task(), question, attempt, &printed.join("\n"))
    }

    pub fn say(&self, activity: Activity<'_>) {
        let request = &self.session.request;
        let sub_pipe =
            request.parent.as_ref().filter(|_| request.kind == Kind::Child).map(|parent| parent.name.clone());
        let names =
            [request.task.id.clone(), sub_pipe, self.candidate.map(|candidate| format!("candidate {candidate}"))];
        let label = names.into_iter().flatten().collect::<Vec<_>>().join(" ");
        self.session.runner.progress().show(self.id(), &label, activity);
    }

    /// A token that ends with this run, and can be ended sooner.
    pub fn token(&self) -> Cancel {
        self.cancel.child()
    }

    /// The time that the run has taken so far.
    pub fn elapsed(&self) -> Spent {
        self.clock.read()
    }

    /// Shows a warning, once however many runs meet it.
    pub fn warn(&self, warning: &str) {
        self.session.runner.warn(warning);
    }

    /// Runs a block's own command, contained as a gate is, on the starting files and `patch`.
    pub fn run_command(
        &self,
        command: Command,
        limit: Option<Span>,
        stage: &str,
        attempt: u32,
        patch: &Patch,
    ) -> Result<Finished, Halt> {
        if let Some(output) = self.install(patch)? {
            return Ok(Finished { exit: Exit::Code(1), stdout: String::new(), stderr: output, refused: Vec::new() });
        }
        let (shell, ()) = self.enter(patch, Side::Gate, stage, attempt, |_| Ok(()))?;
        let done = shell.run_check(command, self.time_for(limit.unwrap_or(self.harness().spec.limits.gate))?)?;
        self.check_time()?;
        Ok(Finished { stdout: self.redact(&done.stdout), stderr: self.redact(&done.stderr), ..done })
    }

    /// Asks the harness's agent something on a block's behalf, and gives its reply or its failure. It is a recorded
    /// step under `name`, within the run's limits. What the agent changes in the workspace is dropped.
    pub fn ask_agent(
        &self,
        name: &str,
        stage: &str,
        prompt: &str,
        patch: &Patch,
    ) -> Result<String, OrRefused<String, Halt>> {
        let (agent, limit) = (&*self.harness().agent, self.harness().spec.limits.attempt);
        let request = AgentRequest { name, stage, attempt: 1, purpose: Purpose::Aside, agent, limit, patch };
        let call = calls::call(self, &request, || Ok(Prompt::plain(prompt)))?;
        call.failure.map_or(Ok(call.output), |failure| Err(OrRefused::Refused(failure)))
    }

    /// Whether this run, or one that it is a part of, is a rebuild from the Seed, and so must not see the checks.
    pub fn rebuilds(&self) -> bool {
        self.session.environment.recipe.isolated
    }

    pub(super) fn seed(&self) -> u32 {
        seed(self.session, self.candidate)
    }

    /// What `PIPE_STAGE` calls the answer stage.
    pub fn answer_stage(&self) -> &'static str {
        match self.kind() {
            Kind::Rebuild => "rebuild",
            Kind::Proposal => "propose",
            _ => "answer",
        }
    }

    /// Checks out the workspace, which counts as waiting, lets `prepare` add to it, and gives the shell.
    pub(super) fn enter<T>(
        &self,
        patch: &Patch,
        side: Side,
        stage: &str,
        attempt: u32,
        prepare: impl FnOnce(&Workspace) -> Result<T, Halt>,
    ) -> Result<(Shell, T), Halt> {
        self.clock.waiting(|| {
            let mut workspace_handle = lock(&self.workspace_handle);
            if !workspace_handle.has_workspace() && self.session.environment.recipe.setup.is_some() {
                self.say(Activity::Doing("preparing a workspace"));
            }
            let (mut shell, workspace) = workspace_handle.enter(patch, side)?;
            shell.set("PIPE_STAGE", stage);
            shell.set("PIPE_ATTEMPT", attempt.to_string());
            Ok((shell, prepare(workspace)?))
        })
    }

    /// Runs `setup` where `files` need that. Gives its output where the agent's changes made it fail.
    pub(super) fn install(&self, files: &Patch) -> Result<Option<String>, Halt> {
        let installed = self.clock.waiting(|| {
            let mut workspace_handle = lock(&self.workspace_handle);
            if !workspace_handle.has_workspace() && self.session.environment.recipe.setup.is_some() {
                self.say(Activity::Doing("preparing a workspace"));
            }
            workspace_handle.install(files)
        });
        match installed.refusal()? {
            None => Ok(None),
            Some(failure) if failure.own_manifests => Err(Error::machine(failure.output).into()),
            Some(failure) => Ok(Some(failure.output)),
        }
    }

    /// What `setup` said, if it failed on the starting files.
    pub(super) fn try_setup(&self) -> Result<Option<String>, Halt> {
        lock(&self.workspace_handle).try_setup()
    }

    /// Undoes what a criterion did to tracked files, where another follows.
    pub(super) fn end_criterion(&self, another_follows: bool) -> Result<(), Halt> {
        self.clock.waiting(|| lock(&self.workspace_handle).end_criterion(another_follows))
    }

    pub(super) fn keep_caches(&self) -> Result<(), Halt> {
        lock(&self.workspace_handle).keep_caches()
    }

    pub(super) fn has_cold_caches(&self) -> Result<bool, Halt> {
        if !lock(&self.workspace_handle).has_workspace() {
            self.install(&Patch::default())?;
        }
        Ok(lock(&self.workspace_handle).is_cold())
    }

    /// What the workspace lacks of the project's files, where a failed command's `output` mentions it.
    pub(super) fn missing_file(&self, output: &str) -> Result<Option<String>, Halt> {
        lock(&self.workspace_handle).missing_file(output)
    }

    /// Whether gates that pass before and after the change are enough.
    pub(super) fn allows_green(&self) -> bool {
        self.harness().spec.stages.answer.allow_green || self.task().allow_green
    }

    pub(super) fn scan(&self) -> Result<Patch, OrRefused<String, Halt>> {
        lock(&self.workspace_handle).scan()
    }

    pub(super) fn scan_notes(&self) -> Vec<String> {
        lock(&self.workspace_handle).scan_notes()
    }

    /// Gives the workspace back to the pool, for sub-pipes and candidates to use.
    pub(super) fn leave(&self) {
        lock(&self.workspace_handle).release();
    }

    fn work_left_s(&self) -> f64 {
        self.session.work_s - self.clock.read().work_s
    }

    /// `limit`, or as much of it as the run has left.
    pub(super) fn time_for(&self, limit: Span) -> Result<Duration, Halt> {
        self.check_time()?;
        Ok(Duration::try_from_secs_f64(self.work_left_s()).unwrap_or_default().min(limit.0))
    }

    pub(super) fn check_time(&self) -> Result<(), Halt> {
        self.cancel.check()?;
        if self.work_left_s() > 0.0 {
            return Ok(());
        }
        let limit = self.harness().spec.limits.run;
        Err(Halt::Stopped(if self.kind() == Kind::Child && self.session.work_s < limit.0.as_secs_f64() {
            "out of time: it has used what was left of limits.run".into()
        } else {
            format!("out of time: limits.run is {limit}")
        }))
    }
}

/// Candidates need seeds of their own, or a seeded agent would give each the same answer.
fn seed(session: &Session, candidate: Option<u32>) -> u32 {
    match candidate {
        None | Some(1) => session.request.seed,
        Some(candidate) => seed_for(session.request.seed.into(), &candidate.to_string()),
    }
}
