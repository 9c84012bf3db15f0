//! Tasks made by breaking today's source: a function loses its body, or an old change is undone.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pipe_engine::checks::{Checks, Declared};
use pipe_engine::progress::Activity;
use pipe_engine::tasks::Task;
use pipe_host::files::{Blobs, Hash, LARGEST_TEXT, Mode, Patch, RelPath, Tree, changed_lines, rebase};
use pipe_host::git::{Base, snapshot_at};
use pipe_host::process::{Exit, Finished};
use pipe_host::{Error, Halt, OrRefused, Result, text};

use super::candidate::{Kept, refused, task_id};
use super::changes::{self, Changes, Kind};
use super::functions::{self, Function};
use super::groups::Fingerprint;
use super::{Commit, DropReason, Dropped, Miner, log, signal};

const COMMITS: usize = 500;
const MOST_UNDONE_LINES: usize = 100;
/// Code there is seldom what the tests are about.
const SIDE_FOLDERS: &str =
    "bench benches benchmark benchmarks doc docs example examples fuzz node_modules scripts vendor";

#[derive(Debug, Clone)]
pub enum Mutation {
    Removal(RelPath, Function),
    Undo(Commit),
}

/// The files that are broken, on which the tests pass.
pub struct Original {
    /// The commit that has them, if one does. A task with a base stays valid as the project moves on.
    base: Option<String>,
    files: Tree,
    timeout: Duration,
}

impl Original {
    pub fn find(miner: &Miner) -> Result<Self, Halt> {
        let (blobs, closed) = (miner.runner.record(), miner.harness.answer_files());
        let mut bases = vec![None];
        if let Some(Base { commit, .. }) = Base::find(&miner.from, None)? {
            let uncommitted =
                snapshot_at(&miner.from, &commit, &closed, blobs)?.diff(&miner.runner.today(&miner.harness, &closed)?);
            if uncommitted
                .0
                .iter()
                .all(|(path, change)| change.before.is_none() || functions::stub(path.as_str()).is_none())
            {
                bases.insert(0, Some(commit));
            }
        }
        let mut said = String::new();
        for base in bases {
            miner.say("", Activity::Doing("running the tests on today's files"));
            let files = miner.runner.starting_files(&miner.request(Task { base: base.clone(), ..Task::default() }))?;
            let (mut original, began) = (Self { base, files, timeout: miner.timeout }, Instant::now());
            let done = original.test(miner, &Patch::default());
            miner.say("", Activity::Done);
            let done = done?;
            if done.exit.succeeded() {
                original.timeout = miner.limit_after(began.elapsed());
                return Ok(original);
            }
            said = format!("{}:\n{}", done.exit, text::excerpt(done.stdout.trim_end(), 1500));
        }
        Err(Error::input(format!("the tests must pass before anything is broken, and the test command {said}")).into())
    }

    fn test(&self, miner: &Miner, patch: &Patch) -> Result<Finished, Halt> {
        let request = miner.request(Task { base: self.base.clone(), ..Task::default() });
        miner.runner.workspace_handle(&request, self.files.clone())?.run(&miner.quick_test(), patch, self.timeout)
    }

    /// In an order that is always the same, and spreads any first few over the project.
    pub fn mutations(&self, miner: &Miner) -> Result<Vec<Mutation>> {
        let (blobs, mut all) = (miner.runner.record(), Vec::new());
        for (path, entry) in
            self.files.iter().filter(|(path, entry)| is_open(path.as_str()) && entry.mode != Mode::Link)
        {
            let bytes = (blobs.size(entry.hash)? <= LARGEST_TEXT).then(|| blobs.get(entry.hash)).transpose()?;
            let source = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
            all.extend(
                functions::of(path.as_str(), &source)
                    .into_iter()
                    .map(|function| Mutation::Removal(path.clone(), function)),
            );
        }
        if Base::find(&miner.from, None)?.is_some() {
            let commits = log::read(&miner.from, COMMITS)?.into_iter().filter(|commit| commit.parents.len() == 1);
            all.extend(commits.filter(|commit| commit.paths.iter().any(|path| is_open(path))).map(Mutation::Undo));
        }
        all.sort_by_cached_key(|mutation| Hash::of(mutation.describe().as_bytes()));
        Ok(all)
    }
}

fn is_open(path: &str) -> bool {
    let is_aside = path.split('/').any(|folder| SIDE_FOLDERS.split(' ').any(|side| side == folder));
    changes::kind(path) == Kind::Source && functions::stub(path).is_some() && !is_aside
}

impl Mutation {
    /// Safe to print.
    pub fn describe(&self) -> String {
        match self {
            Self::Removal(path, function) => {
                text::headline(&format!("{path} without the body of {}", function.name), 120)
            }
            Self::Undo(commit) => format!("{} undone, {}", commit.short(), commit.subject()),
        }
    }

    pub(super) fn examine(&self, miner: &Miner, original: &Original) -> Result<Kept, OrRefused<Dropped, Halt>> {
        miner.cancel.check()?;
        let blobs = miner.runner.record();
        let (mut kept, culprit) = match self {
            Self::Removal(path, function) => (removal(original, path, function, blobs)?, Some(&function.name)),
            Self::Undo(commit) => (undo(miner, original, commit)?, None),
        };
        (kept.task.base, kept.task.check) = (original.base.clone(), Some(miner.test.clone()));
        let broken = miner.runner.starting_files(&miner.request(kept.task.clone()))?;
        let (rules, fix) = (&miner.harness.spec.workspace, broken.diff(&original.files));
        let declared = Declared {
            protect: rules.protect.as_deref(),
            allow: &rules.allow,
            commands: &[&miner.test],
            ..Declared::default()
        };
        if Checks::new(declared, &broken, blobs)?.split(&fix, blobs)?.source != fix {
            return Err(refused(DropReason::Protected));
        }
        let patch = original.files.diff(&broken);
        for reason in [DropReason::Unnoticed, DropReason::Flaky] {
            miner.say(&self.describe(), Activity::Doing("running the tests"));
            let done = original.test(miner, &patch)?;
            match done.exit {
                Exit::TimedOut(_) => return Err(refused(DropReason::TimedOut)),
                Exit::Code(0) => return Err(refused(reason)),
                // A failure that names the stub is no matter of luck.
                _ if culprit.is_some()
                    && ["not implemented", "NotImplemented"].iter().any(|sign| done.stdout.contains(sign)) =>
                {
                    break;
                }
                _ => {}
            }
        }
        Ok(kept)
    }
}

fn read(files: &Tree, path: &RelPath, blobs: &dyn Blobs) -> Result<String> {
    let bytes = files.get(path.as_str()).map(|entry| blobs.get(entry.hash)).transpose()?;
    Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
}

fn removal(original: &Original, path: &RelPath, Function { name, body }: &Function, blobs: &dyn Blobs) -> Result<Kept> {
    let mut source = read(&original.files, path, blobs)?;
    let (line, removed) = (source[..body.start].matches('\n').count() + 1, source[body.clone()].to_owned());
    source.replace_range(body.clone(), functions::stub(path.as_str()).unwrap_or_default());
    let signal = format!(
        "`{name}` in {path} is not implemented (line {line}), and tests fail for that. Write it, so that it does what its \
         documentation, its callers and the tests expect."
    );
    let id = format!("x-{}", Hash::of_json(&(path, name, line, &removed)).short());
    let task = Task { id: Some(id), files: [(path.clone(), source)].into(), ..Task::from_signal(&signal) };
    Ok(Kept { task, fingerprint: Fingerprint::of_lines(&signal, removed.lines()) })
}

fn undo(miner: &Miner, original: &Original, commit: &Commit) -> Result<Kept, OrRefused<Dropped, Halt>> {
    let (blobs, closed) = (miner.runner.record(), miner.harness.answer_files());
    let [before, after] = [&commit.parents[0], &commit.id].map(|id| snapshot_at(&miner.from, id, &closed, blobs));
    let (before, after) = (before?, after?);
    let changes = Changes::parted(before.diff(&after), blobs)?;
    let mut fix = changes.fix.clone();
    fix.0.retain(|path, _| is_open(path.as_str()));
    if changed_lines(&fix, blobs)? > MOST_UNDONE_LINES {
        return Err(refused(DropReason::TooLarge));
    }
    let (undoing, conflicts) = rebase(&before.patched(&fix).diff(&before), &original.files, blobs)?;
    if undoing.is_empty() || !conflicts.is_empty() || undoing.0.values().any(|change| change.after.is_none()) {
        return Err(refused(DropReason::MovedOn));
    }
    let added = Vec::from_iter(changes.sources.iter().flat_map(|edit| edit.added()));
    let asked = signal::from_message(&commit.message, &added).ok_or_else(|| refused(DropReason::Vague))?;
    let broken = original.files.patched(&undoing);
    let files = undoing
        .0
        .keys()
        .map(|path| Ok((path.clone(), read(&broken, path, blobs)?)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    // The task that `pipe tasks mine` makes of the commit is a near copy.
    let (id, group) = (task_id(commit).replacen('m', "u", 1), Some(task_id(commit)));
    let task = Task {
        id: Some(id),
        group,
        files,
        ..Task::from_signal(format!("{asked}\n\nSome tests fail for want of this."))
    };
    Ok(Kept { task, fingerprint: Fingerprint::of_lines(&asked, added.into_iter()) })
}
