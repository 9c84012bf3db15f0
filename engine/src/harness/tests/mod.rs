//! A scratch project and a registry of stand-ins, shared by the tests of the harness file.

mod errors;
mod loading;
mod locking;
mod nesting;
mod overriding;
mod parsing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pipe_host::Error;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{AgentSpec, BuildContext, Harness, Overrides, Registry, Section};
use crate::agent::{Agent, AgentKind, Call, Failure};
use crate::block::{Block, BlockKind, Role};
use crate::config::{ConfigError, settings};

const BUILTIN: &[(&str, &str)] = &[
    ("minimal.yaml", "stages: {answer: {attempts: 1}}\nblocks: {wiki: {recall: 7}}\n"),
    ("seeds/software.md", "built-in seed"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Command {
    run: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Model {
    #[serde(default)]
    model: String,
}

/// Tells its settings through `commands`.
struct Named(String);

impl Agent for Named {
    fn call(&self, _: &Call<'_>) -> Result<String, Failure> {
        Ok(self.0.clone())
    }

    fn commands(&self) -> Vec<&str> {
        vec![&self.0]
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Settings {
    recall: u32,
    file: Option<String>,
    folder: Option<String>,
    agent: Option<AgentSpec>,
    g2: Vec<Command>,
    pipes: Vec<Value>,
}

struct Plain;

impl Block for Plain {}

thread_local! {
    static BUILT: std::cell::RefCell<Vec<Arc<Harness>>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// The sub-harness that was built last.
fn last_sub_harness() -> Arc<Harness> {
    BUILT.with_borrow_mut(Vec::pop).unwrap()
}

/// Tells what it read through the harness's warnings.
fn build_block(keys: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let keys: Settings = settings::read(keys)?;
    if keys.recall > 100 || keys.g2.iter().any(|gate| gate.run.is_empty()) {
        return Err(ConfigError::at("", "out of range"));
    }
    if let Some(file) = &keys.file {
        context.warn(context.read_own(file).map_err(|error| error.under("file"))?);
    }
    for folder in keys.folder.iter().filter(|folder| context.exists(folder)) {
        for name in context.list(folder) {
            context.warn(format!("{name} -> {:?}", context.link_target(&format!("{folder}/{name}"))));
        }
    }
    keys.agent.map(|agent| context.agent(&agent)).transpose().map_err(|error| error.under("agent"))?;
    for (place, which) in keys.pipes.iter().enumerate() {
        let harness = context.harness(which).map_err(|error| error.under(place).under("pipes"))?;
        BUILT.with_borrow_mut(|built| built.push(harness));
    }
    Ok(Arc::new(Plain))
}

fn registry() -> Arc<Registry> {
    let block = |name| BlockKind {
        name,
        role: Role::Persist,
        family: name == "custom",
        schema: |generator| generator.subschema_for::<Settings>(),
        build: Arc::new(build_block),
    };
    let command = AgentKind {
        name: "command",
        schema: Command::json_schema,
        build: |keys, _| Ok(Arc::new(Named(settings::read::<Command>(keys)?.run))),
    };
    let claude = AgentKind {
        name: "claude",
        schema: Model::json_schema,
        build: |keys, _| Ok(Arc::new(Named(settings::read::<Model>(keys)?.model))),
    };
    let notify = Section {
        commands: |line| Vec::from_iter(line.as_str()),
        key: "notify",
        schema: String::json_schema,
        validate: |keys| settings::read::<String>(keys).map(drop),
    };
    let blocks = ["wiki", "gates", "seed", "custom"].map(block).into();
    Arc::new(Registry {
        refresh_instructions: None,
        blocks,
        agents: vec![command, claude],
        sections: vec![notify],
        builtin: BUILTIN,
    })
}

struct Project(tempfile::TempDir);

impl Project {
    fn with(harness: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("harness.yaml", harness);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    fn open(&self, name: &str, line: &[&str]) -> pipe_host::Result<Harness> {
        Harness::load(&self.path(name), &flags(line), &registry())
    }

    fn load(&self, line: &[&str]) -> Harness {
        self.open("harness.yaml", line).unwrap()
    }

    /// The error, with paths from the project's folder.
    fn refusal(&self, line: &[&str]) -> String {
        let error = self.open("harness.yaml", line).unwrap_err();
        assert!(matches!(error, Error::Input(_)), "{error:?}");
        error.to_string().replace(self.path("").to_str().unwrap(), "")
    }

    fn own_files(&self, harness: &Harness) -> Vec<String> {
        let inside = |path: &Path| path.strip_prefix(self.path("")).unwrap().display().to_string();
        harness.own_files().iter().map(|path| inside(path)).collect()
    }
}

/// `+block`, `-block`, `allow GLOB` or `PATH=VALUE`.
fn flags(line: &[&str]) -> Overrides {
    let after = |mark| line.iter().filter_map(|flag| flag.strip_prefix(mark)).map(String::from).collect();
    let set = line.iter().filter(|flag| flag.contains('=')).map(|flag| Overrides::parse_set(flag).unwrap()).collect();
    Overrides { with: after("+"), without: after("-"), allow: after("allow "), set, ..Overrides::default() }
}

#[track_caller]
fn assert_says(message: &str, start: &str, part: &str) {
    assert!(message.starts_with(start) && message.contains(part), "expected {start:?} and {part:?} in:\n{message}");
}
