//! A scratch project that tests drive through the `pipe` binary alone.
#![allow(dead_code, clippy::unwrap_used, reason = "each test file uses a part of it, and a test may panic")]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const BROKEN: &str = "echo $(($1 - $2))\n";
pub const FIXED: &str = "echo $(($1 + $2))\n";
/// A shell line that mends the project's bug.
pub const FIX: &str = "echo 'echo $(($1 + $2))' > add.sh";
/// A shell line that changes a file and mends nothing.
pub const FIDDLE: &str = "echo '# looked' >> add.sh";
pub const GATE: &str = "sh tests/test_add.sh";
const TEST: &str = "test \"$(sh add.sh 2 3)\" = 5 || { echo sum-is-wrong; exit 1; }\n";
/// No test may find one of these on PATH.
const AGENT_PROGRAMS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// A git repository with one bug and one test. Commands may write to `$PROBE`.
pub struct Project {
    pub top: PathBuf,
    pub dir: PathBuf,
    pub probe: PathBuf,
    /// All of `pipe`'s environment.
    pub env: BTreeMap<String, OsString>,
    _scratch: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A `pipe` in the background, killed when dropped.
pub struct Started(pub Child);

impl Project {
    pub fn new() -> Self {
        let project = Self::empty();
        project.write("add.sh", BROKEN).write("tests/test_add.sh", TEST);
        project.git(&["init", "-q"]);
        project.commit("Start");
        project
    }

    /// An empty folder that is no repository.
    pub fn empty() -> Self {
        let scratch = tempfile::Builder::new().prefix("pipe-test-").tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let [dir, probe, home] = ["project", "probe", "home"].map(|name| top.join(name));
        [&dir, &probe, &home].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let env = [
            ("PATH", path_without_agents(&top)),
            ("HOME", home.into()),
            ("PROBE", probe.clone().into()),
            ("PIPE_CACHE_DIR", top.join("cache").into()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self { top, dir, probe, env, _scratch: scratch }
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Lets `pipe` reach the Hugging Face hub, and its cache, as this process would.
    pub fn reach_the_hub(&mut self) -> &mut Self {
        let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache"))).expect("a home folder");
        self.set("HF_HOME", cache.join("huggingface"));
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let is_for_the_model = ["HF_", "SSL_CERT_", "RAYON_"].iter().any(|start| name.starts_with(start));
            if is_for_the_model || name.to_lowercase().ends_with("_proxy") {
                self.set(&name, value);
            }
        }
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    /// Copies in a folder of this repository, such as `examples/bugfix`.
    pub fn copy(&self, folder: &str) -> &Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(".");
        assert!(Command::new("cp").arg("-R").arg(source).arg(&self.dir).status().unwrap().success());
        let _absent = fs::remove_dir_all(self.dir.join(".pipe"));
        self
    }

    /// A program in the project's folder, with the project's environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn git(&self, args: &[&str]) -> String {
        let done = self
            .command("git")
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(args)
            .output()
            .unwrap();
        assert!(done.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    pub fn commit(&self, message: &str) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", message]);
    }

    /// Writes `harness.yaml`, whose agent is a shell line and whose G2 is the project's test, with `keys` merged in.
    pub fn harness(&self, agent: &str, keys: Value) -> &Self {
        self.harness_at("harness.yaml", agent, keys)
    }

    pub fn harness_at(&self, file: &str, agent: &str, keys: Value) -> &Self {
        let mut harness = json!({
            "agent": {"kind": "command", "run": agent},
            "workspace": {"writable": [self.probe]},
            "blocks": {"gates": {"g2": [{"name": "tests", "run": GATE}]}},
        });
        if keys.get("agent").is_some() {
            harness["agent"] = Value::Null;
        }
        merge(&mut harness, keys);
        self.write(file, format!("{harness:#}"))
    }

    /// Writes `tasks.jsonl`.
    pub fn tasks(&self, rows: impl IntoIterator<Item = Value>) -> &Self {
        self.write("tasks.jsonl", rows.into_iter().map(|row| format!("{row}\n")).collect::<String>())
    }

    pub fn pipe(&self, args: &[&str]) -> Ran {
        self.pipe_with_input(args, b"")
    }

    pub fn pipe_with_input(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut command = self.command(env!("CARGO_BIN_EXE_pipe"));
        let mut child =
            command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _unread = child.stdin.take().unwrap().write_all(input);
        let done = child.wait_with_output().unwrap();
        let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: done.status.code().unwrap_or(-1), out, err }
    }

    pub fn start(&self, args: &[&str]) -> Started {
        Started(
            self.command(env!("CARGO_BIN_EXE_pipe"))
                .args(args)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    /// Runs one signal, expects an exit code, and gives the run's JSON.
    #[track_caller]
    pub fn run(&self, flags: &[&str], code: i32) -> Value {
        self.pipe(&[&["run", "add is wrong", "--json"], flags].concat()).exits(code).one()
    }

    #[track_caller]
    pub fn show(&self, run: &Value) -> Value {
        self.pipe(&["show", id(run), "--json"]).exits(0).one()
    }

    /// The prompts of a run's calls in one stage.
    #[track_caller]
    pub fn prompts(&self, run: &Value, stage: &str) -> Vec<String> {
        let shown = self.show(run);
        let calls = shown["calls"].as_array().unwrap().iter().filter(|call| call["stage"] == stage);
        calls.map(|call| call["prompt"].as_str().unwrap().to_owned()).collect()
    }

    /// The lines that commands have written to `$PROBE/name`.
    pub fn noted(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.probe.join(name)).unwrap_or_default().lines().map(String::from).collect()
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn one(&self) -> Value {
        let [only] = <[Value; 1]>::try_from(self.lines()).unwrap();
        only
    }
}

impl Started {
    /// As by `kill -9`.
    pub fn kill(self) {}

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn code(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ended = (self.0.kill(), self.0.wait());
    }
}

pub fn id(run: &Value) -> &str {
    run["id"].as_str().unwrap()
}

/// Waits for something that must come to be. The bound is only there so that a failure ends.
#[track_caller]
pub fn until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process with this id, as a shell's `$$` printed it, still exists.
pub fn is_alive(pid: &str) -> bool {
    rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok()
}

pub fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            from.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value))
        }
        (into, from) => *into = from,
    }
}

/// This process's PATH, in which a folder that holds an agent's program gives way to links to all else in it.
fn path_without_agents(top: &Path) -> OsString {
    let path = std::env::var_os("PATH").unwrap();
    let folders = std::env::split_paths(&path).enumerate().map(|(index, folder)| {
        if AGENT_PROGRAMS.iter().all(|program| !folder.join(program).exists()) {
            return folder;
        }
        let links = top.join(format!("bin{index}"));
        fs::create_dir(&links).unwrap();
        for entry in folder
            .read_dir()
            .unwrap()
            .flatten()
            .filter(|entry| AGENT_PROGRAMS.iter().all(|program| entry.file_name() != *program))
        {
            std::os::unix::fs::symlink(entry.path(), links.join(entry.file_name())).unwrap();
        }
        links
    });
    std::env::join_paths(folders).unwrap()
}
