//! OpenAI's Codex CLI.

use std::collections::HashSet;
use std::time::Duration;

use pipe_engine::agent::LocalPath::{Instructions, Settings};
use serde_json::{Value, json};

use super::accounts::codex as account;
use super::private::{Folder, Lock, Store};
use super::session::{Dialect, Fields, SessionState, provider_error};
use super::{Launch, Preset, owned};
use crate::prices::Tokens;

pub const PRESET: Preset = Preset {
    name: "codex",
    package: "@openai/codex",
    launch,
    credentials: |_| owned(&["CODEX_ACCESS_TOKEN", "CODEX_API_KEY", "OPENAI_API_KEY"]),
    access: account::access,
    prepare: account::prepare,
    local_paths: &[
        Settings(".codex/config.toml"),
        Settings(".codex/hooks.json"),
        Settings(".codex/hooks"),
        Settings(".codex/rules"),
        Instructions("AGENTS.md"),
        Instructions("AGENTS.override.md"),
        Instructions(".agents/skills"),
        Instructions(".codex/skills"),
    ],
    folders: &[Folder {
        variable: "CODEX_HOME",
        default: ".codex",
        copied: &["*.json", "*.md", "*.toml", ".env", "agents", "prompts", "rules", "skills"],
        installed: &["plugins/cache"],
        logins: &[
            Store {
                file: "auth.json",
                // Its own locks cover only the write, so its processes race to renew.
                renewal_locks: &[Lock::File("pipe-login.lock")],
                write_locks: &[Lock::File("auth.lock"), Lock::File("auth.json.lock")],
            },
            Store {
                file: ".credentials.json",
                renewal_locks: &[Lock::File("mcp-oauth-locks/pipe.lock")],
                write_locks: &[Lock::File("mcp-oauth-locks/file-store.lock")],
            },
        ],
        ..Folder::EMPTY
    }],
    session_log: Some("CODEX_HOME/sessions"),
    loads: &[&["AGENTS.override.md", "AGENTS.md"], &[".agents/skills"], &[".codex/skills"]],
    reports_cost: Some(false),
    recognises: |event| matches!(event.text("type").split_once('.'), Some(("thread" | "turn" | "item", _))),
    dialect: || Box::<Codex>::default(),
};

/// Its first pause before a retry, which then doubles. The stream does not tell.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MOST_OPEN_TOOLS: usize = 1000;

fn launch(launch: &mut Launch<'_>) {
    launch.add(&["exec", "--json", "--skip-git-repo-check"]);
    // Inside Landlock its own sandbox cannot start, and it then edits nothing. Outside, it is all that there is.
    let mode = if launch.shell.sandbox.is_some() { "danger-full-access" } else { "workspace-write" };
    launch.prefer("--sandbox", mode, &["-s", "--dangerously-bypass-approvals-and-sandbox", "--yolo"]);
    // A project's settings outrank the private copy's, and an agent can write them.
    if launch.shell.sandbox.as_ref().is_some_and(|policy| !policy.open_network) {
        launch.add(&["--config", "web_search=\"disabled\""]);
    }
}

#[derive(Default)]
struct Codex {
    started: HashSet<String>,
}

impl Dialect for Codex {
    fn read(&mut self, event: &Value, state: &mut SessionState) -> bool {
        match event.text("type") {
            "thread.started" | "turn.started" | "item.updated" => {}
            "item.started" => return self.read_item(&event["item"], false, state),
            "item.completed" => return self.read_item(&event["item"], true, state),
            "error" => read_error(event.text("message"), state),
            "turn.completed" => {
                state.tokens = tokens(&event["usage"]).or(state.tokens);
                state.close(Ok(()));
            }
            "turn.failed" => state.close(Err(provider_error::judge(None, event["error"].text("message")))),
            _ => return false,
        }
        true
    }

    fn read_journal(&mut self, entry: &Value, state: &mut SessionState) {
        let so_far = tokens(&entry["payload"]["info"]["total_token_usage"]);
        state.tokens = so_far.into_iter().chain(state.tokens).max_by_key(|tokens| tokens.input);
    }
}

impl Codex {
    fn read_item(&mut self, item: &Value, completed: bool, state: &mut SessionState) -> bool {
        match item.text("type") {
            "agent_message" | "reasoning" | "error" if !completed => {}
            "agent_message" => state.say(item.text("text")),
            "reasoning" => state.think(item.text("text")),
            "error" => state.notice(item.text("message")),
            "todo_list" => state.notice(&format!("plan: {}", item["items"].prose())),
            "command_execution" | "file_change" | "mcp_tool_call" | "web_search" => {
                self.read_tool(item, completed, state)
            }
            _ => return false,
        }
        true
    }

    fn read_tool(&mut self, item: &Value, completed: bool, state: &mut SessionState) {
        let id = item.text("id");
        // Some tools are reported only once they are over.
        if !self.started.remove(id) {
            let (name, input) = match item.text("type") {
                "command_execution" => ("shell".into(), json!({"command": item["command"]})),
                "file_change" => ("apply_patch".into(), json!({"changes": item["changes"]})),
                "web_search" => ("web_search".into(), json!({"query": item["query"]})),
                _ => (format!("{}.{}", item.text("server"), item.text("tool")), item["arguments"].clone()),
            };
            state.call_tool(id, &name, input);
        }
        if completed {
            let output = [&item["aggregated_output"], &item["result"]["content"], &item["error"]["message"]];
            state.end_tool(id, output.map(Value::prose).concat(), matches!(item.text("status"), "failed" | "declined"));
        } else if self.started.len() < MOST_OPEN_TOOLS && id.len() < MOST_OPEN_TOOLS {
            self.started.insert(id.into());
        }
    }
}

/// Only `turn.failed` is final. A retry reads "Reconnecting... 2/5 (why)".
fn read_error(message: &str, state: &mut SessionState) {
    let Some(rest) = message.strip_prefix("Reconnecting... ") else { return state.notice(message) };
    let number = rest.split('/').next().and_then(|number| number.parse::<u32>().ok()).unwrap_or(1);
    let why = rest.split_once('(').map_or(rest, |(_, why)| why.strip_suffix(')').unwrap_or(why));
    state.retry(provider_error::judge(None, why), FIRST_PAUSE * (1 << (number.clamp(1, 8) - 1)));
}

fn tokens(usage: &Value) -> Option<Tokens> {
    let input = usage["input_tokens"].as_u64()?;
    let (cache_read, cache_write) = (usage.count("cached_input_tokens"), usage.count("cache_write_input_tokens"));
    Some(Tokens { input, cache_read, cache_write, output: usage.count("output_tokens") })
}
