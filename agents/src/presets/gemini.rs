//! Google's Gemini CLI.

use std::sync::LazyLock;
use std::time::Duration;

use pipe_engine::agent::Failure;
use pipe_engine::agent::LocalPath::{Instructions, Settings};
use regex::Regex;
use serde_json::Value;

use super::accounts::gemini as account;
use super::private::{Folder, Lock, Store};
use super::session::{Dialect, Fields, SessionState, pattern, provider_error};
use super::{Launch, Preset, owned};
use crate::prices::Tokens;

pub const PRESET: Preset = Preset {
    name: "gemini",
    package: "@google/gemini-cli",
    launch,
    credentials: |_| owned(&["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
    access: account::access,
    prepare: account::prepare,
    local_paths: &[
        Settings(".gemini/settings.json"),
        Settings(".gemini/agents"),
        Settings(".gemini/hooks"),
        Settings(".gemini/policies"),
        Settings(".geminiignore"),
        Instructions("GEMINI.md"),
        Instructions(".agents/skills"),
        Instructions(".gemini/skills"),
    ],
    folders: &[Folder {
        variable: "GEMINI_CLI_HOME",
        inside: Some(".gemini"),
        copied: &["*.json", "*.md", ".env", "acknowledgments", "agents", "commands", "policies", "skills"],
        installed: &["extensions", "tmp/bin"],
        logins: &[
            Store { file: "oauth_creds.json", renewal_locks: &[Lock::File("pipe-login.lock")], write_locks: &[] },
            Store { file: "mcp-oauth-tokens.json", renewal_locks: &[Lock::File("pipe-mcp.lock")], write_locks: &[] },
        ],
        ..Folder::EMPTY
    }],
    session_log: Some("GEMINI_CLI_HOME/.gemini/tmp"),
    loads: &[&["GEMINI.md"], &[".agents/skills"], &[".gemini/skills"]],
    reports_cost: Some(false),
    recognises: |event| event["type"] == "init" && event["session_id"].is_string(),
    dialect: || Box::<Gemini>::default(),
};

/// Its pauses before a retry double from the first to the longest. It names them only at times.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

fn launch(launch: &mut Launch<'_>) {
    launch.add(&["--output-format", "stream-json", "--skip-trust"]);
    launch.prefer("--approval-mode", "yolo", &["--yolo", "-y"]);
    // It inlines the file that is most like any `@word`, and rewrites the word. No setting stops that.
    static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"@(\S)"));
    if MENTION.is_match(&launch.prompt) {
        launch.prompt = format!("Below, read each \\@ as a plain at sign.\n\n{}", launch.prompt.replace('@', "\\@"));
    }
}

#[derive(Default)]
struct Gemini {
    /// Its last error, which a failed result does not always repeat.
    error: String,
    /// The journal repeats a message whenever it changes.
    last_counted: String,
    journalled: Tokens,
    /// The journal's latest reply came without the usage that ends a whole one.
    unfinished: bool,
}

impl Dialect for Gemini {
    fn read(&mut self, event: &Value, state: &mut SessionState) -> bool {
        match event.text("type") {
            "message" if event["role"] == "assistant" => state.say_more(event.text("content")),
            "init" | "message" => {}
            "tool_use" => state.call_tool(event.text("tool_id"), event.text("tool_name"), event["parameters"].clone()),
            "tool_result" => {
                let output = event["output"].as_str().unwrap_or(event["error"].text("message"));
                state.end_tool(event.text("tool_id"), output.into(), event["status"] != "success");
            }
            "error" => {
                self.error = event.text("message").into();
                state.notice(&self.error);
            }
            "result" => self.read_result(event, state),
            _ => return false,
        }
        true
    }

    fn read_error_line(&mut self, line: &str, state: &mut SessionState) {
        let Some((number, why)) = line.strip_prefix("Attempt ").and_then(|rest| rest.split_once(" failed")) else {
            return;
        };
        if let (Ok(number), true) = (number.parse::<u32>(), why.contains("Retrying")) {
            let usual = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (number.clamp(1, 8) - 1)));
            let pause = provider_error::named_wait(why, jiff::Timestamp::now()).unwrap_or(usual);
            state.retry(provider_error::judge(None, &format!("a request failed{why}")), pause);
        }
    }

    fn read_journal(&mut self, entry: &Value, state: &mut SessionState) {
        if entry["type"] != "gemini" {
            return;
        }
        let usage = &entry["tokens"];
        state.answered |= usage.is_object();
        self.unfinished = usage.is_null() && !entry.text("content").is_empty();
        if usage.is_object() && entry.text("id") != self.last_counted {
            self.last_counted = entry.text("id").into();
            self.journalled = self.journalled.plus(tokens(usage, ["input", "output", "total"]));
            state.tokens = state.tokens.into_iter().chain([self.journalled]).max_by_key(|tokens| tokens.input);
        }
    }

    /// It calls a reply that broke off a success.
    fn correct(&self, outcome: Result<String, Failure>) -> Result<String, Failure> {
        if self.unfinished { outcome.and(Err(provider_error::cut_off())) } else { outcome }
    }
}

impl Gemini {
    fn read_result(&self, result: &Value, state: &mut SessionState) {
        let stats = &result["stats"];
        let billed = stats.is_object().then(|| tokens(stats, ["input_tokens", "output_tokens", "total_tokens"]));
        state.tokens = billed.or(state.tokens);
        state.close(match result.text("status") {
            "success" if billed.is_some_and(|tokens| tokens.input == 0) => Err(provider_error::cut_off()),
            "success" => Ok(()),
            _ => Err(provider_error::judge(None, result["error"]["message"].as_str().unwrap_or(&self.error))),
        });
    }
}

/// Its `output` leaves out thinking, which its `total` has.
fn tokens(usage: &Value, names: [&str; 3]) -> Tokens {
    let [input, output, total] = names.map(|name| usage.count(name));
    Tokens { input, cache_read: usage.count("cached"), cache_write: 0, output: output.max(total.saturating_sub(input)) }
}
