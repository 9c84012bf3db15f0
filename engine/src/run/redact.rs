//! What a run hides of its prompts and replies, and what it must not change.

use super::RunContext;
use super::prompt::Prompt;
use super::steps::{AgentCall, Part};
use pipe_host::text;

impl Prompt {
    fn part(&self, part: &Part) -> &str {
        self.text.get(part.start..part.end).unwrap_or_default()
    }

    /// The prompt with each part changed, and the parts' places moved to fit.
    fn map_parts(&self, change: impl Fn(&str) -> String) -> Self {
        let (mut changed, mut done) = (Self::default(), 0);
        for part in &self.parts {
            changed.text += self.text.get(done..part.start).unwrap_or_default();
            let start = changed.text.len();
            changed.text += &change(self.part(part));
            changed.parts.push(Part { start, end: changed.text.len(), ..part.clone() });
            done = part.end;
        }
        changed.text += &change(self.text.get(done..).unwrap_or_default());
        changed
    }
}

impl RunContext<'_> {
    /// A prompt as it is stored and shown. The agent gets the signal as it was written.
    pub(super) fn redacted(&self, prompt: &Prompt) -> Prompt {
        prompt.map_parts(|part| self.session.environment.secrets.redact(part).into_owned())
    }

    /// A stored prompt, with each part that `fresh` has too as it was before it was redacted.
    pub(super) fn unredacted(&self, stored: &Prompt, fresh: &Prompt) -> Prompt {
        stored.map_parts(|part| {
            let mut originals = fresh.parts.iter().map(|part| fresh.part(part));
            originals
                .find(|original| self.session.environment.secrets.redact(original) == part)
                .unwrap_or(part)
                .to_owned()
        })
    }

    /// A reply that `output:` writes to a file is the artifact: it stays as it is, or fails its attempt. Any other
    /// loses this machine's secrets and its colours before a gate reads it.
    pub(super) fn screen_reply(&self, call: &mut AgentCall) {
        let secrets = self.session.environment.secrets.without_shapes();
        if self.harness().spec.stages.answer.output.is_none() {
            call.output = secrets.redact(&text::plain(&call.output)).into_owned();
        } else if let Some(name) = secrets.found_in(call.output.as_bytes()) {
            call.failure = Some(format!("Your reply holds the value of the secret {name}, which no artifact may."));
            call.output = secrets.redact(&call.output).into_owned();
        }
    }
}
