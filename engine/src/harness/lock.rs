//! `harness.lock`: the compositions that were promoted, a generation each. The harness file is never rewritten.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pipe_host::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::{self, Files, Seen};
use super::source::Source;
use super::{Harness, Overrides, Registry, build, document, overrides};
use crate::config::{ConfigError, FILE_BYTES, error_at, read_text, settings, yaml};
use crate::time::Moment;

pub const NAME: &str = "harness.lock";
const VERSION: u64 = 1;
const HEADER: &str =
    "# Written by `pipe promote`; `pipe rollback` undoes a generation. Your edits to the harness win over it.\n";

/// The generations of one harness file, the earliest first. Each builds on those before it.
#[derive(Debug, Clone)]
pub struct Lock {
    path: PathBuf,
    harness: String,
    generations: Vec<Generation>,
}

/// One promotion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Generation {
    pub study: String,
    /// RFC 3339, to the millisecond: it parts the runs before a promotion from those after.
    pub time: String,
    pub approver: String,
    /// Dotted paths and their new values. A block is switched by its `enabled`.
    pub overrides: serde_json::Map<String, Value>,
    /// What the harness file had then at those paths and at the ones they rest on; `null` for nothing.
    pub replaces: serde_json::Map<String, Value>,
    #[serde(default)]
    pub evidence: Value,
    /// The user's files that it rewrote, by their path from the harness's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub texts: BTreeMap<String, TextChange>,
}

/// A file before and after. `None`: there is no such file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextChange {
    pub before: Option<String>,
    pub after: Option<String>,
}

/// The file, which all harness files of a folder share.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u64,
    #[serde(default)]
    harnesses: BTreeMap<String, Vec<Generation>>,
}

impl Generation {
    /// How `study` starts where a person accepted a block's proposal, and no study was promoted.
    pub const PROPOSAL: &str = "proposal-";

    /// `overrides` as a change to `harness`, made now. It fails if they do not give a valid harness.
    pub fn new(harness: &Harness, overrides: &Overrides, study: &str, approver: &str, evidence: Value) -> Result<Self> {
        if !overrides.allow.is_empty() {
            return Err(Error::input("a promotion cannot lift the protection of a path"));
        }
        let (changed, registry) = (harness.with(overrides)?, harness.registry());
        let mut generation = Self {
            study: study.to_owned(),
            time: Moment::now().timestamp().to_string(),
            approver: approver.to_owned(),
            overrides: overrides.set.iter().cloned().collect(),
            replaces: serde_json::Map::new(),
            evidence,
            texts: BTreeMap::new(),
        };
        for (names, on) in [(&overrides.with, true), (&overrides.without, false)] {
            for name in names {
                let paths = overrides::switches(changed.document(), name, registry).map_err(Error::input)?;
                generation.overrides.extend(paths.into_iter().map(|path| (path, on.into())));
            }
        }
        for path in generation.overrides.keys().flat_map(|path| rests_on(path, registry)) {
            let written = value_at(harness.source.as_written(), &path).clone();
            generation.replaces.insert(path, written);
        }
        Ok(generation)
    }

    /// The key that the user has changed since, of those that the override of `path` rests on.
    fn edited(&self, path: &str, written: &Value, registry: &Registry) -> Option<String> {
        rests_on(path, registry).into_iter().find(|key| {
            let (then, now) = (self.replaces.get(key).unwrap_or(&Value::Null), value_at(written, key));
            // A block's settings outlast its being switched, though not its being removed.
            if key != path && key.ends_with(".enabled") { now.is_null() && !then.is_null() } else { now != then }
        })
    }
}

impl Lock {
    /// The lock of the harness in `harness_file`. No file is no generation.
    pub fn read(harness_file: &Path) -> Result<Self> {
        let path = harness_file.with_file_name(NAME);
        let harness = harness_file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let generations = read(&path)?.harnesses.remove(&harness).unwrap_or_default();
        Ok(Self { path, harness, generations })
    }

    /// The studies behind the generations of every harness in the folder of `harness_file`.
    pub fn studies(harness_file: &Path) -> Result<Vec<String>> {
        let generations = read(&harness_file.with_file_name(NAME))?.harnesses.into_values().flatten();
        Ok(generations.map(|generation| generation.study).collect())
    }

    pub fn generations(&self) -> &[Generation] {
        &self.generations
    }

    pub fn push(&mut self, generation: Generation) {
        self.generations.push(generation);
    }

    /// Goes back one generation, and gives the one that is no longer in effect.
    pub fn pop(&mut self) -> Option<Generation> {
        self.generations.pop()
    }

    /// Replaces this harness's generations in one step, and keeps those of the others. With none left, the file goes.
    pub fn write(&self) -> Result<()> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Another harness of this folder may be promoted at the same moment. Not every file system can lock.
        let _lock = std::fs::File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
        let mut stored = Stored { version: VERSION, ..read(&self.path)? };
        stored.harnesses.insert(self.harness.clone(), self.generations.clone());
        stored.harnesses.retain(|_, generations| !generations.is_empty());
        if stored.harnesses.is_empty() {
            return if self.path.exists() { std::fs::remove_file(&self.path).at("remove", &self.path) } else { Ok(()) };
        }
        let text = format!("{HEADER}{}", serde_yaml::to_string(&stored).at("write", &self.path)?);
        if text.len() as u64 > FILE_BYTES {
            return Err(Error::input(format!(
                "{NAME} would grow past its limit; remove the evidence of old generations"
            )));
        }
        let write = |drafts: &Path| {
            let mode = std::fs::Permissions::from_mode(0o666);
            let mut draft = tempfile::Builder::new().prefix(".harness.lock").permissions(mode).tempfile_in(drafts)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map(drop).map_err(std::io::Error::from)
        };
        // A draft that a kill leaves in `.pipe` is in nobody's way. That folder may be missing, or on another disk.
        write(&folder.join(crate::record::FOLDER)).or_else(|_| write(folder)).at("write", &self.path)
    }
}

fn read(path: &Path) -> Result<Stored> {
    if !path.exists() {
        return Ok(Stored::default());
    }
    let text = read_text(path).map_err(|cause| error_at(path, "", None, &cause))?;
    let damaged = |line, cause: &str| error_at(path, &text, line, &format!("{cause} (restore the file, or delete it)"));
    let line = |error: &ConfigError| yaml::line_of(&text, &error.path).map(|(_, line)| line);
    let keys = yaml::parse(&text, &|_| false).map_err(|syntax| damaged(syntax.line, &syntax.message))?;
    match keys["version"].as_u64() {
        _ if keys.is_null() => Ok(Stored::default()),
        Some(newer) if newer > VERSION => {
            let error =
                ConfigError::at("version", format!("version {newer} needs a newer pipe; this one reads {VERSION}"));
            Err(error_at(path, &text, line(&error), &error.message))
        }
        _ => settings::read(&keys).map_err(|error| damaged(line(&error), &error.to_string())),
    }
}

fn value_at<'a>(document: &'a Value, dotted: &str) -> &'a Value {
    document::get(document, &document::keys(dotted)).unwrap_or(&Value::Null)
}

/// `dotted`, and the keys whose change would make a value there mean something else.
fn rests_on(dotted: &str, registry: &Registry) -> Vec<String> {
    let (path, mut keys) = (document::keys(dotted), vec![dotted.to_owned()]);
    let beside = |depth: usize, key: &str| format!("{}.{key}", path[..depth].join("."));
    let (last, inside) = (path.len() - 1, |depth: &usize| *depth < path.len());
    keys.extend(overrides::block_depth(&path, registry).filter(inside).map(|depth| beside(depth, document::ENABLED)));
    keys.extend(path[..last].iter().rposition(|key| key == "agent").map(|place| beside(place + 1, "kind")));
    keys.extend(document::rival(&path[last]).filter(|_| path[0] == "stages").map(|rival| beside(last, rival)));
    keys
}

/// The harness in `file` as a rollback would leave it.
pub fn load_generation_before(file: &Path, registry: &Arc<Registry>) -> Result<Harness> {
    let (root, name) = files::split(file)?;
    let (files, mut seen) = (Arc::new(Files::new(root, registry.clone(), Seen::default())), Seen::default());
    let (mut source, mut lock) = (Source::read(&name, &files, &mut seen)?, Lock::read(file)?);
    source.edits =
        lock.pop().into_iter().flat_map(|undone| undone.texts).map(|(path, text)| (path, text.before)).collect();
    let files = Arc::new(files.edited(&source.edits));
    put_in_effect(&lock, &mut source, &files)?;
    build::top(source, &files, seen)
}

pub(super) fn apply(source: &mut Source, files: &Files) -> Result<()> {
    put_in_effect(&Lock::read(&files.absolute(&source.file))?, source, files)
}

/// Puts the generations in effect, but for the keys that the user has edited since.
fn put_in_effect(lock: &Lock, source: &mut Source, files: &Files) -> Result<()> {
    let (written, mut warnings) = (source.document.clone(), BTreeMap::new());
    source.locked = true;
    for generation in &lock.generations {
        for (path, value) in &generation.overrides {
            warnings.remove(path);
            let promoted = format!("{NAME} sets {path} to {}", pipe_host::text::headline(&value.to_string(), 60));
            match generation.edited(path, &written, &files.registry) {
                None => overrides::set(
                    source,
                    path,
                    value,
                    &format!("{promoted} (`pipe rollback` undoes it)"),
                    &files.registry,
                )?,
                Some(_) if value_at(&written, path) == value => {}
                Some(key) => {
                    drop(warnings.insert(path, format!("{promoted}, but {key} has been edited since: the edit wins")))
                }
            }
        }
    }
    source.warnings.extend(warnings.into_values());
    Ok(())
}
