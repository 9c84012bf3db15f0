//! Claude Code.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use pipe_engine::agent::LocalPath::{Instructions, Settings};
use pipe_engine::agent::{Event, Failure};
use pipe_engine::event::COMPACTED;
use serde_json::Value;

use super::accounts::claude as account;
use super::private::{Folder, Lock, Store};
use super::session::{Dialect, Fields, SessionState, provider_error};
use super::{Launch, Preset, owned};
use crate::prices::Tokens;

pub const PRESET: Preset = Preset {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    launch,
    credentials: |_| {
        owned(&["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"])
    },
    access: account::access,
    prepare: account::prepare,
    local_paths: &[
        Settings(".claude/settings.json"),
        Settings(".claude/settings.local.json"),
        Settings(".claude/agents"),
        Settings(".claude/hooks"),
        Settings(".mcp.json"),
        Instructions("CLAUDE.md"),
        Instructions("CLAUDE.local.md"),
        Instructions("AGENTS.md"),
        Instructions(".claude/CLAUDE.md"),
        Instructions(".claude/commands"),
        Instructions(".claude/rules"),
        Instructions(".claude/skills"),
    ],
    folders: &[Folder {
        variable: "CLAUDE_CONFIG_DIR",
        default: ".claude",
        copied: &[
            "~/.claude.json",
            "*.json",
            "*.md",
            "agents",
            "commands",
            "output-styles",
            "plugins/*.json",
            "rules",
            "skills",
        ],
        installed: &["plugins/cache", "plugins/marketplaces"],
        logins: &[Store {
            file: ".credentials.json",
            renewal_locks: &[Lock::Folder(".oauth_refresh.lock"), Lock::BesideFolder],
            write_locks: &[Lock::Folder(".storage-write.lock")],
        }],
        login_variable: Some("CLAUDE_SECURESTORAGE_CONFIG_DIR"),
        ..Folder::EMPTY
    }],
    session_log: None,
    loads: &[&["CLAUDE.md", "AGENTS.md"], &["CLAUDE.local.md"], &[".claude/CLAUDE.md"], &[".claude/skills"]],
    reports_cost: Some(true),
    recognises: |event| {
        event["session_id"].is_string() && matches!(event.text("type"), "system" | "assistant" | "user" | "result")
    },
    dialect: || Box::<Claude>::default(),
};

/// A message comes once for each of its blocks, and those of subagents interleave.
const MESSAGES_REMEMBERED: usize = 64;

fn launch(launch: &mut Launch<'_>) {
    launch.add(&["--print", "--output-format", "stream-json", "--verbose", "--allowedTools=Bash"]);
    launch.prefer("--permission-mode", "acceptEdits", &["--dangerously-skip-permissions"]);
    // It tells its cost only at the end, so it has to keep to the limit by itself.
    if launch.call.allowance.cost_usd < f64::MAX {
        launch.prefer("--max-budget-usd", &launch.call.allowance.cost_usd.to_string(), &[]);
    }
    let overrides = account::overrides(launch.call);
    if overrides != serde_json::json!({}) {
        launch.prefer("--settings", &overrides.to_string(), &[]);
    }
    launch.shell.set("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1");
    launch.shell.set("DISABLE_AUTOUPDATER", "1");
}

#[derive(Default)]
struct Claude {
    counted: VecDeque<String>,
    /// When a used-up subscription comes back.
    resets_at: Option<Timestamp>,
    is_billed: bool,
}

impl Dialect for Claude {
    fn read(&mut self, event: &Value, state: &mut SessionState) -> bool {
        match (event.text("type"), event.text("subtype")) {
            ("system", "init") | ("stream_event", _) => {}
            ("system", "api_retry") => {
                let status = event["error_status"].as_u64();
                let said = status.map_or(String::new(), |status| format!(" (status {status})"));
                let failure = provider_error::judge(status, &format!("{}{said}", event.text("error")));
                state.retry(failure, Duration::from_millis(event.count("retry_delay_ms")));
            }
            ("system", "permission_denied") => state.notice(event.text("message")),
            ("system", "compact_boundary") => state.notice(COMPACTED),
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                if limit["isUsingOverage"] == true && !std::mem::replace(&mut self.is_billed, true) {
                    state
                        .warnings
                        .push("the subscription is used up, and Claude Code now spends extra usage, which is billed");
                }
                let second = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
                self.resets_at = second.and_then(|second| Timestamp::from_second(second).ok());
            }
            ("assistant", _) => self.read_assistant(event, state),
            ("user", _) => event["message"].list("content").iter().for_each(|block| read_user_block(block, state)),
            ("result", _) => self.read_result(event, state),
            _ => return false,
        }
        true
    }
}

impl Claude {
    fn read_assistant(&mut self, event: &Value, state: &mut SessionState) {
        let message = &event["message"];
        if message["model"] == "<synthetic>" {
            return state.notice(&message["content"].prose());
        }
        if !self.counted.iter().any(|id| id == message.text("id")) {
            self.counted.push_front(message.text("id").chars().take(100).collect());
            self.counted.truncate(MESSAGES_REMEMBERED);
            state.add_tokens(tokens(&message["usage"]));
        }
        for block in message.list("content") {
            match block.text("type") {
                "text" => state.say(block.text("text")),
                "thinking" | "redacted_thinking" => state.think(block.text("thinking")),
                "tool_use" => state.call_tool(block.text("id"), block.text("name"), block["input"].clone()),
                _ => state.add(Event::Unknown { raw: block.to_string() }),
            }
        }
    }

    fn read_result(&self, result: &Value, state: &mut SessionState) {
        // `usage` leaves out subagents and side requests.
        let by_model = result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
        let names = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];
        let total = by_model.map(|usage| tokens_named(usage, names)).reduce(Tokens::plus);
        state.tokens = total.or(result["usage"].is_object().then(|| tokens(&result["usage"]))).or(state.tokens);
        state.cost_usd = result.amount("total_cost_usd");
        let verdict = if let Some(command) = result["local_command"].as_str() {
            Err(Failure::Attempt(format!("the agent took the prompt for its own command /{command}")))
        } else if result["is_error"] == false && result["subtype"] == "success" {
            state.reply = result.text("result").into();
            Ok(())
        } else {
            Err(self.failure(result))
        };
        state.close(verdict);
    }

    fn failure(&self, result: &Value) -> Failure {
        let texts = [result.text("result").into(), result["errors"].prose(), result.text("subtype").into()];
        let said = texts.into_iter().find(|text| !text.is_empty()).unwrap_or_else(|| "no reason given".into());
        let named = self.resets_at.map(|time| provider_error::until(time, Timestamp::now()));
        provider_error::judge_with_wait(result["api_error_status"].as_u64(), &said, named)
    }
}

fn read_user_block(block: &Value, state: &mut SessionState) {
    match block.text("type") {
        "tool_result" => state.end_tool(block.text("tool_use_id"), block["content"].prose(), block["is_error"] == true),
        _ => state.notice(block.text("text")),
    }
}

fn tokens(usage: &Value) -> Tokens {
    tokens_named(usage, ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"])
}

fn tokens_named(usage: &Value, names: [&str; 4]) -> Tokens {
    let [fresh, cached, written, output] = names.map(|name| usage.count(name));
    Tokens::apart(fresh, cached, written, output)
}
