//! From checked keys to agents, stages and blocks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use pipe_host::Result;
use serde_json::Value;

use super::document::{self, ENABLED};
use super::files::{self, Files, Seen};
use super::source::Source;
use super::{AgentSpec, BuildContext, Harness, Slot, Spec, Stage, check, lock, origin};
use crate::agent::Agent;
use crate::block::BlockKind;
use crate::config::{ConfigError, settings};

const ANSWER_PROMPT: &str = "{{ question }}";
const QUESTION_PROMPT: &str = "Turn this signal into one specific question whose answer can be checked. \
Keep every fact that the answer needs. Do not answer it: reply with the question alone.\n\n{{ signal }}";

/// What building has read and found so far.
#[derive(Default)]
pub struct Notes {
    pub seen: Seen,
    pub own: BTreeSet<String>,
    pub warnings: Vec<String>,
    pub nested: Vec<Arc<Harness>>,
}

/// The harnesses around the one being built.
#[derive(Clone, Copy)]
pub struct Nesting<'a> {
    /// Their files, the outermost first.
    pub chain: &'a [String],
    /// Sub-harnesses built so far, in all.
    pub built: &'a Cell<usize>,
}

pub struct Building<'a> {
    pub source: &'a Source,
    pub files: &'a Arc<Files>,
    pub spec: &'a Spec,
    pub dir: PathBuf,
    pub nesting: Nesting<'a>,
    pub notes: RefCell<Notes>,
}

/// Builds a harness that lies in no other.
pub fn top(source: Source, files: &Arc<Files>, seen: Seen) -> Result<Harness> {
    let files = &Arc::new(files.edited(&source.edits));
    let (chain, built) = (Vec::from_iter(source.layers().last().cloned()), Cell::new(0));
    let harness = harness(&source, files, seen, Nesting { chain: &chain, built: &built });
    harness.map_err(|error| origin::locate(&source.origins, files, &error))
}

pub fn harness(source: &Source, files: &Arc<Files>, seen: Seen, nesting: Nesting<'_>) -> Result<Harness, ConfigError> {
    let spec = check::spec(&source.document, &files.registry)?;
    let mut notes =
        Notes { seen, own: source.layers().cloned().collect(), warnings: source.warnings.clone(), nested: Vec::new() };
    // Frozen with the rest, so that a thawed harness can still name lines.
    source.layers().for_each(|key| drop(files.read(key, &mut notes.seen)));
    notes.own.extend(source.locked.then(|| lock::NAME.to_owned()));
    let dir = files.absolute(source.folder());
    let building = Building { source, files, spec: &spec, dir, nesting, notes: RefCell::new(notes) };
    let from = building.starting_folder()?;
    let agent = building.context("", true).agent(&spec.agent).map_err(|error| error.under("agent"))?;
    let (question, answer) = building.stages(&agent)?;
    let blocks = building.blocks()?;
    let (Notes { seen, own, warnings, nested }, dir) = (building.notes.into_inner(), building.dir);
    let (file, source, files) = (files.absolute(&source.file), source.clone(), files.clone());
    Ok(Harness { file, dir, spec, blocks, question, answer, agent, warnings, source, files, seen, own, from, nested })
}

impl Building<'_> {
    fn context<'a>(&'a self, name: &'a str, on: bool) -> BuildContext<'a> {
        BuildContext { building: self, name, on }
    }

    fn starting_folder(&self) -> Result<Option<PathBuf>, ConfigError> {
        let from = &self.spec.workspace.from;
        if check::is_none(from) {
            return Ok(None);
        }
        let folder = self.files.absolute(&files::join(self.source.folder(), from)).canonicalize();
        let missing = || ConfigError::at("workspace.from", format!("there is no folder `{from}`; `none` starts empty"));
        folder.ok().filter(|folder| folder.is_dir()).map(Some).ok_or_else(missing)
    }

    fn stages(&self, agent: &Arc<dyn Agent>) -> Result<(Option<Stage>, Stage), ConfigError> {
        let stage = |name: &str, prompt: &Option<String>, file: &Option<String>, own: &Option<AgentSpec>, default| {
            let context = self.context("", true);
            let template = match (prompt, file) {
                (Some(_), Some(_)) => {
                    Err(ConfigError::at("prompt_file", "a stage has `prompt` or `prompt_file`, not both"))
                }
                (_, Some(file)) => context.template_file(file).map_err(|error| error.under("prompt_file")),
                _ => context.template(prompt.as_deref().unwrap_or(default), &[]).map_err(|error| error.under("prompt")),
            };
            let agent = own.as_ref().map_or_else(|| Ok(agent.clone()), |own| context.agent(own));
            let stage =
                template.and_then(|template| Ok(Stage { template, agent: agent.map_err(|it| it.under("agent"))? }));
            stage.map_err(|error| error.under(name).under("stages"))
        };
        let (question, answer) = (self.spec.stages.question.as_ref(), &self.spec.stages.answer);
        let question = question.map(|it| stage("question", &it.prompt, &it.prompt_file, &it.agent, QUESTION_PROMPT));
        Ok((question.transpose()?, stage("answer", &answer.prompt, &answer.prompt_file, &answer.agent, ANSWER_PROMPT)?))
    }

    fn blocks(&self) -> Result<Vec<Slot>, ConfigError> {
        let (kinds, written) = (&self.files.registry.blocks, &self.spec.blocks);
        if let Some(name) = written.keys().find(|name| kinds.iter().all(|kind| kind.name != *name)) {
            let message = settings::unknown("block", name, kinds.iter().map(|kind| kind.name));
            return Err(ConfigError::at("", message).under(name).under("blocks"));
        }
        let mut slots = Vec::new();
        for (kind, keys) in kinds.iter().filter_map(|kind| Some((kind, written.get(kind.name)?))) {
            let path = format!("blocks.{}", kind.name);
            match keys {
                _ if !kind.family => slots.push(self.slot(kind, kind.name, path, keys)?),
                Value::Object(members) => {
                    for (name, keys) in members {
                        self.check_member(name, &slots).map_err(|error| error.under(name).within(&path))?;
                        slots.push(self.slot(kind, name, format!("{path}.{name}"), keys)?);
                    }
                }
                _ if keys.is_null() || settings::boolean(keys) == Some(false) => {}
                _ => return Err(ConfigError::at(&path, "expected a map of blocks, each under a name of its own")),
            }
        }
        Ok(slots)
    }

    fn check_member(&self, name: &str, slots: &[Slot]) -> Result<(), ConfigError> {
        let kinds = self.files.registry.blocks.iter().map(|kind| kind.name);
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it))
        {
            Err(ConfigError::at("", "a block's name is letters and digits, with `-` or `_` between them"))
        } else if kinds.chain(slots.iter().map(|slot| &*slot.name)).any(|taken| taken.eq_ignore_ascii_case(name)) {
            Err(ConfigError::at("", format!("another block has the name `{name}`; `--with` could not tell them apart")))
        } else {
            Ok(())
        }
    }

    fn slot(&self, kind: &BlockKind, name: &str, path: String, keys: &Value) -> Result<Slot, ConfigError> {
        let map =
            keys.as_object().ok_or_else(|| ConfigError::at(&path, "expected true, false or a map of settings"))?;
        let on = settings::read(&keys[ENABLED]).map_err(|error| error.under(ENABLED).within(&path))?;
        let block = (kind.build)(&document::without(map, |key| key == ENABLED), &self.context(name, on));
        let block = block.map_err(|error| suggest_enabled(error).within(&path))?;
        Ok(Slot { name: name.to_owned(), path, role: kind.role, on, block })
    }
}

/// A block never sees `enabled`, so it cannot suggest that key itself.
fn suggest_enabled(mut error: ConfigError) -> ConfigError {
    if let [key] = error.path.as_slice()
        && error.is_unknown_key
        && strsim::damerau_levenshtein(&key.to_lowercase(), ENABLED) <= 2
    {
        error.message = settings::unknown("key", key, [ENABLED]);
    }
    error
}
