//! `custom`: blocks of the user's own. Each is a command that gets one JSON object and may print one.

use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Briefing, FinishedRun, Role, Section};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::gate::{Check, Gate, Review};
use pipe_engine::harness::BuildContext;
use pipe_engine::record::Status;
use pipe_engine::run::RunContext;
use pipe_engine::time::Span;
use pipe_host::files::Patch;
use pipe_host::process::Command;
use pipe_host::{Error, Halt, Result, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// How much of what a failed command printed goes into the run's reason.
const SHOWN_BYTES: usize = 1000;

pub fn kind() -> BlockKind {
    BlockKind {
        name: "custom",
        role: Role::Govern,
        family: true,
        schema: CustomSettings::json_schema,
        build: Arc::new(build),
    }
}

/// A command that acts at the seams of a run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct CustomSettings {
    /// Gets one JSON object on standard input, and may print one.
    run: Option<String>,
    /// Where it is called. The default is at all three.
    seams: Option<Vec<Seam>>,
    /// Instead of `limits.gate`.
    timeout: Option<Span>,
    /// Handed to the command as they are. A search can vary them.
    settings: Map<String, Value>,
    /// True: it stays on in a search, as gates do.
    guards: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Seam {
    Brief,
    Check,
    Learn,
}

/// Unknown keys are refused, or a misspelt `passed` would pass everything.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Reply {
    text: Option<String>,
    passed: Option<bool>,
}

struct Custom {
    name: String,
    settings: CustomSettings,
}

/// The moment of a run at which the command is called.
struct Moment<'a> {
    seam: Seam,
    stage: &'a str,
    attempt: u32,
    question: &'a str,
    patch: &'a Patch,
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let settings: CustomSettings = settings::read(settings)?;
    match &settings.run {
        Some(line) => crate::not_blank(line, "run")?,
        None if context.is_on() => {
            return Err(ConfigError::at("", "the key `run` is missing: the command that the block is"));
        }
        None => {}
    }
    Ok(Arc::new(Custom { name: context.name().to_owned(), settings }))
}

impl Custom {
    fn acts_at(&self, seam: Seam) -> bool {
        self.settings.seams.as_ref().is_none_or(|seams| seams.contains(&seam))
    }

    /// Runs the command with the fields that every seam has, and `more`.
    fn call(&self, context: &RunContext<'_>, moment: &Moment<'_>, more: Value) -> Result<Reply, Halt> {
        let Moment { seam, stage, attempt, question, patch } = *moment;
        let mut input = json!({
            "seam": seam, "block": self.name, "settings": self.settings.settings, "run": context.id(), "stage": stage,
            "attempt": attempt, "signal": context.task().signal, "question": question, "task": context.task().visible(),
        });
        if let (Value::Object(input), Value::Object(more)) = (&mut input, more) {
            input.extend(more);
        }
        let command = Command::shell(self.settings.run.as_deref().unwrap_or_default()).stdin(format!("{input}\n"));
        let done = context.run_command(command, self.settings.timeout, stage, attempt, patch)?;
        let (reply, printed) = match done.exit.succeeded() {
            true => (parse(&done.stdout), &done.stdout),
            false => (Err(done.exit.to_string()), &done.stderr),
        };
        reply.map_err(|cause| {
            let (seam, printed) =
                (input["seam"].as_str().unwrap_or_default(), text::excerpt(printed.trim(), SHOWN_BYTES));
            Error::input(format!("the block `{}` failed at {seam}: it {cause}\n{printed}", self.name).trim_end()).into()
        })
    }
}

fn parse(printed: &str) -> Result<Reply, String> {
    let printed = printed.trim_start_matches('\u{feff}').trim();
    match printed.chars().next() {
        None => Ok(Reply::default()),
        Some('{') => serde_json::from_str(printed).map_err(|cause| format!("printed no valid reply ({cause})")),
        Some(_) => Err("printed something other than one JSON object; logs belong on standard error".into()),
    }
}

fn artifact(context: &RunContext<'_>, reply: Option<&str>, patch: &Patch) -> Result<Value> {
    let diff = pipe_host::files::diff(patch, context.record())?;
    Ok(json!({"output": reply, "changed": patch.paths(), "diff": String::from_utf8_lossy(&diff)}))
}

impl Block for Custom {
    fn commands(&self) -> Vec<&str> {
        Vec::from_iter(self.settings.run.as_deref())
    }

    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        if !self.acts_at(Seam::Brief) {
            return Ok(Vec::new());
        }
        let Briefing { stage, attempt, question, .. } = *briefing;
        let feedback = briefing.feedback.map(|last| last.feedback.as_str());
        let moment = Moment { seam: Seam::Brief, stage, attempt, question, patch: &Patch::default() };
        let reply = self.call(context, &moment, json!({"feedback": feedback}))?;
        Ok(Vec::from_iter(reply.text.map(|text| Section::new(&self.name, text))))
    }

    fn check(&self, context: &RunContext<'_>, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        if review.gate != Gate::G2 || !self.acts_at(Seam::Check) {
            return Ok(Vec::new());
        }
        let Review { attempt, question, text, patch, .. } = *review;
        let moment = Moment { seam: Seam::Check, stage: context.answer_stage(), attempt, question, patch };
        let Reply { text, passed } = self.call(context, &moment, artifact(context, Some(text), patch)?)?;
        let text = text.unwrap_or_default();
        Ok(Vec::from_iter(passed.map(|passed| Check::new(&self.name, if passed { Ok(text) } else { Err(text) }))))
    }

    fn learns(&self) -> bool {
        self.acts_at(Seam::Learn)
    }

    fn learn(&self, context: &RunContext<'_>, finished: &FinishedRun<'_>) -> Result<(), Halt> {
        let FinishedRun { report, question, patch, .. } = *finished;
        if report.status == Status::Skipped {
            return Ok(());
        }
        let mut more = artifact(context, report.output.as_deref(), patch)?;
        (more["status"], more["reason"]) = (json!(report.status), json!(report.reason));
        let moment =
            Moment { seam: Seam::Learn, stage: context.answer_stage(), attempt: report.attempts, question, patch };
        self.call(context, &moment, more).map(drop)
    }

    fn guards(&self) -> bool {
        self.settings.guards
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_nothing_or_one_object_of_known_keys() {
        assert_eq!(parse(" \r\n"), Ok(Reply::default()));
        assert_eq!(parse("\u{feff}{\r\n\"passed\": false}\r\n"), Ok(Reply { text: None, passed: Some(false) }));
        for nonsense in
            ["ok", "[]", "null", "{", "{}{}", r#"{"pased": false}"#, r#"{"passed": "no"}"#, r#"{"text": 1}"#]
        {
            assert!(parse(nonsense).is_err(), "{nonsense}");
        }
    }
}
