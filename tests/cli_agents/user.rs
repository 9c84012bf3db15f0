//! A user of the real agent CLIs, with a scratch HOME, a cleared environment, a PATH with no agent on it, and no
//! network but loopback.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::Project;

const OFFLINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock/offline.py");
/// Each test has a network of its own, so the port is free.
const PORT: &str = "8431";
pub const URL: &str = "http://127.0.0.1:8431";
pub const KEY: &str = "dummy-key-for-the-mock";
pub const SIGNAL: &str = "/usage says that 2000 is no leap year, see @notes.txt";
pub const FIX: &str = "sed -i 's/year % 100 != 0/(year % 100 != 0 or year % 400 == 0)/' leap.py";

/// A user who has set up all four CLIs, with a copy of the example in their HOME.
pub struct User(pub Project);

impl User {
    /// `agent` is a preset, or a CLI with the argument that makes it speak ACP.
    pub fn new(agent: &str) -> Self {
        let mut project = Project::empty();
        project.dir = project.top.join("home/project");
        project.write("notes.txt", "A FILE THAT WAS ONLY MENTIONED").copy("examples/bugfix");
        let program = Self::program(agent);
        let settings = match agent.split_once(' ') {
            Some(_) => json!({"kind": "acp", "run": program}),
            None => json!({"kind": agent, "program": program}),
        };
        let harness = project.read("harness.yaml").replace("agent: claude", &format!("agent: {settings}"));
        let rules = "workspace: {sandbox: required}\nstages: {answer: {attempts: 1}}\nlimits: {attempt: 3m}\n";
        project.write("harness.yaml", format!("{harness}{rules}"));
        project.set("PATH", format!("{}/node/bin:{}", installed(), project.env["PATH"].display()));
        let mut user = Self(project);
        user.set_variables();
        user.configure_agents();
        user
    }

    pub fn program(agent: &str) -> String {
        format!("{}/node_modules/.bin/{agent}", installed())
    }

    pub fn write(&self, path: &str, text: &str) {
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

    /// Runs a program beside a mock that follows `script`, and gives its lines of JSON.
    pub fn beside_mock(&self, script: &Value, faults: &[&str], program: &[&str]) -> Vec<Value> {
        let mut command = self.0.command("unshare");
        command.args(["--map-root-user", "--net", "python3", OFFLINE, &script.to_string()]).args(faults);
        command.args(["--port", PORT, "--log"]).arg(self.0.probe.join("requests"));
        let output = command.arg("--").args(program).output().unwrap();
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn pipe(&self, script: &Value, faults: &[&str], args: &[&str]) -> Value {
        let program = [&[env!("CARGO_BIN_EXE_pipe")], args, &["--json"]].concat();
        self.beside_mock(script, faults, &program).pop().expect("pipe printed a line")
    }

    /// The run as `pipe show` has it afterwards.
    pub fn run(&self, script: &Value, faults: &[&str], args: &[&str]) -> Value {
        let before = files(&self.0.top.join("home"));
        self.pipe(script, faults, &[&["run", SIGNAL], args].concat());
        assert_eq!(files(&self.0.top.join("home")), before, "the user's own files changed");
        self.pipe(script, &[], &["show", "last"])
    }

    pub fn requests(&self) -> String {
        fs::read_to_string(self.0.probe.join("requests")).unwrap()
    }
}

fn installed() -> String {
    std::env::var("PIPE_TEST_AGENTS").expect("PIPE_TEST_AGENTS names what .ci/agents.sh installed")
}

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".pipe"));
    let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { [(path.clone(), read(&path))].into() }).collect()
}

pub fn fixing() -> Value {
    json!([["shell", FIX], ["text", "All done."]])
}

pub fn events<'a>(run: &'a Value, kind: &'a str) -> impl Iterator<Item = String> + 'a {
    let events = run["calls"][0]["events"].as_array().unwrap();
    events.iter().filter(move |event| event["kind"] == kind).map(Value::to_string)
}
