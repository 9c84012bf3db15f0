//! The harness, less each setting through which a rebuild could reach the project.

use pipe_engine::block::rebuild::Blueprint;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::tasks::Task;
use pipe_host::Result;
use pipe_host::files::Globs;
use serde_json::{Value, json};

/// Folders of installed tools, which hold none of the project's knowledge.
const INSTALLATIONS: [&str; 3] = ["node_modules", ".venv", "venv"];

/// What a rebuild is asked.
pub fn task(harness: &Harness) -> Task {
    Task::from_signal(match harness.spec.stages.answer.output.as_deref() {
        Some(file) if !harness.answer.agent.has_tools() => format!("Write {file} as the Seed describes it."),
        _ => "This project's files are gone, but for its Seed and whatever else you find in this folder. \
              Build it again from the Seed, and write each file in full. Nobody can be asked: where the Seed is \
              silent, do what is most usual."
            .to_owned(),
    })
}

/// For judging rebuilt files. It writes nothing in the project, and finds none of the `artifacts` there.
pub fn for_checks(harness: &Harness, artifacts: &Globs) -> Result<Harness> {
    let workspace = &harness.spec.workspace;
    let mut set = common(harness);
    set.push(("workspace.readable", only(&workspace.readable, |path| !artifacts.matches(plain(path)))));
    if let Some(keep) = workspace.keep.as_ref().filter(|_| workspace.setup.is_none()) {
        set.push(("workspace.keep", only(keep, |path| !artifacts.matches(plain(path)))));
    }
    changed(harness, Vec::new(), set)
}

/// For the agent. `sets_up` tells whether `workspace.setup` can run on what survives.
pub fn for_agent(harness: &Harness, task: &Task, survives: &Globs, sets_up: bool) -> Result<Harness> {
    let workspace = &harness.spec.workspace;
    let is_harmless =
        |path: &str| survives.matches(plain(path)) || plain(path).split('/').any(|name| INSTALLATIONS.contains(&name));
    let mut set = common(harness);
    set.push(("workspace.readable", only(&workspace.readable, |path| !is_inside(harness, path) || is_harmless(path))));
    // The prompt would name the tests, and an artifact can itself be protected.
    set.push(("workspace.protect", json!([])));
    set.push(("stages.question", Value::Null));
    if !sets_up {
        set.push(("workspace.setup", Value::Null));
    }
    if let Some(keep) = workspace.keep.as_ref().filter(|_| workspace.setup.is_none() || !sets_up) {
        set.push(("workspace.keep", only(keep, is_harmless)));
    }
    if !template_can_ask(harness, task) {
        set.push(("stages.answer.prompt", json!("{{ question }}")));
    }
    let declaring = harness.blocks.iter().filter(|slot| !slot.on && slot.block.blueprint() != Blueprint::default());
    changed(harness, declaring.map(|slot| slot.name.clone()).collect(), set)
}

fn common(harness: &Harness) -> Vec<(&'static str, Value)> {
    let writable = only(&harness.spec.workspace.writable, |path| !is_inside(harness, path));
    // With `from: none` the project is the harness's folder, where artifacts are applied.
    let from = harness.from_dir().is_none().then(|| ("workspace.from", json!(".")));
    [("workspace.writable", writable)].into_iter().chain(from).collect()
}

fn changed(harness: &Harness, with: Vec<String>, set: Vec<(&str, Value)>) -> Result<Harness> {
    let set = set.into_iter().map(|(path, value)| (path.to_owned(), value)).collect();
    harness.with(&Overrides { with, set, ..Overrides::default() })
}

/// A template cannot if it leaves the signal out, or needs a baseline or a field that the task lacks.
fn template_can_ask(harness: &Harness, task: &Task) -> bool {
    let template = &harness.answer.template;
    let context = json!({
        "signal": task.signal, "question": task.signal, "attempt": 1, "vars": harness.spec.vars, "task": task.visible(),
    });
    let asks = ["signal", "question", "task.signal"].into_iter().any(|name| template.mentions(name));
    asks && template.render(&context).is_ok()
}

fn only(paths: &[String], keeps: impl Fn(&str) -> bool) -> Value {
    paths.iter().map(String::as_str).filter(|path| keeps(path)).collect()
}

fn plain(path: &str) -> &str {
    path.trim_start_matches("./").trim_end_matches('/')
}

fn is_inside(harness: &Harness, path: &str) -> bool {
    harness.covers(&harness.place(path))
}
