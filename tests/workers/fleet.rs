//! A project's server, store and workers. A command finds the name of its machine in `$MACHINE`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::{self, Project, Started, until};
use crate::servers::Temporal;

/// A shell line that notes where a run is, for [`visits`].
pub const NOTE: &str = "echo $PIPE_RUN $PIPE_TASK_ID $MACHINE >> $PROBE/visits";
/// A shell line that holds each worker's first call until two workers have one.
pub const MEET: &str = "touch $PROBE/at-$MACHINE; until test $(ls $PROBE | grep -c ^at-) -ge 2; do sleep 0.05; done";
pub const RUN_BATCH: [&str; 6] = ["run", "--tasks", "tasks.jsonl", "-j", "2", "--json"];

pub struct Fleet {
    pub server: Temporal,
    pub store: String,
}

pub struct Worker {
    pub name: String,
    pub process: Started,
    home: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Visit {
    pub run: String,
    pub task: String,
    pub machine: String,
}

impl Fleet {
    /// With a folder beside the project as the store.
    pub fn start(project: &mut Project) -> Self {
        let store = project.top.join("store");
        Self::with_store(project, &store.to_string_lossy())
    }

    /// Adds `workers` to the harness that the project has.
    pub fn with_store(project: &mut Project, store: &str) -> Self {
        let server = Temporal::start(project);
        amend(project, json!({"workers": {"temporal": server.address, "store": store}}));
        project.set("MACHINE", "coordinator");
        Self { server, store: store.to_owned() }
    }

    pub fn worker(&self, project: &Project, name: &str) -> Worker {
        self.worker_with(project, name, &[])
    }

    /// It starts in a folder of its name beside the project, and has a home and a cache of its own.
    pub fn worker_with(&self, project: &Project, name: &str, env: &[(&str, &str)]) -> Worker {
        let home = project.top.join(name);
        fs::create_dir_all(&home).unwrap();
        let mut command = project.command(env!("CARGO_BIN_EXE_pipe"));
        command.args(["worker", "--json", "--name", name, "--temporal", &self.server.address, "--store", &self.store]);
        command.current_dir(&home).env("HOME", &home).env("MACHINE", name);
        command.env("PIPE_CACHE_DIR", project.top.join(format!("cache-{name}")));
        command.stdout(File::create(home.join("out")).unwrap()).stderr(File::create(home.join("err")).unwrap());
        let process = Started(command.envs(env.iter().copied()).spawn().unwrap());
        let worker = Worker { name: name.to_owned(), process, home };
        until("the worker to be ready", || !worker.said("worker").is_empty());
        worker
    }

    /// Waits until the server knows a checkpoint of this run's assignment that has the step `key`.
    pub fn await_checkpoint(&self, run: &str, key: &str) {
        until("a checkpoint", || {
            let beat = self.server.describe(run)["pendingActivities"][0]["heartbeatDetails"].to_string();
            let hash = beat.split('"').find(|word| word.len() == 64);
            let file = hash.map(|hash| Path::new(&self.store).join(&hash[..2]).join(hash));
            file.is_some_and(|file| fs::read_to_string(file).unwrap().contains(&format!(r#""key":"{key}""#)))
        });
    }
}

impl Worker {
    /// Its JSON lines of one type.
    pub fn said(&self, kind: &str) -> Vec<Value> {
        let out = fs::read_to_string(self.home.join("out")).unwrap();
        out.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|it| it["type"] == kind)
            .collect()
    }

    pub fn errors(&self) -> String {
        fs::read_to_string(self.home.join("err")).unwrap()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the worker {} said:\n{}", self.name, self.errors());
        }
    }
}

/// Merges `keys` into the project's harness.
pub fn amend(project: &Project, keys: Value) {
    let mut harness: Value = serde_json::from_str(&project.read("harness.yaml")).unwrap();
    rig::merge(&mut harness, keys);
    project.write("harness.yaml", harness.to_string());
}

pub fn visits(project: &Project) -> Vec<Visit> {
    let visit = |line: String| {
        let [run, task, machine] = Vec::from_iter(line.split(' ').map(String::from)).try_into().unwrap();
        Visit { run, task, machine }
    };
    project.noted("visits").into_iter().map(visit).collect()
}

/// Those that have been visited, by name.
pub fn machines(project: &Project) -> Vec<String> {
    BTreeSet::from_iter(visits(project).into_iter().map(|visit| visit.machine)).into_iter().collect()
}

/// A project with a bug, and a task for each of `ids`.
pub fn batch(agent: &str, keys: Value, ids: &[&str]) -> Project {
    let project = Project::new();
    project.harness(&format!("{NOTE}; {agent}"), keys);
    project.tasks(ids.iter().map(|id| json!({"id": id, "signal": "add is wrong"})));
    project
}

/// Every file at or below `path`.
pub fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

pub fn holds(path: &Path, text: &str) -> bool {
    files(path).iter().any(|file| fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)))
}
