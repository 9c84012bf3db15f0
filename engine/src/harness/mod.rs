//! The harness file: read with what it extends, overridden, checked, and built into blocks, stages and agents.

mod agents;
mod build;
mod check;
mod context;
mod document;
mod files;
pub mod lock;
mod network;
mod origin;
mod overrides;
mod paths;
mod schema;
mod source;
pub mod spec;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::{Agent, AgentKind};
use crate::block::{Block, BlockKind, Role};
pub use crate::config::{ConfigError, settings};
use crate::criteria::Criterion;
use crate::gate::{Check, Gate};
pub(crate) use check::var_in_env;
pub use context::BuildContext;
use files::{Files, Seen};
pub use overrides::Overrides;
use pipe_host::{Error, Result};
pub use schema::schema;
use source::Source;
pub use spec::{AgentSpec, Spec};
pub use template::Template;

/// All that a harness may name.
#[derive(Clone, Default)]
pub struct Registry {
    pub blocks: Vec<BlockKind>,
    pub agents: Vec<AgentKind>,
    pub sections: Vec<Section>,
    /// Built-in files by path, with their text. `extends: minimal` finds `minimal.yaml`.
    pub builtin: &'static [(&'static str, &'static str)],
}

/// A top-level key that another crate reads.
#[derive(Clone, Copy)]
pub struct Section {
    pub key: &'static str,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub validate: fn(&Value) -> Result<(), ConfigError>,
}

/// A harness that has been checked and is ready to run.
pub struct Harness {
    /// Absolute. An inline or built-in sub-harness has its parent's.
    pub file: PathBuf,
    /// The absolute folder of `file`.
    pub dir: PathBuf,
    pub spec: Spec,
    /// Every block mentioned, on or off, in the registry's order.
    pub blocks: Vec<Slot>,
    pub question: Option<Stage>,
    pub answer: Stage,
    pub agent: Arc<dyn Agent>,
    pub warnings: Vec<String>,
    source: Source,
    files: Arc<Files>,
    seen: Seen,
    own: BTreeSet<String>,
    from: Option<PathBuf>,
    nested: Vec<Arc<Harness>>,
}

/// A block in its place in a harness.
#[derive(Clone)]
pub struct Slot {
    pub name: String,
    /// The dotted path of its settings.
    pub path: String,
    pub role: Role,
    pub on: bool,
    pub block: Arc<dyn Block>,
}

impl Slot {
    /// Whether it could hold a run for a person, at least where a judge is unsure.
    pub fn asks_a_person(&self) -> bool {
        let doubt = [Check { unsure: true, ..Check::new("", Err(String::new())) }];
        [Gate::Admit, Gate::G1, Gate::G2].into_iter().any(|gate| self.block.hold(gate, &doubt).is_some())
    }
}

#[derive(Clone)]
pub struct Stage {
    pub template: Template,
    pub agent: Arc<dyn Agent>,
}

/// A harness as it was, with all that was read to build it. Its paths are relative, since projects move.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Frozen {
    source: Source,
    files: Seen,
}

impl Harness {
    /// Reads what `file` extends, then `file`, then `harness.lock`, then `overrides`; the later wins.
    pub fn load(file: &Path, overrides: &Overrides, registry: &Arc<Registry>) -> Result<Self> {
        let (root, name) = files::split(file)?;
        let files = Arc::new(Files::new(root, registry.clone(), Seen::default()));
        let mut seen = Seen::default();
        let mut source = Source::read(&name, &files, &mut seen)?;
        lock::apply(&mut source, &files)?;
        overrides.apply(&mut source, registry)?;
        build::top(source, &files, seen)
    }

    /// The harness that `file` would be if it held `text`.
    pub fn from_text(file: &Path, text: &str, registry: &Arc<Registry>) -> Result<Self> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let files = Arc::new(Files::new(files::root_of(file, &name), registry.clone(), Seen::of_text(&name, text)));
        let mut seen = Seen::default();
        build::top(Source::read(&name, &files, &mut seen)?, &files, seen)
    }

    /// This harness with more overrides. A file that it has read is not read again.
    pub fn with(&self, overrides: &Overrides) -> Result<Self> {
        let mut source = self.source.clone();
        overrides.apply(&mut source, self.registry())?;
        build::top(source, &self.files, Seen::default())
    }

    pub fn freeze(&self) -> Frozen {
        Frozen { source: self.source.clone(), files: self.seen.clone() }
    }

    /// `file` is where the project's harness file is now, or a sub-harness's own. It need not exist.
    pub fn thaw(frozen: Frozen, file: &Path, registry: &Arc<Registry>) -> Result<Self> {
        let root = files::root_of(file, &frozen.source.file);
        let files = Arc::new(Files::new(root, registry.clone(), frozen.files));
        build::top(frozen.source, &files, Seen::default())
    }

    pub fn on(&self) -> impl Iterator<Item = &Slot> {
        self.blocks.iter().filter(|slot| slot.on)
    }

    /// Those of the blocks that are on, at every gate.
    fn criteria(&self) -> impl Iterator<Item = &Criterion> {
        let gates = [Gate::Admit, Gate::G1, Gate::G2, Gate::G3];
        self.on().flat_map(move |slot| gates.into_iter().flat_map(|gate| slot.block.criteria(gate)))
    }

    pub fn blocks_on(&self) -> Vec<String> {
        self.on().map(|slot| slot.name.clone()).collect()
    }

    /// The merged keys as written, with each block as a map with `enabled` and each agent as a map with `kind`.
    pub fn document(&self) -> &Value {
        &self.source.document
    }

    /// [`Self::document`] with the engine's defaults filled in.
    pub fn effective(&self) -> Value {
        let mut spec = self.spec.clone();
        spec.version = Some(check::VERSION);
        spec.stages.answer.prompt = spec.stages.answer.prompt_file.is_none().then(|| self.answer.template.source());
        if let (Some(written), Some(stage)) = (&mut spec.stages.question, &self.question) {
            written.prompt = written.prompt_file.is_none().then(|| stage.template.source());
        }
        let mut effective = serde_json::to_value(spec).unwrap_or_default();
        for path in [&[][..], &["workspace"], &["stages"], &["stages", "question"], &["stages", "answer"]] {
            if let Some(Value::Object(keys)) = document::get_mut(&mut effective, path) {
                keys.retain(|_, value| !value.is_null());
            }
        }
        if let Value::Object(keys) = &mut effective {
            let sections = self.registry().sections.iter();
            keys.extend(sections.filter_map(|known| Some((known.key.to_owned(), self.section(known.key)?.clone()))));
        }
        effective
    }

    /// The value at a dotted path of [`Self::effective`].
    pub fn get(&self, dotted: &str) -> Option<Value> {
        document::get(&self.effective(), &document::keys(dotted)).cloned()
    }

    pub fn section(&self, key: &str) -> Option<&Value> {
        self.document().get(key)
    }

    /// Where a path that is written in this harness lies, be it in the file itself or in one that it extends.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.files.absolute(&self.source.resolve(path, &self.files, &mut Seen::default()))
    }

    /// The files that make up the harness, which an agent may never change. `harness.lock` is one even if absent.
    pub fn own_files(&self) -> Vec<PathBuf> {
        self.own.iter().filter(|key| !files::is_builtin(key)).map(|key| self.files.absolute(key)).collect()
    }

    /// The canonical `workspace.from`; `None` for `none`.
    pub fn from_dir(&self) -> Option<PathBuf> {
        self.from.clone()
    }

    /// A fault with a full path, as an error that names the file and the line, or the flag.
    pub fn locate(&self, error: &ConfigError) -> Error {
        origin::locate(&self.source.origins, &self.files, error)
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.files.registry
    }
}

impl std::fmt::Debug for Harness {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Harness").field("file", &self.file).field("document", self.document()).finish()
    }
}
