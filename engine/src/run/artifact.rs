//! Making an artifact of what an agent has changed and replied.

use pipe_host::files::{Blobs, Change, Entry, Mode, Patch, RelPath};
use pipe_host::{Error, Halt, OrRefused};

use super::steps::AgentCall;
use super::{RunContext, redact};

/// What stands of `changes`, and the paths of what does not. After a green baseline, changed checks stand until a
/// person has seen them.
pub(super) fn artifact_of(context: &RunContext<'_>, changes: &Patch) -> Result<(Patch, Vec<String>), Error> {
    let is_green = context.baseline.as_deref().is_some_and(|baseline| baseline.is_green());
    Ok(context.session.environment.checks.split(changes, context.record())?.into_artifact(is_green))
}

/// Where G2 runs commands on a folder, a reply alone is none.
pub(super) fn is_artifact(context: &RunContext<'_>, patch: &Patch, reply: &str) -> bool {
    !patch.is_empty() || context.baseline.as_deref().is_none() && !reply.trim().is_empty()
}

/// From a last line `QUESTION: TEXT`, which may be in bold.
fn question_in(reply: &str) -> Option<&str> {
    let last = reply.trim_end().lines().last()?.trim_start_matches(['*', ' ']);
    Some(last.strip_prefix("QUESTION:")?.trim_matches(['*', ' '])).filter(|question| !question.is_empty())
}

/// Adds the workspace's changes to an answer's call, and fails the call where they make no artifact.
pub(super) fn collect_artifact(context: &RunContext<'_>, call: &mut AgentCall, earlier: &Patch) -> Result<(), Halt> {
    let spec = &context.harness().spec.stages.answer;
    redact::screen_reply(context, call);
    match context.scan() {
        Ok(changes) => (call.patch, call.discarded) = artifact_of(context, &changes)?,
        Err(OrRefused::Failed(halt)) => return Err(halt),
        Err(OrRefused::Refused(error)) => {
            let failures: Vec<String> = call.failure.take().into_iter().chain([error]).collect();
            call.failure = Some(format!("{}\nAll changes of this attempt were dropped.", failures.join("\n")));
            call.patch = earlier.clone();
        }
    }
    call.warnings = context.scan_notes();
    let can_ask = context.session.request.attended && call.patch == *earlier && call.discarded.is_empty();
    if let Some(question) = question_in(&call.output).filter(|_| can_ask && call.failure.is_none()) {
        call.question = Some(context.redact(question));
        return Ok(());
    }
    let draft =
        context.session.request.draft.as_ref().filter(|draft| !draft.patch.is_empty() && draft.patch == call.patch);
    call.warnings.extend(draft.map(|_| "The earlier work is as it was: the review has changed nothing.".to_owned()));
    let replied = !call.output.trim().is_empty();
    if let Some(path) = spec.output.as_deref().filter(|_| replied && call.failure.is_none()) {
        let (path, hash) = (RelPath::new(path).map_err(Error::input)?, context.record().put(call.output.as_bytes())?);
        let before = context.start().get(path.as_str());
        let after = Some(Entry {
            mode: before.map(|entry| entry.mode).filter(|mode| *mode != Mode::Link).unwrap_or(Mode::File),
            hash,
        });
        call.patch.0.remove(&path);
        call.patch.0.extend((before != after).then_some((path, Change { before, after })));
    }
    if call.failure.is_none() && !spec.allow_empty && !is_artifact(context, &call.patch, &call.output) {
        let failure = match (&context.baseline, call.discarded.is_empty()) {
            (None, _) => "the agent gave no reply and changed no file",
            (Some(_), true) => "the agent changed no file, so the gates had nothing to judge",
            (Some(_), false) => "the agent changed only existing checks or protected files",
        };
        call.failure = Some(failure.into());
    }
    Ok(())
}
