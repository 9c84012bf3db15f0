//! A small project with a bug, a mock provider, and one run of `pipe` on them.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

pub const PROVIDERS: [&str; 3] = ["anthropic", "openai", "gemini"];
pub const KEY: &str = "dummy-key-for-the-mock";
pub const FIX: &str = "echo 'def add(a, b): return a + b' > calc.py";

pub fn shell(command: &str) -> Value {
    json!(["shell", command])
}

pub fn tool(name: &str, arguments: Value) -> Value {
    json!(["tool", name, arguments])
}

pub fn done() -> Value {
    json!(["text", "Done."])
}

pub struct Mock {
    pub url: String,
    server: Child,
    log: NamedTempFile,
}

impl Mock {
    pub fn start(script: &Value, flags: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new("python3");
        command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock/provider.py"), &script.to_string()]);
        command.args(flags.split_whitespace()).arg("--log").arg(log.path());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url, server, log }
    }

    pub fn requests(&self) -> Vec<Value> {
        lines(&std::fs::read(self.log.path()).unwrap())
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }
}

fn lines(bytes: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(bytes).into_iter().map_while(Result::ok).collect()
}

pub struct Trial {
    root: TempDir,
    harness: Value,
    script: Value,
    flags: String,
    key_name: Option<String>,
}

impl Trial {
    pub fn new(provider: &str, script: Value) -> Self {
        let harness = json!({
            "agent": {"kind": "api", "provider": provider, "model": "mock-1"},
            "workspace": {"sandbox": if cfg!(target_os = "linux") { "required" } else { "auto" }},
            "stages": {"answer": {"attempts": 1}},
            "blocks": {"gates": {"g2": [{"run": "grep -q 'a + b' calc.py"}]}},
        });
        let key_name = Some(format!("{}_API_KEY", provider.to_uppercase()));
        let trial = Self { root: tempfile::tempdir().unwrap(), harness, script, flags: String::new(), key_name };
        trial.script("calc.py", "def add(a, b): return a - b\n")
    }

    pub fn agent(self, settings: Value) -> Self {
        self.harness(json!({"agent": settings}))
    }

    /// Sets keys one level down. `null` removes one.
    pub fn harness(mut self, changes: Value) -> Self {
        for (section, keys) in changes.as_object().unwrap() {
            for (key, value) in keys.as_object().unwrap() {
                self.harness[section][key] = value.clone();
            }
            self.harness[section].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        self
    }

    pub fn mock(self, flags: &str) -> Self {
        Self { flags: flags.into(), ..self }
    }

    pub fn without_key(self) -> Self {
        Self { key_name: None, ..self }
    }

    /// Adds an executable file to the project.
    pub fn script(self, path: &str, content: &str) -> Self {
        let path = self.root.path().join("project").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        self
    }

    pub fn run(self) -> Ran {
        self.run_and(|_, _| {})
    }

    /// Presses Ctrl-C once the provider has a request.
    pub fn interrupted(self) -> Ran {
        self.run_and(|pipe, mock| {
            let began = Instant::now();
            while mock.requests().is_empty() {
                assert!(began.elapsed() < Duration::from_secs(60), "no request came");
                std::thread::sleep(Duration::from_millis(50));
            }
            kill_process(Pid::from_child(pipe), Signal::INT).unwrap();
        })
    }

    fn run_and(self, meanwhile: impl Fn(&Child, &Mock)) -> Ran {
        let mock = Mock::start(&self.script, &self.flags);
        let trial = self.agent(json!({"url": mock.url}));
        std::fs::write(trial.root.path().join("project/harness.yaml"), format!("{:#}", trial.harness)).unwrap();
        let pipe = trial.pipe(&["run", "add() subtracts"]);
        meanwhile(&pipe, &mock);
        let errors = String::from_utf8_lossy(&pipe.wait_with_output().unwrap().stderr).into_owned();
        let run = lines(&trial.pipe(&["show", "last"]).wait_with_output().unwrap().stdout).pop();
        Ran { run: run.unwrap_or_else(|| panic!("no run: {errors}")), requests: mock.requests() }
    }

    fn pipe(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pipe"));
        command.args(arguments).arg("--json").current_dir(self.root.path().join("project"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.root.path());
        command.envs(self.key_name.iter().map(|name| (name, KEY)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

pub struct Ran {
    /// As `pipe show` gives it.
    pub run: Value,
    pub requests: Vec<Value>,
}

impl Ran {
    #[track_caller]
    pub fn ended(&self, status: &str) -> &Self {
        assert_eq!(self.run["status"], status, "{:#}", self.run);
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.run["reason"].as_str().unwrap().contains(words), "{:#}", self.run);
        self
    }

    #[track_caller]
    pub fn noted(&self, words: &str) -> &Self {
        assert!(self.fields("notice", "text").iter().any(|text| text.contains(words)), "{:#}", self.run);
        self
    }

    pub fn sent(&self, request: usize) -> String {
        self.requests[request]["body"].to_string()
    }

    pub fn events(&self, kind: &str) -> Vec<&Value> {
        let calls = self.run["calls"].as_array().unwrap().iter();
        calls.flat_map(|call| call["events"].as_array().unwrap()).filter(|event| event["kind"] == kind).collect()
    }

    pub fn fields(&self, kind: &str, field: &str) -> Vec<String> {
        self.events(kind).iter().map(|event| event[field].as_str().unwrap().to_owned()).collect()
    }

    pub fn results(&self) -> Vec<String> {
        self.fields("tool_result", "output")
    }
}
