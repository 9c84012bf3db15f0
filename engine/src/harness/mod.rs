//! The harness file: read with what it extends, overridden, checked, and built into blocks, stages and agents.

mod build;
mod check;
mod context;
mod document;
mod files;
pub mod lock;
mod network;
mod origin;
mod overrides;

mod registry;
mod schema;
mod source;
pub mod spec;
mod template;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use pipe_host::files::RelPath;
use pipe_host::secrets::{Environment, Secrets};
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::{Agent, Login, User};
use crate::block::rebuild::Blueprint;
use crate::block::{Block, Role};
pub use crate::config::{ConfigError, settings};
use crate::criteria::Criterion;
use crate::criteria::scripts::{Script, scripts};
use crate::gate::{Check, Gate};
pub(crate) use check::var_in_env;
pub use context::BuildContext;
use files::{Files, Seen};
pub use overrides::Overrides;
pub use registry::{Registry, Section};
pub use schema::schema;
use source::Source;
pub use spec::{AgentSpec, Spec};
pub use template::Template;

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
        let unsure = [Check { unsure: true, ..Check::new("", Err(String::new())) }];
        [Gate::Admit, Gate::G1, Gate::G2].into_iter().any(|gate| self.block.hold(gate, &unsure).is_some())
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

impl Frozen {
    pub fn has_agents_of(&self, other: &Self) -> bool {
        let agents = ["/agent", "/stages/question/agent", "/stages/answer/agent"];
        agents.iter().all(|key| self.source.document.pointer(key) == other.source.document.pointer(key))
    }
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

    /// This harness with one value changed. An error in that value begins with `by`, in place of a flag.
    pub fn with_value(&self, path: &str, value: &Value, by: &str) -> Result<Self> {
        let mut source = self.source.clone();
        overrides::set(&mut source, path, value, by, self.registry())?;
        build::top(source, &self.files, Seen::default())
    }

    /// Its [`Overrides::files`].
    pub fn edits(&self) -> &BTreeMap<String, Option<String>> {
        &self.source.edits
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
    pub(crate) fn criteria(&self) -> impl Iterator<Item = &Criterion> {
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

    /// Every agent that a run can call, some more than once.
    pub fn agents(&self) -> impl Iterator<Item = &Arc<dyn Agent>> {
        let stages = self.question.iter().chain([&self.answer]).map(|stage| &stage.agent);
        stages.chain([&self.agent]).chain(self.criteria().filter_map(Criterion::agent))
    }

    /// What its agents would find in the user's own terminal.
    pub(crate) fn user(&self) -> User {
        let set = self.spec.env.iter().map(|(name, value)| (name.into(), value.into()));
        User { env: std::env::vars_os().chain(set).collect(), project: self.from_dir() }
    }

    /// The variables that are secret though their names may not look it.
    pub(crate) fn secret_names(&self) -> Vec<String> {
        self.spec.secrets.iter().cloned().chain(self.agents().flat_map(|agent| agent.credentials())).collect()
    }

    /// The values that must not be stored or shown.
    pub fn secrets(&self) -> Secrets {
        let named = self.secret_names();
        let mut secrets = Secrets::from_environment(&named);
        secrets.add_env_files(&self.dir);
        self.from_dir().iter().filter(|from| **from != self.dir).for_each(|from| secrets.add_env_files(from));
        self.spec.env.iter().for_each(|(name, value)| secrets.add_variable(name, value, &named));
        secrets
    }

    /// The logins of its agents, each once, beginning with that of the answer stage.
    pub fn logins(&self) -> Vec<Login> {
        let (user, mut logins) = (self.user(), Vec::new());
        for login in [&self.answer.agent].into_iter().chain(self.agents()).flat_map(|agent| agent.access(&user).login) {
            logins.extend((!logins.contains(&login)).then_some(login));
        }
        logins
    }

    /// Whether `limits.cost` is the user's own, and not the default.
    pub fn sets_cost_limit(&self) -> bool {
        !self.document()["limits"]["cost"].is_null()
    }

    /// A line for each login, that says who pays.
    pub fn billing(&self) -> Vec<String> {
        let describe = |Login { name, subscription }| match (subscription, self.sets_cost_limit()) {
            (false, _) => format!("login: {name}"),
            (true, true) => format!("login: {name}; dollars are an estimate, and count toward your limits.cost"),
            (true, false) => format!("login: {name}; dollars are an estimate, and the default limits.cost is off"),
        };
        self.logins().into_iter().map(describe).collect()
    }

    /// Takes the agents' keys out of what all commands get, whatever their names, unless the harness hands them out.
    pub fn withhold_keys(&self, env: &mut Environment) {
        let user = self.user();
        let handed_out = |name: &OsStr| self.spec.secrets.iter().chain(self.spec.env.keys()).any(|it| name == &**it);
        for name in self.agents().flat_map(|agent| agent.access(&user).keys.into_keys()) {
            if !handed_out(&name) {
                env.remove(&name);
            }
        }
    }

    /// Where an absolute path lies in the workspace, if it lies within `workspace.from`.
    pub fn in_workspace(&self, path: &Path) -> Option<RelPath> {
        let mut plain = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        RelPath::new(plain.strip_prefix(self.from_dir()?).ok()?.to_str()?).ok()
    }

    /// Files that may hold the answers: the tasks file of each section that names one, and the workers' store.
    pub fn answer_files(&self) -> Vec<PathBuf> {
        let named =
            self.registry().sections.iter().filter_map(|section| self.section(section.key)?.get("tasks")?.as_str());
        named
            .filter_map(|path| self.resolve(path).canonicalize().ok())
            .chain(crate::run::workers::store_folder(self))
            .collect()
    }

    /// The scripts of the sections' commands. They run outside the sandbox, so no agent may change them.
    pub(crate) fn hook_scripts(&self) -> impl Iterator<Item = PathBuf> {
        let lines = self
            .registry()
            .sections
            .iter()
            .filter_map(|section| self.section(section.key).map(section.commands))
            .flatten();
        lines.flat_map(scripts).map(|script| match script {
            Script::InWorkspace(path) => self.dir.join(path.as_str()),
            Script::BesideHarness(path) => self.dir.join(path),
        })
    }

    /// The scripts that do the work, as against those that judge it: the agents', the blocks' own and `setup`'s.
    pub fn working_scripts(&self) -> Vec<Script> {
        self.agents().flat_map(|agent| agent.commands()).chain(self.own_commands()).flat_map(scripts).collect()
    }

    /// The scripts of its criteria, its blocks and `setup`.
    pub(crate) fn scripts_but_for_agents(&self) -> impl Iterator<Item = Script> {
        self.criteria().filter_map(Criterion::command).chain(self.own_commands()).flat_map(scripts)
    }

    /// The scripts that work, and those that judge.
    pub fn scripts(&self) -> Vec<Script> {
        self.agents()
            .flat_map(|agent| agent.commands())
            .flat_map(scripts)
            .chain(self.scripts_but_for_agents())
            .collect()
    }

    /// The shell lines of its blocks and of `setup`.
    fn own_commands(&self) -> impl Iterator<Item = &str> {
        self.on().flat_map(|slot| slot.block.commands()).chain(self.spec.workspace.setup.as_deref())
    }

    /// This one, and its sub-harnesses at any depth.
    pub fn family(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.nested.iter().flat_map(|nested| nested.family())).collect()
    }

    /// Whether its file and its `workspace.from` move with the project.
    pub fn can_move(&self) -> bool {
        !self.source.file.starts_with('/') && !self.key_of_from().is_some_and(|key| key.starts_with('/'))
    }

    /// [`Self::from_dir`], with its links as they are.
    pub fn from_as_written(&self) -> Option<PathBuf> {
        self.key_of_from().map(|key| self.files.absolute(&key))
    }

    /// Its own folder, and those of the files that were read for it by a relative path.
    pub fn folders_read(&self) -> Vec<PathBuf> {
        let keys = self.seen.files_read().filter(|key| !files::is_builtin(key) && !Path::new(key).is_absolute());
        keys.map(|key| self.files.absolute(files::folder(key))).chain([self.dir.clone()]).collect()
    }

    fn key_of_from(&self) -> Option<String> {
        self.from.as_ref().map(|_| files::join(self.source.folder(), &self.spec.workspace.from))
    }

    /// From every block that is mentioned, on or off: a search that switches one off does not change what is declared.
    pub fn blueprint(&self) -> Blueprint {
        let mut whole = Blueprint::default();
        for part in self.blocks.iter().map(|slot| slot.block.blueprint()) {
            whole.seed = whole.seed.or(part.seed);
            whole.survives.extend(part.survives);
            whole.artifacts.extend(part.artifacts);
        }
        whole
    }

    /// Where an entry of `workspace.readable` or `writable` lies, as far as that exists.
    pub fn place(&self, path: &str) -> PathBuf {
        let path = Path::new(path.trim_end_matches("/**"));
        let path = match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.dir.join(path),
        };
        path.ancestors().find_map(|part| part.canonicalize().ok()).unwrap_or(path)
    }

    /// Whether a place is in what a rebuild must not reach: the harness's folder, or `workspace.from`.
    pub fn covers(&self, place: &Path) -> bool {
        let is_home = |dir: &PathBuf| std::env::home_dir().is_some_and(|home| home.starts_with(dir));
        let own = Some(self.dir.clone()).filter(|dir| !is_home(dir));
        own.into_iter().chain(self.from_dir()).any(|dir| place.starts_with(dir))
    }
}

impl std::fmt::Debug for Harness {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Harness").field("file", &self.file).field("document", self.document()).finish()
    }
}
