//! From one commit to a task that has been shown to be fair.

use std::time::{Duration, Instant};

use pipe_engine::checks::{Checks, Declared};
use pipe_engine::criteria::scripts::{Script, scripts};
use pipe_engine::progress::Activity;
use pipe_engine::tasks::Task;
use pipe_host::files::{Blobs, Hash, Patch, Tree};
use pipe_host::process::Exit;
use pipe_host::{Error, Halt, OrRefused, Refusable, Result, text};

use super::changes::{self, Changes, Kind};
use super::groups::Fingerprint;
use super::{Commit, DropReason, Dropped, Miner, names, signal};

/// How much of a failed run's output is kept.
const OUTPUT_BYTES: usize = 1500;

pub struct Kept {
    pub task: Task,
    pub fingerprint: Fingerprint,
}

/// What can be said from a commit's parents and file names alone.
pub fn ruled_out(commit: &Commit) -> Option<DropReason> {
    match commit.parents.len() {
        0 => Some(DropReason::NoParent),
        2.. => Some(DropReason::Merge),
        _ if commit.paths.iter().all(|path| changes::kind(path) != Kind::Source) => Some(DropReason::NoSource),
        _ if !commit.paths.iter().any(|path| changes::may_hold_tests(path)) => Some(DropReason::NoTests),
        _ => None,
    }
}

pub fn examine(miner: &Miner, commit: &Commit) -> Result<Kept, OrRefused<Dropped, Halt>> {
    miner.cancel.check()?;
    let Some(parent) = commit.parents.first() else { return Err(refused(DropReason::NoParent)) };
    let (blobs, closed) = (miner.runner.record(), miner.harness.answer_files());
    let [before, after] = [parent, &commit.id].map(|id| pipe_host::git::snapshot_at(&miner.from, id, &closed, blobs));
    let (before, after) = (before?, after?);
    let changes = Changes::of(before.diff(&after), blobs).on_refusal(|reason| Err(refused(reason)))?;
    let added: Vec<&str> = changes.sources.iter().flat_map(|edit| edit.added()).collect();
    let Some(signal_text) = signal::from_message(&commit.message, &added) else {
        return Err(refused(DropReason::Vague));
    };
    let mut task = Task {
        id: Some(task_id(commit)),
        base: Some(parent.clone()),
        check: Some(miner.test.clone()),
        hidden: changes.hidden.clone(),
        ..Task::from_signal(names::append(&signal_text, &changes))
    };
    bring_scripts(miner, &mut task, [&before, &after])?;
    let fingerprint = Fingerprint::of(&signal_text, &changes);
    if prove(miner, &commit.short(), &task, changes.fix)? == OldTests::Fail {
        let changed = changes.tests.iter().filter(|edit| edit.before.is_some());
        task.allow = changed.map(|edit| globset::escape(&edit.path)).collect();
        task.signal += "\n\nThis changes behaviour: update the existing tests that expect the old one.";
    }
    Ok(Kept { task, fingerprint })
}

/// Agents are given the id, and could look up the commit's own.
pub fn task_id(commit: &Commit) -> String {
    format!("m-{}", Hash::of(commit.id.as_bytes()).short())
}

/// How the tests as they stood do after the fix.
#[derive(PartialEq)]
enum OldTests {
    Pass,
    Fail,
}

/// A script that the test command runs may be newer than the commit.
fn bring_scripts(miner: &Miner, task: &mut Task, then: [&Tree; 2]) -> Result<()> {
    let today = miner.runner.today(&miner.harness, &miner.harness.answer_files())?;
    for script in scripts(&miner.test) {
        if let Script::InWorkspace(path) = script
            && then.iter().all(|tree| !tree.contains(path.as_str()))
            && let Some(entry) = today.get(path.as_str())
            && let Ok(text) = String::from_utf8(miner.runner.record().get(entry.hash)?)
        {
            task.files.insert(path, text);
        }
    }
    Ok(())
}

/// Runs the tests as a run of the task would: on its starting files, with no more of the fix than an agent could keep.
fn prove(miner: &Miner, label: &str, task: &Task, fix: Patch) -> Result<OldTests, OrRefused<Dropped, Halt>> {
    let (request, blobs) = (miner.request(task.clone()), miner.runner.record());
    let (start, rules) = (miner.runner.starting_files(&request)?, &miner.harness.spec.workspace);
    let declared = Declared {
        protect: rules.protect.as_deref(),
        allow: &rules.allow,
        commands: &[&miner.test],
        ..Declared::default()
    };
    let fixed = start.patched(&Checks::new(declared, &start, blobs)?.split(&fix, blobs)?.source);
    let [after, before] = [&fixed, &start]
        .map(|files| task.with_hidden(&start, files, blobs).on_refusal(|cause| Err(Error::machine(cause))));
    let (after, before) = (after?, before?);
    let mut workspace = miner.runner.workspace_handle(&request, start.clone())?;
    // An old commit's dependencies may no longer install.
    if let Some(output) = workspace.try_setup()? {
        return Err(OrRefused::Refused(Dropped { reason: DropReason::SetupFails, output }));
    }
    // Like runs follow each other, which spares builds and catches a test that fails every other time.
    let runs = [
        ("new tests, after the fix", &after, true, DropReason::FailsAfter),
        ("new tests, after the fix, again", &after, true, DropReason::Flaky),
        ("new tests, before the fix", &before, false, DropReason::PassesBefore),
        ("new tests, before the fix, again", &before, false, DropReason::Flaky),
    ];
    let mut longest = Duration::ZERO;
    for (doing, files, must_pass, reason) in runs {
        miner.say(label, Activity::Doing(doing));
        let limit = if must_pass { miner.timeout } else { miner.limit_after(longest) };
        let began = Instant::now();
        let done = workspace.run(&miner.quick_test(), &start.diff(files), limit)?;
        longest = longest.max(began.elapsed());
        if matches!(done.exit, Exit::TimedOut(_)) {
            return Err(refused(DropReason::TimedOut));
        } else if done.exit.succeeded() != must_pass {
            let output = if must_pass { text::excerpt(&done.stdout, OUTPUT_BYTES).into_owned() } else { String::new() };
            return Err(OrRefused::Refused(Dropped { reason, output }));
        }
    }
    miner.say(label, Activity::Doing("old tests, after the fix"));
    let passes = workspace.run(&miner.quick_test(), &start.diff(&fixed), miner.timeout)?.exit.succeeded();
    Ok(if passes { OldTests::Pass } else { OldTests::Fail })
}

pub fn refused(reason: DropReason) -> OrRefused<Dropped, Halt> {
    OrRefused::Refused(reason.into())
}
