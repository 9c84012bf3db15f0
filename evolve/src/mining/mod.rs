//! Tasks from a repository itself: from its commits, or by breaking its source. Its tests are the check.

mod candidate;
mod changes;
mod functions;
mod groups;
pub mod log;
mod mutants;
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
use groups::Groups;
pub use log::Commit;
pub use mutants::Mutation;
use mutants::Original;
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

/// Something that may give a task.
#[derive(Debug, Clone)]
pub enum Candidate {
    Commit(Commit),
    Mutation(Mutation),
}

/// What is worth a run of the tests, in the order in which it is tried.
pub struct Candidates {
    pub open: Vec<Candidate>,
    /// The commits that their messages and file names rule out.
    ruled_out: Vec<(Commit, Dropped)>,
    original: Option<Original>,
}

#[derive(Default)]
pub struct MiningTally {
    pub kept: usize,
    pub groups: usize,
    pub dropped: BTreeMap<DropReason, Vec<(Candidate, Dropped)>>,
    /// Why it ended early. What was found until then stands.
    pub halt: Option<Halt>,
}

/// Hears of each candidate, in order: the task that it gave, or why it gave none.
pub type Listener<'a> = &'a mut dyn FnMut(&Candidate, Result<&Task, &Dropped>);

impl Candidate {
    /// Safe to print.
    pub fn describe(&self) -> String {
        match self {
            Self::Commit(commit) => format!("{} {}", commit.short(), commit.subject()),
            Self::Mutation(mutation) => mutation.describe(),
        }
    }

    /// In a word.
    pub fn name(&self) -> String {
        match self {
            Self::Commit(commit) | Self::Mutation(Mutation::Undo(commit)) => commit.short(),
            Self::Mutation(Mutation::Removal(_, function)) => text::headline(&function.name, 40),
        }
    }
}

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

    /// The test command, for when only passing or failing counts. pytest can take far longer to print hundreds of
    /// failures than to run its tests.
    fn quick_test(&self) -> String {
        format!("export PYTEST_ADDOPTS=\"${{PYTEST_ADDOPTS-}} --exitfirst\"; {}", self.test)
    }

    /// The time limit for tests on broken source, which may loop for ever, given how long they `took` to pass.
    fn limit_after(&self, took: Duration) -> Duration {
        const SLOWDOWN: u32 = 5;
        const LEAST: Duration = Duration::from_secs(20);
        (took * SLOWDOWN).max(LEAST).min(self.timeout)
    }

    /// Those among the newest `most` commits.
    pub fn commits(&self, most: usize) -> Result<Candidates, Halt> {
        let mut found = Candidates { open: Vec::new(), ruled_out: Vec::new(), original: None };
        for commit in log::read(&self.from, most)? {
            match candidate::ruled_out(&commit) {
                Some(reason) => found.ruled_out.push((commit, reason.into())),
                None => found.open.push(Candidate::Commit(commit)),
            }
        }
        if log::is_shallow(&self.from)? {
            self.runner.warn("this clone is shallow; `git fetch --unshallow` brings the older commits");
        }
        if !found.open.is_empty() {
            self.try_command()?;
        }
        Ok(found)
    }

    /// The ways to break today's source.
    pub fn mutations(&self) -> Result<Candidates, Halt> {
        let original = Original::find(self)?;
        let open = original.mutations(self)?.into_iter().map(Candidate::Mutation).collect();
        Ok(Candidates { open, ruled_out: Vec::new(), original: Some(original) })
    }

    /// Tries the candidates, `width` at a time, until `limit` of them have given tasks.
    pub fn mine(
        &self,
        candidates: Candidates,
        limit: usize,
        width: usize,
        listener: Listener<'_>,
    ) -> Result<MiningTally, Halt> {
        let Candidates { open, ruled_out, original } = candidates;
        let (ahead, groups, tally, cancel) =
            (BTreeMap::new(), Groups::default(), MiningTally::default(), self.cancel.clone());
        let mut results = OrderedResults { ahead, settled: 0, last: None, groups, tally, limit, cancel, listener };
        let mut waiting = open.into_iter().enumerate();
        let next = |results: &mut OrderedResults<'_>| Ok::<_, Halt>(waiting.next().filter(|_| !results.is_over()));
        let work = |(index, candidate): (usize, Candidate)| {
            let (label, outcome) = match (&candidate, &original) {
                (Candidate::Mutation(mutation), Some(original)) => {
                    (mutation.describe(), mutation.examine(self, original))
                }
                (Candidate::Commit(commit), _) => (commit.short(), candidate::examine(self, commit)),
                (Candidate::Mutation(_), None) => return Err(Error::machine("a mutation has nothing to break").into()),
            };
            self.say(&label, Activity::Done);
            Ok((index, candidate, outcome))
        };
        pool::run(width, &mut results, next, work, |results, (index, candidate, outcome)| {
            results.add(index, candidate, outcome);
            Ok(())
        })?;
        Ok(results.into_tally(ruled_out))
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

/// Takes results in the candidates' order, so that the number of workers changes nothing but the time.
struct OrderedResults<'a> {
    /// Results that have overtaken an earlier candidate's.
    ahead: BTreeMap<usize, (Candidate, Result<Kept, Dropped>)>,
    settled: usize,
    /// The age of the last commit that was settled.
    last: Option<usize>,
    groups: Groups,
    tally: MiningTally,
    limit: usize,
    cancel: Cancel,
    listener: Listener<'a>,
}

impl OrderedResults<'_> {
    fn is_full(&self) -> bool {
        self.tally.kept >= self.limit
    }

    fn is_over(&self) -> bool {
        self.is_full() || self.tally.halt.is_some()
    }

    fn settle(&mut self, candidate: Candidate, outcome: Result<Kept, Dropped>) {
        self.settled += 1;
        if let Candidate::Commit(commit) = &candidate {
            self.last = Some(commit.age);
        }
        match outcome {
            Ok(Kept { mut task, fingerprint }) => {
                self.tally.groups += usize::from(self.groups.place(&mut task, fingerprint));
                self.tally.kept += 1;
                (self.listener)(&candidate, Ok(&task));
            }
            Err(dropped) => {
                (self.listener)(&candidate, Err(&dropped));
                self.tally.dropped.entry(dropped.reason).or_default().push((candidate, dropped));
            }
        }
    }

    fn add(&mut self, index: usize, candidate: Candidate, outcome: Outcome) {
        match outcome {
            Ok(kept) => drop(self.ahead.insert(index, (candidate, Ok(kept)))),
            Err(OrRefused::Refused(dropped)) => drop(self.ahead.insert(index, (candidate, Err(dropped)))),
            Err(_) if self.is_full() => {}
            Err(OrRefused::Failed(halt)) => drop(self.tally.halt.get_or_insert(halt)),
        }
        while let Some((candidate, outcome)) = self.ahead.remove(&self.settled).filter(|_| !self.is_full()) {
            self.settle(candidate, outcome);
        }
        if self.is_over() {
            self.cancel.end(Halt::Interrupted);
        }
    }

    fn into_tally(mut self, ruled_out: Vec<(Commit, Dropped)>) -> MiningTally {
        while let Some((_, (candidate, outcome))) = self.ahead.pop_first().filter(|_| !self.is_full()) {
            self.settle(candidate, outcome);
        }
        // Where it ended early, the counts speak of the commits down to the last one tried.
        let is_whole = !self.is_over();
        for (commit, why) in ruled_out.into_iter().filter(|(commit, _)| is_whole || Some(commit.age) <= self.last) {
            self.tally.dropped.entry(why.reason).or_default().push((Candidate::Commit(commit), why));
        }
        self.tally
    }
}
