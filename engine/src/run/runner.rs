//! The runner: takes requests, and keeps what the runs of one command share.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pipe_host::cancel::Cancel;
use pipe_host::files::{Hash, Tree};
use pipe_host::git::Base;
use pipe_host::workspace::{self, Pool};
use pipe_host::{Error, Halt, Result, lock};
use serde::Serialize;

use super::base::{self, Bases};
use super::baseline::{self, Baselines};
use super::control::Watchlist;
use super::environment::{self, RunEnvironment};
use super::session::{Inheritance, Session};
use super::workers::{self, Connect, WorkerRole};
use super::{Outcome, RunContext, RunRequest, WorkspaceHandle, containment, prompt};
use crate::config::ConfigError;
use crate::gate::Check;
use crate::harness::{Harness, Registry};
use crate::progress::{Activity, Progress};
use crate::record::{GcLock, Record, RunInputs, StoredRun};
use crate::tasks::Task;

/// It sees the project's files as they were when it first looked, or last applied something. Clones share all.
#[derive(Clone)]
pub struct Runner(pub(super) Arc<Shared>);

pub(super) struct Shared {
    file: PathBuf,
    registry: Arc<Registry>,
    record: Arc<Record>,
    _gc_lock: GcLock,
    cache_dir: PathBuf,
    pool: Pool,
    progress: Arc<dyn Progress>,
    cancel: Cancel,
    snapshots: Mutex<HashMap<(PathBuf, Vec<PathBuf>), Tree>>,
    pub bases: Bases,
    warned: Mutex<BTreeSet<String>>,
    pub baselines: Baselines,
    pub watchlist: Watchlist,
    pub role: WorkerRole,
}

impl Runner {
    /// `file` is the absolute path of the harness file. It need not exist any more.
    pub fn new(
        file: &Path,
        registry: Arc<Registry>,
        record: Arc<Record>,
        progress: Arc<dyn Progress>,
        cancel: Cancel,
    ) -> Result<Self> {
        let cache_dir = workspace::cache_dir()?;
        pipe_host::files::recover_apply(&record.apply_journal())?;
        Ok(Self(Arc::new(Shared {
            file: file.to_owned(),
            registry,
            _gc_lock: record.lock_out_gc()?,
            record,
            pool: Pool::new(cache_dir.clone()),
            cache_dir,
            progress,
            cancel,
            snapshots: Mutex::default(),
            bases: Bases::default(),
            warned: Mutex::default(),
            baselines: Baselines::default(),
            watchlist: Watchlist::default(),
            role: WorkerRole::default(),
        })))
    }

    pub fn record(&self) -> &Record {
        &self.0.record
    }

    pub fn cancel(&self) -> &Cancel {
        &self.0.cancel
    }

    pub fn progress(&self) -> &dyn Progress {
        &*self.0.progress
    }

    /// The folder of the harness file.
    pub fn project(&self) -> &Path {
        self.0.file.parent().unwrap_or(&self.0.file)
    }

    pub(super) fn cache_dir(&self) -> &Path {
        &self.0.cache_dir
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// Shows a warning, once however many runs meet it.
    pub fn warn(&self, warning: &str) {
        if lock(&self.0.warned).insert(warning.to_owned()) {
            self.progress().show("", "", Activity::Warning(warning));
        }
    }

    /// Finds what would stop any of these tasks, before anything is spent.
    pub fn validate<'a>(&self, harness: &Harness, tasks: impl IntoIterator<Item = &'a Task>) -> Result<()> {
        containment::is_sandboxed(harness)?;
        let unsaid = harness.billing().into_iter().filter(|line| lock(&self.0.warned).insert(line.clone()));
        unsaid.for_each(|line| self.progress().show("", "", Activity::Note(&line)));
        let mut bases = BTreeSet::new();
        for task in tasks {
            let of_task =
                |error: Error| task.id.as_ref().map_or(error.clone(), |id| Error::input(format!("task {id}: {error}")));
            for (name, stage) in
                harness.question.iter().map(|stage| ("question", stage)).chain([("answer", &harness.answer)])
            {
                let located = |error: Error| {
                    harness.locate(&ConfigError::at(&format!("stages.{name}.prompt"), error.to_string()))
                };
                stage
                    .template
                    .render(&prompt::template_variables(harness, task, &task.signal, 1, ""))
                    .map_err(located)
                    .map_err(of_task)?;
            }
            let runs_tests = || harness.criteria().any(|criterion| criterion.command().is_some());
            if task.test_patch.is_some() && task.check.is_none() && !runs_tests() {
                return Err(of_task(Error::input(
                    "nothing would run its `test_patch`: give it a `check`, or G2 a `run`",
                )));
            }
            if let Some(base) = task.base.as_ref().filter(|base| bases.insert(*base)) {
                let from =
                    harness.from_dir().ok_or_else(|| Error::input("it has a `base`, but workspace.from is `none`"));
                from.and_then(|from| pipe_host::git::resolve_commit(&from, base)).map_err(of_task)?;
            }
        }
        Ok(())
    }

    /// Runs the pipe. It fails only where the run cannot even be recorded.
    pub fn run(&self, request: RunRequest) -> Result<Outcome> {
        if workers::is_for_workers(self, &request)? {
            return workers::run_on_worker(self, request);
        }
        self.run_within(request, Inheritance::default())
    }

    pub(super) fn run_within(&self, request: RunRequest, inheritance: Inheritance) -> Result<Outcome> {
        match request.parent.as_ref().map(|parent| self.record().runs().child(parent)).transpose()?.flatten() {
            Some(run) if run.report.status.is_final() => {
                Ok(Outcome { report: run.report, patch: run.artifact, fatal: false })
            }
            Some(run) => Session::reopen(self, request, run, inheritance)?.claim()?.run(),
            None => Session::open(self, request, inheritance)?.begin()?.run(),
        }
    }

    /// Goes on with a run that was interrupted, waits or ended in an error, under the harness that it began with.
    pub fn resume(&self, run: StoredRun) -> Result<Outcome> {
        if run.report.status.is_final() {
            return Err(Error::input(format!(
                "run {} is {}: there is nothing to resume",
                run.report.id, run.report.status
            )));
        }
        let request = self.request_of(&run)?;
        self.record().sealed().require_secrets(run.inputs.task)?;
        if workers::is_for_workers(self, &request)? {
            return workers::run_on_worker(self, request);
        }
        Session::reopen(self, request, run, Inheritance::default())?.claim()?.run()
    }

    /// The prompt of each stage's first attempt. No agent or gate runs, and no run is recorded.
    pub fn preview(&self, request: RunRequest) -> Result<Vec<(String, String)>, Halt> {
        prompt::first_prompts(&mut RunContext::new(&Session::open(self, request, Inheritance::default())?))
    }

    /// Acts within a run that has ended, with its harness and files.
    pub fn revisit<T>(&self, run: &StoredRun, act: impl FnOnce(&RunContext<'_>) -> Result<T, Halt>) -> Result<T, Halt> {
        let mut session = Session::reopen(self, self.request_of(run)?, run.clone(), Inheritance::default())?;
        session.recorded = true;
        act(&RunContext::new(&session))
    }

    /// A workspace that starts with `start`, contained as the request's would be, for commands outside any run.
    pub fn workspace_handle(&self, request: &RunRequest, start: Tree) -> Result<WorkspaceHandle> {
        let cancel = request.cancel.as_ref().unwrap_or(self.cancel()).clone();
        let request = &RunRequest {
            base: base::base_of(self, request, &start, &start)?.map(Base::without_history),
            ..request.clone()
        };
        Ok(WorkspaceHandle::new(
            self.clone(),
            Arc::new(RunEnvironment::new(self, request, start)?),
            cancel,
            Default::default(),
        ))
    }

    /// The files that the request's agent would start with.
    pub fn starting_files(&self, request: &RunRequest) -> Result<Tree> {
        environment::starting_files(self, request, None).map(|(_, start)| start)
    }

    /// The files in `workspace.from`.
    pub fn today(&self, harness: &Harness, closed: &[PathBuf]) -> Result<Tree> {
        harness.from_dir().map_or_else(|| Ok(Tree::default()), |from| self.files_in(&from, closed))
    }

    pub(super) fn files_in(&self, folder: &Path, closed: &[PathBuf]) -> Result<Tree> {
        if let Some(tree) = workers::mirrored(self, folder) {
            return Ok(tree);
        }
        let (mut snapshots, key) = (lock(&self.0.snapshots), (folder.to_owned(), closed.to_vec()));
        if let Some(tree) = snapshots.get(&key) {
            return Ok(tree.clone());
        }
        let leave_out: Vec<PathBuf> = closed.iter().cloned().chain([self.cache_dir().to_owned()]).collect();
        let tree = pipe_host::files::snapshot(&key.0, &leave_out, self.cache_dir(), self.record())?;
        snapshots.insert(key, tree.clone());
        Ok(tree)
    }

    /// From now on it sees the project's files as they are now.
    pub(super) fn forget_files(&self) {
        lock(&self.0.snapshots).clear();
        lock(&self.0.bases).clear();
    }

    /// A request for a recorded run's task under its frozen harness, on today's files.
    pub(super) fn request_like(&self, run: &StoredRun) -> Result<RunRequest> {
        let request =
            RunRequest::new(self.load_harness(run.inputs.harness)?, self.record().sealed().unseal(run.inputs.task)?);
        Ok(RunRequest { closed: run.inputs.closed.iter().map(|path| self.project().join(path)).collect(), ..request })
    }

    /// The request that a recorded run was made from, with its frozen harness and its source files.
    pub fn request_of(&self, run: &StoredRun) -> Result<RunRequest> {
        let RunInputs { harness, yardstick, task, source, closed, seed, memory, attended, apply, .. } = &run.inputs;
        self.record().runs().require_whole(&run.report.id)?;
        Ok(RunRequest {
            kind: run.kind,
            harness: self.load_harness(*harness)?,
            task: self.record().sealed().unseal(*task)?,
            seed: *seed,
            parent: run.parent.clone(),
            source: Some(Tree::load(*source, self.record())?),
            today: None,
            base: run.inputs.base.clone(),
            closed: closed.iter().map(|path| self.project().join(path)).collect(),
            memory: memory.clone(),
            yardstick: yardstick.map(|yardstick| self.load_harness(yardstick)).transpose()?,
            attended: *attended,
            apply: *apply,
            draft: run.inputs.draft.clone(),
            cancel: None,
        })
    }

    pub fn store_harness(&self, harness: &Harness) -> Result<Hash> {
        self.seal(harness, &harness.freeze())
    }

    pub fn load_harness(&self, hash: Hash) -> Result<Arc<Harness>> {
        Harness::thaw(self.record().sealed().unseal(hash)?, &self.0.file, &self.0.registry).map(Arc::new)
    }

    /// Stores a value less the secrets in it. [`Record::unseal`] puts them back from the environment.
    pub fn seal(&self, harness: &Harness, value: &impl Serialize) -> Result<Hash> {
        self.record().sealed().put(harness.secret_names(), value)
    }

    /// A path as it is stored: from the project's folder where it lies within, so that the project can move.
    pub fn portable(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.project()).unwrap_or(path).to_owned()
    }

    /// Lets each block bring its state into the record, as it must before that is frozen.
    pub fn gather(&self, harness: &Harness) -> Result<()> {
        harness.blocks.iter().try_for_each(|slot| slot.block.gather(self.record(), harness))
    }

    /// Runs `setup` and the baseline, with no agent and no record of a run. Halts where they cannot run.
    pub fn try_baseline(&self, request: RunRequest) -> Result<Vec<Check>, Halt> {
        let session = Session::open(self, request, Inheritance::default())?;
        let context = RunContext::new(&session);
        baseline::require_programs(&context)?;
        let checks = baseline::measure_all(&context, &baseline::all_criteria(&context), "")?.checks;
        context.say(Activity::Done);
        Ok(checks)
    }

    /// From now on the runs of a job go to workers, where their harness names some.
    pub fn connect_with(self, connect: Connect) -> Self {
        self.0.role.connect.get_or_init(|| connect);
        self
    }
}
