use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pipe_engine::block::BlockKind;
use pipe_engine::gate::Decision;
use pipe_engine::harness as engine;
use pipe_engine::harness::Overrides;
use pipe_engine::progress::{Activity, Progress};
use pipe_engine::record::{Record, Report, Status};
use pipe_engine::run::{Outcome, Pending, RunRequest, Runner};
use pipe_engine::tasks::{self, Task};
use pipe_host::OrRefused;
use pipe_host::cancel::Cancel;
use pipe_host::lock;

use super::block::{self, Block};
use super::error::{Error, outward};
use super::run::Run;

/// A harness that has been checked and is ready to run. Several threads can run it at once.
#[derive(Clone)]
pub struct Harness {
    loaded: Arc<engine::Harness>,
    warnings: Arc<Warnings>,
}

/// A harness file, and the changes to it that `pipe run` takes as flags.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    file: PathBuf,
    overrides: Overrides,
    /// As `PATH=VALUE`.
    settings: Vec<String>,
    blocks: Vec<BlockKind>,
}

struct Warnings(Mutex<Vec<String>>);

impl Progress for Warnings {
    fn show(&self, _: &str, _: &str, activity: Activity<'_>) {
        if let Activity::Warning(warning) = activity {
            let mut warnings = lock(&self.0);
            warnings.retain(|known| known != warning);
            warnings.push(warning.to_owned());
        }
    }
}

impl Builder {
    /// Switches a block on, as `--with` does.
    pub fn with(mut self, block: &str) -> Self {
        self.overrides.with.push(block.to_owned());
        self
    }

    /// Switches a block off, as `--without` does.
    pub fn without(mut self, block: &str) -> Self {
        self.overrides.without.push(block.to_owned());
        self
    }

    /// Replaces the value at a dotted path, as `--set PATH=VALUE` does. `value` is read in the same way.
    pub fn set(mut self, path: &str, value: &str) -> Self {
        self.settings.push(format!("{path}={value}"));
        self
    }

    /// Adds a block of your own under a name that no other has. It is on unless it is switched off by that name.
    pub fn block(mut self, name: &'static str, block: impl Block) -> Self {
        self.blocks.push(block::kind(name, block));
        self
    }

    /// Reads and checks the file, what it extends and `harness.lock`. Nothing runs, and nothing is written.
    pub fn load(self) -> Result<Harness, Error> {
        let loaded = self.build().map_err(outward)?;
        Ok(Harness { warnings: Arc::new(Warnings(Mutex::new(loaded.warnings.clone()))), loaded: Arc::new(loaded) })
    }

    fn build(self) -> pipe_host::Result<engine::Harness> {
        let (mut registry, added) =
            (crate::registry::standard(), Vec::from_iter(self.blocks.iter().map(|kind| kind.name)));
        for kind in self.blocks {
            let is_taken = registry.blocks.iter().any(|known| known.name.eq_ignore_ascii_case(kind.name));
            if is_taken
                || kind.name.is_empty()
                || !kind.name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
            {
                let rule = "a block needs a name of letters, digits, `-` and `_` that no other has";
                return Err(pipe_host::Error::input(format!("cannot add the block `{}`: {rule}", kind.name)));
            }
            registry.blocks.push(kind);
        }
        let set = self.settings.iter().map(|setting| Overrides::parse_set(setting)).collect::<Result<_, _>>()?;
        let loaded = engine::Harness::load(&self.file, &Overrides { set, ..self.overrides }, &Arc::new(registry))?;
        let unmentioned = added.into_iter().filter(|name| loaded.blocks.iter().all(|slot| slot.name != *name));
        let with: Vec<String> = unmentioned.map(String::from).collect();
        if with.is_empty() { Ok(loaded) } else { loaded.with(&Overrides { with, ..Overrides::default() }) }
    }
}

impl Harness {
    /// Starts from the harness in `file`.
    pub fn builder(file: impl AsRef<Path>) -> Builder {
        Builder {
            file: file.as_ref().to_owned(),
            overrides: Overrides::default(),
            settings: Vec::new(),
            blocks: Vec::new(),
        }
    }

    /// The names of the blocks that are on.
    pub fn blocks(&self) -> Vec<String> {
        self.loaded.blocks_on()
    }

    /// What `pipe` would have warned of, in loading and in the runs so far. The library itself prints nothing.
    pub fn warnings(&self) -> Vec<String> {
        lock(&self.warnings.0).clone()
    }

    /// Takes `signal` through the pipe, starting from the project's files as they are now. It leaves those as they are.
    pub fn run(&self, signal: &str) -> Result<Run, Error> {
        tasks::check_signal(signal).map_err(outward)?;
        self.report(|runner| {
            let task = Task::from_signal(signal);
            runner.validate(&self.loaded, [&task])?;
            runner.run(RunRequest::new(self.loaded.clone(), task))
        })
    }

    /// Approves what the run `id` waits on, and goes on with it.
    pub fn approve(&self, id: &str) -> Result<Run, Error> {
        self.decide(id, None)
    }

    /// Rejects what the run `id` waits on, and goes on with it. The next attempt is told `reason`.
    pub fn reject(&self, id: &str, reason: &str) -> Result<Run, Error> {
        self.decide(id, Some(reason.to_owned()))
    }

    /// Puts the artifact of the run `id` in the project's files, whole or not at all.
    ///
    /// It is [refused](Error::Refused) unless the run is verified, and where it conflicts with changes made since, or
    /// fails its gates with them.
    pub fn apply(&self, id: &str) -> Result<(), Error> {
        let runner = self.runner().map_err(outward)?;
        let run = runner.record().runs().get(id).map_err(outward)?;
        if let Some(objection) = run.objection_to_applying() {
            return Err(Error::Refused(objection));
        }
        match pipe_engine::run::apply(&runner, &run, false) {
            Ok(_) => Ok(()),
            Err(OrRefused::Refused(reason)) => Err(Error::Refused(reason)),
            Err(OrRefused::Failed(halt)) => Err(Error::Machine(halt.to_string())),
        }
    }

    fn decide(&self, id: &str, objection: Option<String>) -> Result<Run, Error> {
        self.report(|runner| {
            let run = runner.record().runs().get(id)?;
            let idle =
                || pipe_host::Error::input(format!("run {id} is {}, and waits for no decision", run.report.status));
            let pending = Pending::of(runner.record(), &run)?.ok_or_else(idle)?;
            pending.decide(runner, &run, &Decision::by_this_user(objection))
        })
    }

    fn report(&self, work: impl FnOnce(&Runner) -> pipe_host::Result<Outcome>) -> Result<Run, Error> {
        let run = self.runner().and_then(|runner| {
            let (Outcome { report, patch, .. }, record) = (work(&runner)?, runner.record());
            let pending = if report.status == Status::Waiting {
                Pending::of(record, &record.runs().get(&report.id)?)?
            } else {
                None
            };
            match pending.map(|pending| pending.hold) {
                Some(hold) => Run::new(Report { output: Some(hold.text), ..report }, &hold.patch, record),
                None => Run::new(report, &patch, record),
            }
        });
        run.map_err(outward)
    }

    /// A new one each time, since a runner keeps its first view of the project's files.
    fn runner(&self) -> pipe_host::Result<Runner> {
        let (harness, record) = (&self.loaded, Arc::new(Record::open(&self.loaded.dir)?));
        Runner::new(&harness.file, harness.registry().clone(), record, self.warnings.clone(), Cancel::default())
    }
}

impl fmt::Debug for Harness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Harness").field("file", &self.loaded.file).finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").field("file", &self.file).finish_non_exhaustive()
    }
}
