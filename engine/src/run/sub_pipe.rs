//! A run within a run.

use std::path::PathBuf;
use std::sync::Arc;

use pipe_host::cancel::Cancel;
use pipe_host::files::{RelPath, Tree};
use pipe_host::{Error, Halt, Result};
use serde_json::json;

use super::session::Inheritance;
use super::{Outcome, RunContext, RunRequest, replay, seed_for};
use crate::harness::{Harness, Overrides};
use crate::record::{Kind, Parent, Status};
use crate::tasks::Task;
use crate::time::Spent;

/// Another harness, to be run as a part of a run.
pub struct SubPipe<'a> {
    /// Tells it from the run's other sub-pipes.
    pub name: &'a str,
    pub harness: &'a Arc<Harness>,
    pub signal: String,
    /// The run's files so far. It starts from those within its `workspace.from`.
    pub files: Tree,
    /// What the run has used before it, along the longest chain of sub-pipes.
    pub after: Spent,
    /// From [`RunContext::token`].
    pub cancel: &'a Cancel,
}

impl SubPipe<'_> {
    /// Runs it within its parent's limits, or gives its result where it has one. It can be called from several
    /// threads. A sub-pipe that could still be resumed halts this run in the same way.
    pub fn run(self, context: &RunContext<'_>) -> Result<Outcome, Halt> {
        let SubPipe { name, harness, signal, files, after, cancel } = self;
        let (session, request, task) = (context.session, &context.session.request, context.task());
        let holds_own = |own: &PathBuf| harness.from_dir().is_some_and(|from| own.starts_with(from));
        let child = RunRequest {
            kind: Kind::Child,
            harness: if context.rebuilds() { Arc::new(confine(context, harness)?) } else { harness.clone() },
            task: Task {
                id: task.id.clone(),
                group: task.group.clone(),
                extra: task.extra.clone(),
                ..Task::from_signal(signal)
            },
            seed: seed_for(request.seed.into(), name),
            parent: Some(Parent { id: context.id().to_owned(), name: name.to_owned() }),
            source: share_of(context, files, harness),
            // This run's folder may hold the answer, so a sub-pipe that works elsewhere cannot read it either.
            closed: request
                .closed
                .iter()
                .cloned()
                .chain(request.harness.from_dir().filter(|own| !holds_own(own)))
                .collect(),
            today: request.today.clone().filter(|_| harness.from_dir() == request.harness.from_dir()),
            yardstick: None,
            apply: false,
            cancel: Some(cancel.clone()),
            ..request.clone()
        };

        let inheritance =
            Inheritance { meter: Some(session.meter.clone()), work_s: Some(session.work_s - after.work_s), past: None };
        let outcome =
            replay::replayed_pipe(context, name)?.map_or_else(|| session.runner.run_within(child, inheritance), Ok)?;
        let reason = format!("pipe {name}: {}", outcome.report.reason.as_deref().unwrap_or_default());
        match outcome.report.status {
            Status::Verified | Status::Unverified | Status::Rejected | Status::Skipped | Status::Stopped => Ok(outcome),
            Status::Waiting => Err(Halt::Waiting(reason)),
            Status::Error if outcome.fatal => Err(Error::Machine(reason).into()),
            Status::Error => Err(Error::Input(reason).into()),
            Status::Interrupted | Status::Running => Err(Halt::Interrupted),
        }
    }

    /// Ends the sub-pipes that wait or were interrupted, since nothing will come back to them.
    pub fn give_up_all(context: &RunContext<'_>, reason: &str) -> Result<()> {
        let record = context.record();
        record
            .runs()
            .children(context.id())?
            .into_iter()
            .try_for_each(|child| record.runs().give_up(child, reason).map(drop))
    }
}

/// A rebuild's harness has been cut off from the project. A sub-harness's own keys open no more than it does.
fn confine(context: &RunContext<'_>, harness: &Harness) -> Result<Harness> {
    let (parent, closed) = (context.harness(), &context.session.request.closed);
    let (granted, asked) = (&parent.spec.workspace, &harness.spec.workspace);
    let folders = || [parent.dir.clone()].into_iter().chain(parent.from_dir());
    let readable = granted.readable.iter().flat_map(|path| folders().map(move |folder| folder.join(path)));
    let is_outside = |path: &&String| {
        let place = harness.place(path);
        !parent.covers(&place) && !harness.covers(&place) && !closed.iter().any(|it| place.starts_with(it))
    };
    let mut set = vec![
        ("workspace.readable".to_owned(), readable.map(|path| json!(path.to_string_lossy())).collect()),
        ("workspace.writable".to_owned(), json!(Vec::from_iter(asked.writable.iter().filter(is_outside)))),
    ];
    // With no `setup`, what is kept is copied from the project.
    if let Some(keep) = asked.keep.as_ref().filter(|_| asked.setup.is_none()) {
        let allowed = granted.keep.as_deref().filter(|_| granted.setup.is_none()).unwrap_or_default();
        set.push(("workspace.keep".into(), json!(Vec::from_iter(keep.iter().filter(|it| allowed.contains(it))))));
    }
    harness.with(&Overrides { set, ..Overrides::default() })
}

/// The part of `files` that lies in a sub-pipe's folder. `None`: that is elsewhere, and it finds its own files.
fn share_of(context: &RunContext<'_>, files: Tree, harness: &Harness) -> Option<Tree> {
    if harness.from_dir() == context.harness().from_dir() {
        return Some(files);
    }
    let Some(folder) = harness.from_dir().and_then(|from| context.harness().in_workspace(&from)) else {
        // A rebuild has only what survived.
        return context.rebuilds().then(Tree::default);
    };
    let within = |path: &RelPath| RelPath::new(path.as_str().strip_prefix(folder.as_str())?.strip_prefix('/')?).ok();
    Some(Tree::default().edit(files.iter().filter_map(|(path, entry)| Some((within(path)?, Some(*entry))))))
}
