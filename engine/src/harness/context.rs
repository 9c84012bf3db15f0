//! What a block may ask of the harness while it is built.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::build::{self, Building, Nesting};
use super::files::{self, Files, Seen};
use super::{AgentSpec, Harness, Spec, Template, document, origin, source};
use crate::agent::Agent;
use crate::config::{ConfigError, settings};

/// The deepest that sub-harnesses may nest, and the most of them in all.
const DEPTH: usize = 8;
const SUB_HARNESSES: usize = 256;

/// A block's view of the harness that is being built. All that it learns of files is frozen with the harness.
///
/// The faults that it gives have paths within what was handed in: the block puts them under its own key.
#[derive(Clone, Copy)]
pub struct BuildContext<'a> {
    pub(super) building: &'a Building<'a>,
    pub(super) name: &'a str,
    pub(super) on: bool,
}

impl BuildContext<'_> {
    /// The absolute folder of the harness file.
    pub fn dir(&self) -> &Path {
        &self.building.dir
    }

    /// The block's name: its kind's, or the user's for one of a family.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The keys that `blocks` may have.
    pub fn kinds(&self) -> impl Iterator<Item = &'static str> {
        self.building.files.registry.blocks.iter().map(|kind| kind.name)
    }

    pub fn is_on(&self) -> bool {
        self.on
    }

    pub fn spec(&self) -> &Spec {
        self.building.spec
    }

    pub fn warn(&self, message: impl Into<String>) {
        let (message, warnings) = (message.into(), &mut self.building.notes.borrow_mut().warnings);
        if !warnings.contains(&message) {
            warnings.push(message);
        }
    }

    /// A file's decoded text. `builtin:PATH` is one of [`super::Registry::builtin`].
    pub fn read(&self, path: &str) -> Result<String, ConfigError> {
        let text =
            self.ask(path, Files::read).map_err(|cause| ConfigError::at("", format!("cannot read {path}: {cause}")))?;
        Ok(text.to_string())
    }

    /// As [`Self::read`], and the file becomes one of [`Harness::own_files`].
    pub fn read_own(&self, path: &str) -> Result<String, ConfigError> {
        let key = self.key(path);
        self.building.notes.borrow_mut().own.insert(key);
        self.read(path)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.ask(path, Files::exists)
    }

    /// The names of a folder's entries, sorted; none where it is no folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        self.ask(folder, Files::list)
    }

    /// Where a symbolic link points, as it is written.
    pub fn link_target(&self, path: &str) -> Option<String> {
        self.ask(path, Files::link_target)
    }

    /// `path` as seen from [`Self::dir`]. It differs where an extended file in another folder names it.
    pub fn resolve(&self, path: &str) -> String {
        files::relative(self.building.files, self.building.source.folder(), &self.key(path))
    }

    pub fn agent(&self, spec: &AgentSpec) -> Result<Arc<dyn Agent>, ConfigError> {
        let (mut keys, kinds) = (spec.0.clone(), &self.building.files.registry.agents);
        let names = || kinds.iter().map(|kind| kind.name);
        document::normalise_agent(&mut keys);
        let (Some(map), Some(name)) = (keys.as_object(), keys["kind"].as_str()) else {
            let names = Vec::from_iter(names()).join(", ");
            let slip = keys.as_object().and_then(|map| map.keys().find(|key| strsim::osa_distance(key, "kind") == 1));
            return Err(match slip {
                Some(key) => ConfigError::at("", settings::unknown("key", key, ["kind"])).under(key),
                None => ConfigError::at("", format!("expected a kind of agent, or a map with `kind`: one of {names}")),
            });
        };
        let kind = kinds.iter().find(|kind| kind.name == name);
        let kind = kind.ok_or_else(|| ConfigError::at("kind", settings::unknown("kind of agent", name, names())))?;
        (kind.build)(&document::without(map, |key| key == "kind"), self.dir())
    }

    /// A template that may use `extra_names` besides the usual ones.
    pub fn template(&self, source: &str, extra_names: &[&str]) -> Result<Template, ConfigError> {
        Template::new(source, extra_names, &self.spec().vars).map_err(|syntax| match syntax.line {
            Some(line) if source.trim().contains('\n') => {
                ConfigError::at("", format!("in its line {line}: {}", syntax.message))
            }
            _ => ConfigError::at("", syntax.message),
        })
    }

    pub(super) fn template_file(&self, path: &str) -> Result<Template, ConfigError> {
        let source = self.read_own(path)?;
        Template::new(&source, &[], &self.spec().vars).map_err(|syntax| {
            let error = origin::error_in(self.building.files, &self.key(path), &source, syntax.line, &syntax.message);
            ConfigError::at("", format!("the template named here has an error\n{error}"))
        })
    }

    /// A sub-harness from a path, a built-in name or a map. It starts from this one's `agent`, `workspace`, `limits`,
    /// `vars`, `env` and `secrets`.
    pub fn harness(&self, which: &Value) -> Result<Arc<Harness>, ConfigError> {
        let Building { source: parent, files, nesting, .. } = *self.building;
        let mut seen = Seen::default();
        let harness = match which {
            Value::String(name) => {
                let key = source::find(name, &self.key(name), files, &mut seen)?;
                let heir = parent.bequeath(if files::is_builtin(&key) { &parent.file } else { &key }, files);
                let chain = self.enter(Some(&key))?;
                let source = heir.with_file(&key, files, &mut seen).map_err(|error| source::nested("", &error))?;
                build::harness(&source, files, seen, Nesting { chain: &chain, ..nesting })
                    .map_err(|error| source::nested("", &origin::locate(&source.origins, files, &error)))?
            }
            Value::Object(_) => {
                let chain = self.enter(None)?;
                let source = parent.bequeath(&parent.file, files).with_inline(which, files, &mut seen)?;
                build::harness(&source, files, seen, Nesting { chain: &chain, ..nesting })?
            }
            _ => return Err(ConfigError::at("", "expected a harness: a path, a built-in name or a map")),
        };
        harness.warnings.iter().for_each(|warning| self.warn(warning));
        let mut notes = self.building.notes.borrow_mut();
        notes.seen.absorb(&harness.seen);
        notes.own.extend(harness.own.iter().cloned());
        Ok(notes.nested.push_mut(Arc::new(harness)).clone())
    }

    /// The chain of harnesses with one more in it: a file, or an inline one.
    fn enter(&self, file: Option<&String>) -> Result<Vec<String>, ConfigError> {
        let Nesting { chain, built } = self.building.nesting;
        let longer = [chain, &[file.cloned().unwrap_or_else(|| "(inline)".into())]].concat();
        built.set(built.get() + 1);
        let refusal = if file.is_some_and(|file| chain.contains(file)) {
            format!("the harnesses hold each other in a cycle: {}", longer.join(" -> "))
        } else if chain.len() > DEPTH {
            format!("harnesses nest deeper than the limit of {DEPTH}")
        } else if built.get() > SUB_HARNESSES {
            format!("there are more sub-harnesses than the limit of {SUB_HARNESSES}")
        } else {
            return Ok(longer);
        };
        Err(ConfigError::at("", refusal))
    }

    fn key(&self, path: &str) -> String {
        self.building.source.resolve(path, self.building.files, &mut self.building.notes.borrow_mut().seen)
    }

    fn ask<T>(&self, path: &str, question: fn(&Files, &str, &mut Seen) -> T) -> T {
        let key = self.key(path);
        question(self.building.files, &key, &mut self.building.notes.borrow_mut().seen)
    }
}
