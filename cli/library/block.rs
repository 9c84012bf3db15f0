use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use pipe_engine::block as engine;
use pipe_engine::block::{BlockKind, Briefing, FinishedRun, Role, Section};
use pipe_engine::config::settings;
use pipe_engine::gate::{Check, Gate, Review};
use pipe_engine::record::Status;
use pipe_engine::run::RunContext;
use pipe_host::Halt;
use serde::Deserialize;

use super::run::{self, Run};

/// Any error. It ends the run with [`Status::Error`](crate::Status::Error), under the block's name. So does a panic.
pub type BlockError = Box<dyn std::error::Error + Send + Sync>;

/// A block of your own, added with [`Builder::block`](crate::Builder::block). Implement the seams that it needs.
///
/// It runs in your process, with no sandbox and no time limit. Candidates side by side call it from several threads.
pub trait Block: Send + Sync + 'static {
    /// A section for the prompt of the call that is about to be made.
    fn brief(&self, _brief: &Brief<'_>) -> Result<Option<String>, BlockError> {
        Ok(None)
    }

    /// Looks at an artifact at G2. It can fail it, but only a criterion or a person can verify it.
    fn check(&self, _artifact: &Artifact<'_>) -> Result<Verdict, BlockError> {
        Ok(Verdict::Pass)
    }

    /// Is told of each run that ends verified, unverified or rejected.
    fn learn(&self, _signal: &str, _run: &Run) -> Result<(), BlockError> {
        Ok(())
    }
}

/// A call of the agent that is about to be made.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Brief<'a> {
    /// `question` or `answer`.
    pub stage: &'a str,
    /// Counts from 1.
    pub attempt: u32,
    /// What the run was started with.
    pub signal: &'a str,
    /// The question that passed G1. In the question stage, the signal.
    pub question: &'a str,
    /// How the last attempt failed.
    pub feedback: Option<&'a str>,
}

/// What an attempt has made.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Artifact<'a> {
    /// Counts from 1.
    pub attempt: u32,
    /// What it answers.
    pub question: &'a str,
    /// The agent's reply.
    pub output: &'a str,
    /// The paths that it changes.
    pub changed: &'a [String],
    /// Its patch, in git's format.
    pub diff: &'a str,
}

/// What a block makes of an artifact.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It has no objection.
    Pass,
    /// G2 fails, and the next attempt is told this.
    Fail(String),
}

/// The user's block as the engine sees it.
struct Adapter {
    name: &'static str,
    block: Box<dyn Block>,
}

/// It was configured where it was made.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoSettings {}

pub fn kind(name: &'static str, block: impl Block) -> BlockKind {
    let adapter: Arc<dyn engine::Block> = Arc::new(Adapter { name, block: Box::new(block) });
    BlockKind {
        name,
        role: Role::Govern,
        family: false,
        schema: |_| Default::default(),
        build: Arc::new(move |written, _| settings::read(written).map(|NoSettings {}| adapter.clone())),
    }
}

impl Adapter {
    fn call<T>(&self, seam: &str, call: impl FnOnce(&dyn Block) -> Result<T, BlockError>) -> Result<T, Halt> {
        let result =
            panic::catch_unwind(AssertUnwindSafe(|| call(&*self.block))).unwrap_or_else(|_| Err("it panicked".into()));
        result.map_err(|cause| {
            pipe_host::Error::input(format!("the block `{}` failed at {seam}: {cause}", self.name)).into()
        })
    }
}

impl engine::Block for Adapter {
    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        let Briefing { stage, attempt, question, .. } = *briefing;
        let feedback = briefing.feedback.map(|last| last.feedback.as_str());
        let brief = Brief { stage, attempt, signal: &context.task().signal, question, feedback };
        Ok(Vec::from_iter(self.call("brief", |block| block.brief(&brief))?.map(|text| Section::new(self.name, text))))
    }

    fn check(&self, context: &RunContext<'_>, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        let Review { gate: Gate::G2, attempt, question, text, patch, .. } = *review else { return Ok(Vec::new()) };
        let (changed, diff) = (patch.paths(), run::diff(patch, context.record())?);
        let artifact = Artifact { attempt, question, output: text, changed: &changed, diff: &diff };
        Ok(match self.call("check", |block| block.check(&artifact))? {
            Verdict::Pass => Vec::new(),
            Verdict::Fail(objection) => vec![Check::new(self.name, Err(objection))],
        })
    }

    fn learns(&self) -> bool {
        true
    }

    fn learn(&self, context: &RunContext<'_>, finished: &FinishedRun<'_>) -> Result<(), Halt> {
        if finished.report.status == Status::Skipped {
            return Ok(());
        }
        let run = Run::new(finished.report.clone(), finished.patch, context.record())?;
        self.call("learn", |block| block.learn(&context.task().signal, &run))
    }
}
