//! A replayed run as a task, so that its failure stays a regression test after the project has moved on.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use pipe_engine::record::{Report, StoredRun};
use pipe_engine::run::Runner;
use pipe_engine::tasks::{self, Task};
use pipe_host::files::{Blobs, Mode, RelPath, Tree};
use pipe_host::{Context, Error, Result, text};
use serde_json::json;

/// The largest file that a task carries.
const FILE_BYTES: usize = 1 << 20;

/// A JSON Lines tasks file that can take one more task.
pub struct TasksFile {
    path: PathBuf,
    ids: BTreeSet<String>,
    needs_newline: bool,
}

impl TasksFile {
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |why: &str| Error::input(format!("cannot save a task in {}: {why}", path.display()));
        if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl") || it.eq_ignore_ascii_case("ndjson")) {
            return Err(refuse("name a JSON Lines file, such as tasks.jsonl"));
        }
        let bytes = match fs::read(path) {
            Ok(bytes) => bytes,
            Err(_) if !path.exists() && path.parent().is_some_and(|it| it.as_os_str().is_empty() || it.is_dir()) => {
                Vec::new()
            }
            Err(cause) => return Err(refuse(&cause.to_string())),
        };
        let saved = text::decode(&bytes);
        if str::from_utf8(&bytes).is_err() || saved.trim_start().starts_with('[') {
            return Err(refuse("it is not JSON Lines in UTF-8"));
        }
        let tasks = if saved.trim().is_empty() { Vec::new() } else { tasks::read(path)? };
        let needs_newline = !saved.is_empty() && !saved.ends_with('\n');
        Ok(Self { path: path.to_owned(), ids: tasks.into_iter().filter_map(|task| task.id).collect(), needs_newline })
    }

    /// Adds the run's task, with the files as the run found them, and gives its id. A run is saved once.
    pub fn save(&self, runner: &Runner, run: &StoredRun, replays: &[Report]) -> Result<String> {
        let id = format!("replay-{}", run.report.id);
        if !self.ids.contains(&id) {
            let mut saved = runner.record().sealed().unseal(run.inputs.task)?;
            runner.load_harness(run.inputs.harness)?.secrets().without_shapes().redact_json(&mut saved);
            let mut task = Task { id: Some(id.clone()), ..serde_json::from_value(saved).doing("read a stored run")? };
            if task.base.is_none() {
                pin(&mut task, runner, run, replays)?;
            }
            task.extra.insert("replay_of".into(), json!(run.report.id));
            let line = format!("{}{}\n", if self.needs_newline { "\n" } else { "" }, task.to_row());
            let file = OpenOptions::new().create(true).append(true).open(&self.path);
            file.and_then(|mut file| file.write_all(line.as_bytes())).at("write", &self.path)?;
        }
        Ok(id)
    }
}

/// The starting files become the last commit and what differs from it. Outside git they become the files that a run
/// changed, as they were before.
fn pin(task: &mut Task, runner: &Runner, run: &StoredRun, replays: &[Report]) -> Result<()> {
    let (record, order) = (runner.record(), runner.request_of(run)?);
    let Some(from) = order.harness.from_dir() else { return Ok(()) };
    let source = Tree::load(run.inputs.source, record)?;
    task.base = pipe_host::git::resolve_commit(&from, "HEAD").ok();
    let paths: Vec<RelPath> = match &task.base {
        Some(base) => {
            pipe_host::git::snapshot_at(&from, base, &order.closed, record)?.diff(&source).0.into_keys().collect()
        }
        None => replays
            .iter()
            .chain([&run.report])
            .flat_map(|it| &it.changed)
            .filter_map(|it| RelPath::new(it).ok())
            .collect(),
    };
    let own: Vec<RelPath> =
        order.harness.own_files().iter().filter_map(|path| order.harness.in_workspace(path)).collect();
    let (secrets, mut missed) = (order.harness.secrets().without_shapes(), BTreeSet::new());
    for path in paths.into_iter().filter(|path| !own.contains(path)) {
        let entry = source.get(path.as_str());
        let bytes = entry.filter(|entry| entry.mode != Mode::Link).map(|entry| record.get(entry.hash)).transpose()?;
        match bytes.filter(|bytes| bytes.len() <= FILE_BYTES).and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(text) => drop(task.files.entry(path).or_insert_with(|| secrets.redact(&text).into_owned())),
            None => drop(missed.insert(path.as_str().to_owned())),
        }
    }
    if !missed.is_empty() {
        let paths = text::headline(&Vec::from_iter(missed).join(", "), 300);
        runner.warn(&format!(
            "a task holds only small text files, so it cannot restore these to how the run found them: {paths}"
        ));
    }
    Ok(())
}
