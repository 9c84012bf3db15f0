//! OpenCode.

use std::time::Duration;

use pipe_engine::agent::Failure;
use pipe_engine::agent::LocalPath::{Instructions, Settings};
use serde_json::Value;

use super::accounts::opencode as account;
use super::private::{Folder, Lock, Store};
use super::session::{Dialect, Fields, SessionState, provider_error};
use super::{Launch, Preset};
use crate::prices::Tokens;

const XDG: Folder = Folder { inside: Some("opencode"), ..Folder::EMPTY };

pub const PRESET: Preset = Preset {
    name: "opencode",
    package: "opencode-ai",
    launch,
    credentials: account::credentials,
    access: account::access,
    prepare: account::prepare,
    local_paths: &[
        Settings("opencode.json"),
        Settings("opencode.jsonc"),
        Settings(".opencode/opencode.json"),
        Settings(".opencode/opencode.jsonc"),
        Settings(".opencode/agents"),
        Settings(".opencode/plugins"),
        Settings(".opencode/tools"),
        Instructions("AGENTS.md"),
        Instructions("CLAUDE.md"),
        Instructions(".agents/skills"),
        Instructions(".claude/skills"),
        Instructions(".opencode/skills"),
    ],
    folders: &[
        Folder { variable: "XDG_CONFIG_HOME", default: ".config", copied: &["*"], ..XDG },
        Folder {
            variable: "XDG_DATA_HOME",
            default: ".local/share",
            copied: &["*.json"],
            logins: &[
                Store { file: "auth.json", renewal_locks: &[Lock::File("pipe-login.lock")], write_locks: &[] },
                Store { file: "mcp-auth.json", renewal_locks: &[Lock::File("pipe-mcp.lock")], write_locks: &[] },
            ],
            ..XDG
        },
        Folder { variable: "XDG_STATE_HOME", default: ".local/state", copied: &["model.json"], ..XDG },
        Folder {
            variable: "XDG_CACHE_HOME",
            default: ".cache",
            copied: &["*.json", "version"],
            installed: &["bin/*", "node_modules/*", "packages/*"],
            ..XDG
        },
    ],
    session_log: None,
    loads: &[&["AGENTS.md", "CLAUDE.md"], &[".agents/skills"], &[".claude/skills"], &[".opencode/skills"]],
    // It knows the prices of some models only.
    reports_cost: None,
    recognises: |event| event["sessionID"].is_string() && event["type"].is_string(),
    dialect: || Box::<OpenCode>::default(),
};

/// On replies that break off it asks again for ever, several times a second.
const MOST_CUT_STEPS: u32 = 5;

fn launch(launch: &mut Launch<'_>) {
    // Only its log tells of retries.
    launch.add(&["run", "--format", "json", "--auto", "--print-logs"]);
    launch.prefer("--log-level", "ERROR", &[]);
    // Spares the request that would make up a title.
    launch.prefer("--title", "pipe", &[]);
    launch.shell.set("OPENCODE_DISABLE_AUTOUPDATE", "1");
}

#[derive(Default)]
struct OpenCode {
    cut_steps: u32,
    /// What its log says of a failure of its own, such as an unknown model.
    logged: Option<String>,
}

impl Dialect for OpenCode {
    fn read(&mut self, event: &Value, state: &mut SessionState) -> bool {
        let part = &event["part"];
        match event.text("type") {
            // No event closes its stream: it may compact and go on after an answer or an error.
            "step_start" => state.reopen(),
            "text" => state.say(part.text("text")),
            "reasoning" => state.think(part.text("text")),
            "tool_use" => read_tool(part, state),
            "step_finish" => self.read_step(part, state),
            "error" => {
                let failure = failure(&event["error"]);
                state.notice(&failure.to_string());
                state.settle(Err(failure));
            }
            _ => return false,
        }
        true
    }

    fn read_error_line(&mut self, line: &str, state: &mut SessionState) {
        if line.contains(r#" message="stream error" "#) && line.contains(" small=false ") {
            let why = line.split_once(" error.error=").map_or(line, |(_, why)| why.trim_matches('"'));
            state.retry(provider_error::judge(None, why), Duration::ZERO);
        } else if let (true, Some((_, rest))) = (line.contains(" message=failed "), line.split_once(" error=")) {
            self.logged = rest.split(" cause=").next().map(|why| why.trim_matches('"').into());
        }
    }

    /// Its stream calls any failure of its own a server error, which would be waited out in vain.
    fn correct(&self, outcome: Result<String, Failure>) -> Result<String, Failure> {
        outcome.map_err(|failure| match &self.logged {
            Some(why) if failure.to_string().contains("Check server logs") => match provider_error::judge(None, why) {
                Failure::Attempt(reason) => Failure::Hard(reason),
                known => known,
            },
            _ => failure,
        })
    }
}

impl OpenCode {
    fn read_step(&mut self, step: &Value, state: &mut SessionState) {
        let (usage, cache) = (&step["tokens"], &step["tokens"]["cache"]);
        let output = usage.count("output").saturating_add(usage.count("reasoning"));
        state.add_tokens(Tokens::apart(usage.count("input"), cache.count("read"), cache.count("write"), output));
        // It shows 0 for a model whose price it does not know.
        if let Some(cost) = step.amount("cost").filter(|cost| *cost > 0.0) {
            *state.cost_usd.get_or_insert(0.0) += cost;
        }
        let reason = step.text("reason");
        self.cut_steps = if reason == "unknown" { self.cut_steps.saturating_add(1) } else { 0 };
        match reason {
            "tool-calls" => {}
            "stop" => state.settle(Ok(())),
            "unknown" if self.cut_steps >= MOST_CUT_STEPS => state.end(Err(provider_error::cut_off())),
            "unknown" => state.settle(Err(provider_error::cut_off())),
            _ => state.settle(Err(Failure::Attempt(format!("the model stopped early: {reason}")))),
        }
    }
}

fn read_tool(part: &Value, state: &mut SessionState) {
    let (id, tool) = (part.text("callID"), &part["state"]);
    state.call_tool(id, part.text("tool"), tool["input"].clone());
    let failed = tool["status"] != "completed" || tool["metadata"]["exit"].as_i64().is_some_and(|code| code != 0);
    state.end_tool(id, tool["output"].as_str().unwrap_or(tool.text("error")).into(), failed);
}

fn failure(error: &Value) -> Failure {
    let (name, data) = (error.text("name"), &error["data"]);
    let said = data["message"].as_str().unwrap_or(name);
    if name == "ProviderAuthError" || data.text("responseBody").contains("insufficient_quota") {
        return Failure::Hard(said.into());
    }
    let header = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(data["responseHeaders"].text(name).parse::<f64>().ok()? * unit).ok()
    };
    let named = header("retry-after-ms", 0.001).or(header("retry-after", 1.0));
    provider_error::judge_with_wait(data["statusCode"].as_u64(), said, named)
}
