//! Tasks from a repository's own commits: the commit's parent is the start, and its tests are the check.

mod candidate;
mod changes;
mod groups;
pub mod log;
mod names;
mod reason;
mod signal;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pipe_engine::harness::Harness;
use pipe_engine::progress::Activity;
use pipe_engine::run::{RunRequest, Runner, pool};
use pipe_engine::tasks::Task;
use pipe_host::cancel::Cancel;
use pipe_host::files::Patch;
use pipe_host::process::Exit;
use pipe_host::{Error, Halt, OrRefused, Result, text};

use candidate::Kept;
pub use log::Commit;
pub use reason::{DropReason, Dropped};

/// Runs one test command on a repository's past, in the workspaces of a harness.
pub struct Miner {
    runner: Runner,
    harness: Arc<Harness>,
    from: PathBuf,
    test: String,
    timeout: Duration,
    cancel: Cancel,
}

/// The commits of a stretch of history, sorted by what their messages and file names show.
pub struct CommitScan {
    /// Those worth a closer look, newest first.
    pub candidates: Vec<Commit>,
    dropped: Vec<(Commit, Dropped)>,
}

pub struct MinedTasks {
    /// Newest first.
    pub tasks: Vec<Task>,
    pub dropped: BTreeMap<DropReason, Vec<(Commit, Dropped)>>,
    /// Why it ended early. What was found until then stands.
    pub halt: Option<Halt>,
}

/// Hears of each candidate, in order: the task that it gave, or why it gave none.
pub type Listener<'a> = &'a mut dyn FnMut(&Commit, Result<&Task, &Dropped>);

impl Miner {
    pub fn new(runner: Runner, harness: Arc<Harness>, test: &str, timeout: Option<Duration>) -> Result<Self> {
        if test.trim().is_empty() {
            return Err(Error::input("--test is empty; give the command that runs the project's tests"));
        }
        let from = harness.from_dir().ok_or_else(|| {
            Error::input("workspace.from is `none`, so there is no repository to mine; set it to the project's folder")
        })?;
        runner.validate(&harness, [])?;
        let (timeout, cancel) = (timeout.unwrap_or(harness.spec.limits.gate.0), runner.cancel().child());
        Ok(Self { runner, harness, from, test: test.to_owned(), timeout, cancel })
    }

    /// Reads the newest `most` commits. No test runs.
    pub fn scan(&self, most: usize) -> Result<CommitScan> {
        let mut scan = CommitScan { candidates: Vec::new(), dropped: Vec::new() };
        for commit in log::read(&self.from, most)? {
            match candidate::ruled_out(&commit) {
                Some(reason) => scan.dropped.push((commit, reason.into())),
                None => scan.candidates.push(commit),
            }
        }
        if log::is_shallow(&self.from)? {
            self.runner.warn("this clone is shallow; `git fetch --unshallow` brings the older commits");
        }
        Ok(scan)
    }

    /// Tries the candidates, `width` at a time, until `limit` of them have given tasks.
    pub fn mine(
        &self,
        scan: CommitScan,
        limit: usize,
        width: usize,
        listener: Listener<'_>,
    ) -> Result<MinedTasks, Halt> {
        if !scan.candidates.is_empty() {
            self.try_command()?;
        }
        let mut results = OrderedResults {
            ahead: BTreeMap::new(),
            settled: 0,
            kept: Vec::new(),
            dropped: scan.dropped,
            limit,
            halt: None,
            cancel: self.cancel.clone(),
            listener,
        };
        let mut waiting = scan.candidates.into_iter().enumerate();
        let next = |results: &mut OrderedResults<'_>| Ok::<_, Halt>(waiting.next().filter(|_| !results.is_over()));
        let work = |(index, commit): (usize, Commit)| {
            let outcome = candidate::examine(self, &commit);
            self.say(&commit.short(), Activity::Done);
            Ok((index, commit, outcome))
        };
        pool::run(width, &mut results, next, work, |results, (index, commit, outcome)| {
            results.add(index, commit, outcome);
            Ok(())
        })?;
        Ok(results.into_tasks())
    }

    /// A mistyped command would otherwise fail on every commit, slowly, and look like their fault.
    fn try_command(&self) -> Result<(), Halt> {
        self.say("", Activity::Doing("running the tests on today's files"));
        let request = self.request(Task::default());
        let mut workspace = self.runner.workspace_handle(&request, self.runner.starting_files(&request)?)?;
        let done = workspace.run(&self.test, &Patch::default(), self.timeout);
        self.say("", Activity::Done);
        let done = done?;
        let account =
            format!("on today's files the test command {}:\n{}", done.exit, text::excerpt(&done.stdout, 1500));
        match done.exit {
            Exit::Code(0) => {}
            Exit::Code(126 | 127) | Exit::NotStarted(_) => {
                let advice = "Check --test. Where the tests need something installed, name that in workspace.setup.";
                return Err(Error::input(format!("{}\n{advice}", account.trim_end())).into());
            }
            _ => self.runner.warn(account.trim_end()),
        }
        Ok(())
    }

    fn request(&self, task: Task) -> RunRequest {
        RunRequest { cancel: Some(self.cancel.clone()), ..RunRequest::new(self.harness.clone(), task) }
    }

    fn say(&self, label: &str, activity: Activity<'_>) {
        self.runner.progress().show("", label, activity);
    }
}

type Outcome = Result<Kept, OrRefused<Dropped, Halt>>;

/// Takes results in the order of the history, so that the number of workers changes nothing but the time.
struct OrderedResults<'a> {
    /// Results that have overtaken an earlier candidate's.
    ahead: BTreeMap<usize, (Commit, Result<Kept, Dropped>)>,
    settled: usize,
    kept: Vec<(Commit, Kept)>,
    dropped: Vec<(Commit, Dropped)>,
    limit: usize,
    halt: Option<Halt>,
    cancel: Cancel,
    listener: Listener<'a>,
}

impl OrderedResults<'_> {
    fn is_full(&self) -> bool {
        self.kept.len() >= self.limit
    }

    fn settle(&mut self, commit: Commit, outcome: Result<Kept, Dropped>) {
        (self.listener)(&commit, outcome.as_ref().map(|kept| &kept.task));
        self.settled += 1;
        match outcome {
            Ok(kept) => self.kept.push((commit, kept)),
            Err(dropped) => self.dropped.push((commit, dropped)),
        }
    }

    fn into_tasks(mut self) -> MinedTasks {
        while let Some((_, (commit, outcome))) = self.ahead.pop_first().filter(|_| !self.is_full()) {
            self.settle(commit, outcome);
        }
        // Where it ended early, the counts speak of the commits down to the last one tried.
        let is_whole = self.halt.is_none() && !self.is_full();
        let tried = self.dropped.iter().filter(|(commit, _)| candidate::ruled_out(commit).is_none());
        let oldest = tried.map(|(commit, _)| commit.age).chain(self.kept.iter().map(|(commit, _)| commit.age)).max();
        self.dropped.retain(|(commit, _)| is_whole || Some(commit.age) <= oldest);
        self.dropped.sort_by_key(|(commit, _)| commit.age);
        let mut dropped: BTreeMap<DropReason, Vec<_>> = BTreeMap::new();
        for (commit, why) in self.dropped {
            dropped.entry(why.reason).or_default().push((commit, why));
        }
        let (mut tasks, fingerprints): (Vec<Task>, Vec<_>) =
            self.kept.into_iter().map(|(_, kept)| (kept.task, kept.fingerprint)).unzip();
        groups::assign(&mut tasks, &fingerprints);
        MinedTasks { tasks, dropped, halt: self.halt }
    }

    fn is_over(&self) -> bool {
        self.is_full() || self.halt.is_some()
    }

    fn add(&mut self, index: usize, commit: Commit, outcome: Outcome) {
        match outcome {
            Ok(kept) => drop(self.ahead.insert(index, (commit, Ok(kept)))),
            Err(OrRefused::Refused(dropped)) => drop(self.ahead.insert(index, (commit, Err(dropped)))),
            Err(_) if self.is_full() => {}
            Err(OrRefused::Failed(halt)) => drop(self.halt.get_or_insert(halt)),
        }
        while let Some((commit, outcome)) = self.ahead.remove(&self.settled).filter(|_| !self.is_full()) {
            self.settle(commit, outcome);
        }
        if self.is_over() {
            self.cancel.end(Halt::Interrupted);
        }
    }
}
