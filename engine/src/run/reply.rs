//! A person's reply to a run: an answer to its question, or a request for changes.

use pipe_host::files::{diff, rebase};
use pipe_host::{Error, Result, text};

use super::{Outcome, Pending, RunRequest, Runner};
use crate::block::Section;
use crate::gate::Decision;
use crate::record::{Draft, Kind, Record, Report, StoredRun};

const CONFLICT_BYTES: usize = 30_000;

/// Goes on with a run that waits. For one that has ended, starts a new run from its artifact.
pub fn reply(runner: &Runner, run: &StoredRun, words: &str) -> Result<Outcome> {
    check_reply(runner.record(), run, words)?;
    if let Some(pending) = Pending::of(runner.record(), run)? {
        return pending.decide(runner, run, &Decision::by_this_user(Some(words.to_owned())));
    }
    let request = runner.request_like(run)?;
    runner.record().sealed().require_secrets(run.inputs.task)?;
    runner.validate(&request.harness, [&request.task])?;
    let (patch, conflicts) = rebase(&run.artifact, &runner.starting_files(&request)?, runner.record())?;
    let conflicts = String::from_utf8_lossy(&diff(&conflicts, runner.record())?).into_owned();
    let mut requests = run.inputs.draft.iter().flat_map(|draft| draft.requests.clone()).collect::<Vec<_>>();
    let secrets = request.harness.secrets();
    requests.push(secrets.redact(words.trim()).into_owned());
    let draft = Draft {
        of: run.report.id.clone(),
        patch,
        conflicts: secrets.redact(&text::excerpt(&conflicts, CONFLICT_BYTES)).into_owned(),
        requests,
    };
    runner.run(RunRequest { draft: Some(draft), ..request })
}

/// Fails where the run takes no reply.
pub fn check_reply(record: &Record, run: &StoredRun, words: &str) -> Result<()> {
    let Report { id, status, .. } = &run.report;
    if words.trim().is_empty() {
        return Err(Error::input("the reply is empty"));
    }
    crate::tasks::check_signal(words)?;
    if Pending::of(record, run)?.is_some() {
        Ok(())
    } else if run.kind != Kind::Real {
        Err(Error::input(format!("run {id} is a trial or a part of another run, and takes no reply")))
    } else if !status.is_final() {
        Err(Error::input(format!("run {id} is {status}: it takes a reply once it has ended, or asks something")))
    } else if let Some(later) = record.runs().replacement_of(id)? {
        Err(Error::input(format!("run {later} has replaced run {id}: reply to that one")))
    } else {
        Ok(())
    }
}

/// What the agent is told of the work that it goes on from.
pub(super) fn section(draft: &Draft) -> Section {
    let mut said = String::new();
    if !draft.patch.is_empty() {
        said += &format!(
            "The files already hold earlier work on this task: {}.\n\n",
            text::excerpt(&draft.patch.paths().join(", "), 2000)
        );
    }
    if !draft.conflicts.is_empty() {
        let patch = draft.conflicts.trim_end().replace('\n', "\n    ");
        said += &format!(
            "These earlier changes no longer apply, as the files have moved on. Make them again:\n\n    {patch}\n\n"
        );
    }
    said += &format!("A person has reviewed the work, and asks:\n\n{}", draft.requests.join("\n\nAnd later:\n\n"));
    Section::new("Review", said)
}
