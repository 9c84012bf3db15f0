//! Telling a person, through the harness's `notify`.

use std::time::Duration;

use pipe_engine::harness::Harness;
use pipe_engine::run;
use pipe_host::cancel::Cancel;
use pipe_host::process::{Command, Shell};
use pipe_host::{Halt, text};
use serde_json::Value;

use super::schedule::NOTIFY;

const DEADLINE: Duration = Duration::from_secs(60);

/// Hands `line` to the command, if there is one. Gives what went wrong, which takes nothing from the execution.
pub(super) fn send(harness: &Harness, event: &str, line: &Value, cancel: &Cancel) -> Result<Option<String>, Halt> {
    let Some(command) = harness.section(NOTIFY.key).and_then(Value::as_str) else { return Ok(None) };
    let mut shell = Shell { env: run::environment(harness), cancel: cancel.clone(), ..Shell::trusted(&harness.dir) };
    shell.set("PIPE_TURN", event);
    let command = Command::shell(command).stdin(format!("{line}\n")).merged();
    match shell.run(command, DEADLINE.min(harness.spec.limits.gate.0)) {
        Ok(done) if done.exit.succeeded() => Ok(None),
        Ok(done) => {
            let said = text::headline(&harness.secrets().redact(&done.stdout), 300);
            Ok(Some(format!("notify {}{}{said}", done.exit, if said.is_empty() { "" } else { ": " })))
        }
        Err(Halt::Error(error)) => Ok(Some(format!("notify could not run: {error}"))),
        Err(halt) => Err(halt),
    }
}
