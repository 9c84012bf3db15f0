//! What a run hides of its prompts and replies, and what it must not change.

use pipe_host::text;

use super::RunContext;
use super::prompt::Prompt;
use super::steps::AgentCall;

/// A prompt as it is stored and shown. The agent gets the signal as it was written.
pub(super) fn redacted(context: &RunContext<'_>, prompt: &Prompt) -> Prompt {
    prompt.map_parts(|part| context.session.environment.secrets.redact(part).into_owned())
}

/// A stored prompt, with each part that `fresh` has too as it was before it was redacted.
pub(super) fn unredacted(context: &RunContext<'_>, stored: &Prompt, fresh: &Prompt) -> Prompt {
    stored.map_parts(|part| {
        let mut originals = fresh.parts.iter().map(|part| fresh.part(part));
        originals
            .find(|original| context.session.environment.secrets.redact(original) == part)
            .unwrap_or(part)
            .to_owned()
    })
}

/// A reply that `output:` writes to a file is the artifact: it stays as it is, or fails its attempt. Any other
/// loses this machine's secrets and its colours before a gate reads it.
pub(super) fn screen_reply(context: &RunContext<'_>, call: &mut AgentCall) {
    let secrets = context.session.environment.secrets.without_shapes();
    if context.harness().spec.stages.answer.output.is_none() {
        call.output = secrets.redact(&text::plain(&call.output)).into_owned();
    } else if let Some(name) = secrets.found_in(call.output.as_bytes()) {
        call.failure = Some(format!("Your reply holds the value of the secret {name}, which no artifact may."));
        call.output = secrets.redact(&call.output).into_owned();
    }
}
