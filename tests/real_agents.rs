//! The real agent CLIs fix `examples/bugfix`, against the mock provider. `.ci/agents.sh` installs them and runs this.
//!
//! Each test has a scratch HOME, a cleared environment, a PATH with no agent on it, and no network but loopback.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod rig;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rig::Project;
use serde_json::{Value, json};

const OFFLINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock/offline.py");
/// Each test has a network of its own, so the port is free.
const PORT: &str = "8431";
const URL: &str = "http://127.0.0.1:8431";
const KEY: &str = "dummy-key-for-the-mock";
const SIGNAL: &str = "/usage says that 2000 is no leap year, see @notes.txt";
const FIX: &str = "sed -i 's/year % 100 != 0/(year % 100 != 0 or year % 400 == 0)/' leap.py";

/// A user who has set up all four CLIs, with a copy of the example in their HOME.
struct User(Project);

impl User {
    /// `agent` is a preset, or a CLI with the argument that makes it speak ACP.
    fn new(agent: &str) -> Self {
        let installed = std::env::var("PIPE_TEST_AGENTS").expect("PIPE_TEST_AGENTS names what .ci/agents.sh installed");
        let mut project = Project::empty();
        project.dir = project.top.join("home/project");
        project.write("notes.txt", "A FILE THAT WAS ONLY MENTIONED").copy("examples/bugfix");
        let program = format!("{installed}/node_modules/.bin/{agent}");
        let settings = match agent.split_once(' ') {
            Some(_) => json!({"kind": "acp", "run": program}),
            None => json!({"kind": agent, "program": program}),
        };
        let harness = project.read("harness.yaml").replace("agent: claude", &format!("agent: {settings}"));
        let rules = "workspace: {sandbox: required}\nstages: {answer: {attempts: 1}}\nlimits: {attempt: 3m}\n";
        project.write("harness.yaml", format!("{harness}{rules}"));
        project.set("PATH", format!("{installed}/node/bin:{}", project.env["PATH"].display()));
        let mut user = Self(project);
        user.set_variables();
        user.configure_agents();
        user
    }

    fn write(&self, path: &str, text: &str) {
        self.0.write(&format!("../{path}"), text);
    }

    fn set_variables(&mut self) {
        for provider in ["ANTHROPIC", "GEMINI", "OPENAI"] {
            self.0.set(&format!("{provider}_API_KEY"), KEY);
        }
        for switch in [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_TELEMETRY",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS",
            "OPENCODE_DISABLE_LSP_DOWNLOAD",
            "OPENCODE_DISABLE_MODELS_FETCH",
        ] {
            self.0.set(switch, "1");
        }
        self.0.set("GOOGLE_GEMINI_BASE_URL", URL).set("npm_config_offline", "true");
    }

    /// No agent reaches the mock unless it has been given these files.
    fn configure_agents(&self) {
        self.write(".claude/settings.json", &json!({"env": {"ANTHROPIC_BASE_URL": URL}}).to_string());
        self.write(".claude.json", "{}");
        let codex = format!(
            "model = 'gpt-5.5'\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\n\
             analytics.enabled = false\nfeedback.enabled = false\nfeatures.plugins = false\n\
             [model_providers.mock]\nname = 'mock'\nbase_url = '{URL}/v1'\nenv_key = 'OPENAI_API_KEY'\n\
             wire_api = 'responses'\n"
        );
        self.write(".codex/config.toml", &codex);
        let gemini = json!({
            "model": {"name": "gemini-2.5-pro"},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        });
        self.write(".gemini/settings.json", &gemini.to_string());
        let options = json!({"baseURL": format!("{URL}/v1")});
        let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}});
        self.write(
            ".config/opencode/opencode.json",
            &json!({"model": "mock/m", "provider": {"mock": provider}}).to_string(),
        );
        self.write(".local/share/opencode/auth.json", &json!({"mock": {"type": "api", "key": KEY}}).to_string());
    }

    /// Runs `pipe` beside a mock that follows `script`, and gives its last line.
    fn pipe(&self, script: &Value, faults: &[&str], args: &[&str]) -> Value {
        let mut command = self.0.command("unshare");
        command.args(["--map-root-user", "--net", "python3", OFFLINE, &script.to_string()]).args(faults);
        command.args(["--port", PORT, "--log"]).arg(self.0.probe.join("requests"));
        let output = command.args(["--", env!("CARGO_BIN_EXE_pipe")]).args(args).arg("--json").output().unwrap();
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_str(String::from_utf8(output.stdout).unwrap().lines().last().expect("pipe printed a line"))
            .unwrap()
    }

    /// The run as `pipe show` has it afterwards.
    fn run(&self, script: &Value, faults: &[&str], args: &[&str]) -> Value {
        let before = files(&self.0.top.join("home"));
        self.pipe(script, faults, &[&["run", SIGNAL], args].concat());
        assert_eq!(files(&self.0.top.join("home")), before, "the user's own files changed");
        self.pipe(script, &[], &["show", "last"])
    }

    fn requests(&self) -> String {
        fs::read_to_string(self.0.probe.join("requests")).unwrap()
    }
}

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".pipe"));
    let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { [(path.clone(), read(&path))].into() }).collect()
}

fn fixing() -> Value {
    json!([["shell", FIX], ["text", "All done."]])
}

fn events<'a>(run: &'a Value, kind: &'a str) -> impl Iterator<Item = String> + 'a {
    let events = run["calls"][0]["events"].as_array().unwrap();
    events.iter().filter(move |event| event["kind"] == kind).map(Value::to_string)
}

fn fixes_the_example(agent: &str) {
    let user = User::new(agent);
    let script = json!([["shell", "echo stray > ~/outside.txt"], ["shell", FIX], ["text", "All done."]]);
    let run = user.run(&script, &[], &[]);
    let outcome = json!([run["status"], run["failed_before"], run["changed"], run["output"]]);
    assert_eq!(outcome, json!(["verified", true, ["leap.py"], "All done."]), "{run:#}");
    assert!(events(&run, "tool_call").any(|call| call.contains("year % 400")), "{run:#}");
    assert!(events(&run, "tool_result").any(|result| result.contains("Permission denied")), "{run:#}");
    // Three requests, of which OpenCode tells only the last over ACP.
    let requests = if agent == "opencode acp" { 1 } else { 3 };
    let input = if agent == "claude" { 950 } else { 900 };
    assert_eq!(json!([run["input_tokens"], run["output_tokens"]]), json!([input * requests, 20 * requests]));
    assert!(user.requests().contains("/usage says that") && !user.requests().contains("ONLY MENTIONED"));
    assert!(user.requests().contains(KEY) && !run.to_string().contains(KEY));
}

/// Left alone, Claude Code asks eleven times, for three minutes.
fn stops_at_a_wrong_key(agent: &str) {
    let user = User::new(agent);
    let run = user.run(&fixing(), &["--fault", "401"], &[]);
    assert!(run["status"] == "error" && run["reason"].to_string().contains("Check its key"), "{run:#}");
    assert!(user.requests().matches(r#""method": "POST""#).count() <= 6);
}

fn waits_out_a_rate_limit(agent: &str) {
    let run = User::new(agent).run(&fixing(), &["--fault", "429", "--fault-at", "1", "--fault-times", "2"], &[]);
    assert_eq!(json!([run["status"], run["attempts"]]), json!(["verified", 1]), "{run:#}");
    assert!(events(&run, "notice").any(|notice| notice.contains("retrying")), "{run:#}");
}

fn is_ended_at_the_token_limit(agent: &str) {
    let run = User::new(agent).run(&fixing(), &["--fault", "hang", "--fault-at", "1"], &["--set", "limits.tokens=500"]);
    assert!(run["status"] == "stopped" && run["input_tokens"].as_u64() >= Some(900), "{run:#}");
}

macro_rules! cases {
    ($($module:ident, $agent:literal: $($case:ident)*;)*) => {$(
        mod $module {$(
            #[test]
            #[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
            fn $case() {
                super::$case($agent);
            }
        )*}
    )*};
}

cases! {
    claude, "claude": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit;
    codex, "codex": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit;
    gemini, "gemini": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit;
    opencode, "opencode": fixes_the_example stops_at_a_wrong_key waits_out_a_rate_limit is_ended_at_the_token_limit;
    gemini_over_acp, "gemini --acp": fixes_the_example stops_at_a_wrong_key;
    opencode_over_acp, "opencode acp": fixes_the_example stops_at_a_wrong_key;
}

#[test]
#[ignore = "needs the agent CLIs that .ci/agents.sh installs"]
fn a_reply_that_gemini_got_only_half_of_is_asked_for_again() {
    let run = User::new("gemini").run(&fixing(), &["--fault", "cut", "--fault-at", "1", "--fault-times", "1"], &[]);
    assert!(run["status"] == "verified" && run["input_tokens"].as_u64() > Some(1800), "{run:#}");
}
