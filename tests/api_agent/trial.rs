//! One run of `pipe` with the `api` agent, a mock provider, and what each of them saw.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub use crate::rig::FIX;
use crate::rig::{Project, until};

pub const PROVIDERS: [&str; 3] = ["anthropic", "openai", "gemini"];
pub const SIGNAL: &str = "add.sh subtracts";
pub const KEY: &str = "dummy-key-for-the-mock";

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
        let log = std::fs::read(self.log.path()).unwrap();
        serde_json::Deserializer::from_slice(&log).into_iter().map_while(Result::ok).collect()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }
}

pub struct Trial {
    pub project: Project,
    harness: Value,
    script: Value,
    flags: String,
}

impl Trial {
    pub fn new(provider: &str, script: Value) -> Self {
        let harness = json!({
            "agent": {"kind": "api", "provider": provider, "model": "mock-1"},
            "workspace": {"sandbox": if cfg!(target_os = "linux") { "required" } else { "auto" }},
            "stages": {"answer": {"attempts": 1}},
        });
        let mut project = Project::new();
        project.set(&format!("{}_API_KEY", provider.to_uppercase()), KEY);
        Self { project, harness, script, flags: String::new() }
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

    /// Adds an executable file to the project.
    pub fn script(self, path: &str, content: &str) -> Self {
        self.project.write(path, content);
        std::fs::set_permissions(self.project.dir.join(path), PermissionsExt::from_mode(0o755)).unwrap();
        self
    }

    pub fn run(self) -> Ran {
        self.with_mock(|project, _| {
            let ran = project.pipe(&["run", SIGNAL]);
            assert_ne!(ran.code, 2, "{}", ran.err);
        })
    }

    /// Presses Ctrl-C once the provider has a request.
    pub fn interrupted(self) -> Ran {
        self.with_mock(|project, mock| {
            let pipe = project.start(&["run", SIGNAL]);
            until("a request", || !mock.requests().is_empty());
            pipe.signal(Signal::INT);
            assert_eq!(pipe.code(), Some(130));
        })
    }

    fn with_mock(self, run: impl Fn(&Project, &Mock)) -> Ran {
        let mock = Mock::start(&self.script, &self.flags);
        let Self { project, harness, .. } = self.agent(json!({"url": mock.url}));
        run(project.harness("", harness), &mock);
        let requests = mock.requests().into_iter().filter(|request| request["method"] == "POST").collect();
        Ran { run: project.pipe(&["show", "last", "--json"]).exits(0).one(), requests }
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
