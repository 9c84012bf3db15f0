//! The presets and `acp`, with captured streams and scripts in the place of the CLIs.
//!
//! `streams/` holds what the real CLIs printed against the mock provider, with paths replaced and long texts cut.

#![allow(clippy::unwrap_used)]

mod access;
mod acp;
mod captured;
mod driver;
mod logins;
mod private;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pipe_engine::agent::{Agent, Allowance, Call, Event, Failure, Transcript};
use pipe_engine::config::ConfigError;
use pipe_host::process::Shell;
use serde_json::{Value, json};
use tempfile::TempDir;

const AMPLE: Duration = Duration::from_secs(120);

type Outcome = Result<String, Failure>;

fn streams() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/presets/streams")
}

fn stream(agent: &str, case: &str) -> PathBuf {
    let is_it = |name: &str| name.starts_with(agent) && name.splitn(3, '-').last() == Some(&format!("{case}.jsonl"));
    streams().read_dir().unwrap().flatten().find(|entry| is_it(&entry.file_name().to_string_lossy())).unwrap().path()
}

fn kind(outcome: &Outcome) -> &'static str {
    match outcome {
        Ok(_) => "reply",
        Err(Failure::Attempt(_)) => "attempt",
        Err(Failure::Passing { .. }) => "passing",
        Err(Failure::Hard(_)) => "hard",
        Err(Failure::Halted(_)) => "halted",
    }
}

#[track_caller]
fn assert_fails(outcome: &Outcome, expected: &str, words: &str) {
    assert!(kind(outcome) == expected && format!("{outcome:?}").contains(words), "{outcome:?}");
}

/// Whether each tool result is a failure, once it is known that each follows its call.
fn tool_failures(events: &[Event]) -> Vec<bool> {
    let called = |before: usize, wanted: &str| {
        events[..before].iter().filter(|event| matches!(event, Event::ToolCall { id, .. } if id == wanted)).count()
    };
    let failed = |(position, event): (usize, &Event)| match event {
        Event::ToolResult { id, failed, .. } => {
            assert_eq!(called(position, id), 1, "{events:?}");
            Some(*failed)
        }
        _ => None,
    };
    events.iter().enumerate().filter_map(failed).collect()
}

/// A HOME, a workspace, and a PATH that holds a few ordinary tools and no agent.
struct ToolContext {
    top: TempDir,
    shell: Shell,
    prompt: &'static str,
    limit: Duration,
    allowance: Allowance,
}

impl ToolContext {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        ["home", "work", "bin", "scratch"].iter().for_each(|name| fs::create_dir(top.path().join(name)).unwrap());
        let mut shell = Shell::trusted(&top.path().join("work"));
        for tool in "cat cp find grep head ln mkdir mv rm sleep tail tr yes".split(' ') {
            std::os::unix::fs::symlink(shell.which(tool).unwrap(), top.path().join("bin").join(tool)).unwrap();
        }
        shell.env.clear();
        shell.set("HOME", top.path().join("home"));
        shell.set("PATH", top.path().join("bin"));
        let allowance = Allowance { cost_usd: 10.0, tokens: u64::MAX, wait: AMPLE };
        Self { top, shell, prompt: "Fix it", limit: AMPLE, allowance }
    }

    #[cfg(target_os = "linux")]
    fn contained(mut self) -> Self {
        let writable = vec![self.path("work"), self.path("scratch")];
        self.shell.sandbox = Some(pipe_host::sandbox::Policy { writable, ..Default::default() });
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        self.top.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn build(&self, kind: &str, settings: &Value) -> Result<Arc<dyn Agent>, ConfigError> {
        let kind = pipe_agents::kinds().into_iter().find(|known| known.name == kind).unwrap();
        (kind.build)(settings, self.top.path())
    }

    /// Calls a preset whose program is `script`, in which `stream CASE` prints a captured stream.
    fn run(&self, kind: &str, mut settings: Value, script: &str) -> (Outcome, Transcript) {
        let streams = streams();
        self.write(
            "draft",
            &format!("#!/bin/sh\nstream() {{ cat '{}'/{kind}-*[0-9]-$1.jsonl; }}\n{script}\n", streams.display()),
        );
        fs::set_permissions(self.path("draft"), fs::Permissions::from_mode(0o755)).unwrap();
        // Copied by a process, as a file that this one has just written may still be open in another test's child.
        assert!(
            std::process::Command::new("cp").args([self.path("draft"), self.path("cli")]).status().unwrap().success()
        );
        settings["program"] = json!("./cli");
        self.call(kind, &settings)
    }

    fn call(&self, kind: &str, settings: &Value) -> (Outcome, Transcript) {
        let scratch = tempfile::tempdir_in(self.path("scratch")).unwrap();
        let mut call = Call::new(self.prompt, self.shell.clone(), scratch.path(), self.limit);
        call.allowance = self.allowance;
        (self.build(kind, settings).unwrap().call(&call), call.finish())
    }
}
