//! `command`: any program that reads a prompt and prints a reply.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use pipe_engine::agent::{Access, Agent, AgentKind, Call, Event, Failure, Usage, User};
use pipe_engine::config::{ConfigError, settings};
use pipe_host::process::{Command, Exit};
use pipe_host::text;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub const KIND: AgentKind = AgentKind { name: "command", schema: CommandAgent::json_schema, build };

/// `EX_TEMPFAIL` of sysexits.h.
const TRY_LATER: i32 = 75;
const ERRORS_BYTES: usize = 4000;
const USAGE_FILE_BYTES: u64 = 64 << 10;

/// A command that gets the prompt on standard input and prints its reply.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CommandAgent {
    /// Goes to `sh -c`, in the workspace.
    run: String,
}

fn build(settings: &Value, _: &Path) -> Result<Arc<dyn Agent>, ConfigError> {
    let agent: CommandAgent = settings::read(settings)?;
    if agent.run.trim().is_empty() {
        return Err(ConfigError::at("run", "the command is empty"));
    }
    Ok(Arc::new(agent))
}

impl Agent for CommandAgent {
    fn call(&self, call: &Call<'_>) -> Result<String, Failure> {
        let usage_file = call.scratch.join("pipe-usage.json");
        let mut shell = call.shell.clone();
        shell.set("PIPE_USAGE_FILE", &usage_file);
        let done = shell.run(Command::shell(&self.run).stdin(call.prompt), call.limit);
        let usage = read_usage(&usage_file).map(|usage| call.used(usage));
        let done = done?;
        let errors = text::excerpt(done.stderr.trim(), ERRORS_BYTES);
        if !errors.is_empty() {
            call.report(Event::Notice { text: done.stderr.clone() });
        }
        if !done.exit.succeeded() && !done.stdout.is_empty() {
            call.report(Event::Message { text: done.stdout.clone() });
        }
        let reason = format!("the agent {}{}{errors}", done.exit, if errors.is_empty() { "" } else { ": " });
        match done.exit {
            // Taken as nothing, a broken report would let the agent spend past every limit.
            Exit::Code(0) => usage.map(|()| done.stdout).map_err(Failure::Hard),
            Exit::Code(TRY_LATER) => Err(Failure::Passing { reason, retry_after: None }),
            Exit::Code(126 | 127) | Exit::NotStarted(_) => Err(Failure::Hard(reason)),
            _ => Err(Failure::Attempt(reason)),
        }
    }

    fn access(&self, user: &User) -> Access {
        crate::access::common(user)
    }

    fn commands(&self) -> Vec<&str> {
        vec![&self.run]
    }
}

fn read_usage(path: &Path) -> Result<Usage, String> {
    let mut bytes = Vec::new();
    if path.symlink_metadata().is_ok_and(|file| file.is_file()) {
        let read = std::fs::File::open(path).and_then(|file| file.take(USAGE_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(|cause| format!("cannot read the agent's PIPE_USAGE_FILE: {cause}"))?;
    }
    let written = text::decode(&bytes);
    if written.trim().is_empty() {
        return Ok(Usage::default());
    }
    let usage = serde_json::from_str::<Usage>(&written).map_err(|cause| cause.to_string());
    usage.and_then(|usage| if usage.cost_usd.unwrap_or(0.0) < 0.0 { Err("the cost is negative".into()) } else { Ok(usage) }).map_err(|cause| {
        format!(r#"the agent's PIPE_USAGE_FILE is not like {{"cost_usd": 0.1, "input_tokens": 9, "output_tokens": 9}}: {cause}"#)
    })
}
