//! Gathering the keys of a harness from its file, what that extends, and its parent.

use std::collections::BTreeMap;
use std::sync::Arc;

use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::{self, BUILTIN, Files, Seen};
use super::origin::{self, Origin};
use super::{check, document};
use crate::config::{ConfigError, settings, yaml};

const HARNESS_BYTES: usize = 1 << 20;
/// The most files in one chain of `extends`.
const CHAIN: usize = 16;
const INHERITED: [&str; 6] = ["agent", "workspace", "limits", "vars", "env", "secrets"];
/// The engine's own keys that hold a path from the file that they are written in.
const PATHS: [&[&str]; 3] =
    [&["workspace", "from"], &["stages", "question", "prompt_file"], &["stages", "answer", "prompt_file"]];

/// The keys of a harness, and where they came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    /// The key of the file that its paths start from.
    pub file: String,
    pub document: Value,
    /// `document` before the lock and any override, once one has changed it.
    pub written: Option<Arc<Value>>,
    /// The earliest first.
    pub origins: Vec<Origin>,
    /// Texts from extended files in other folders, with those folders. Only a block knows which of them are paths.
    pub elsewhere: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    /// Whether `harness.lock` is read for it.
    pub locked: bool,
    /// See [`super::Overrides::files`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub edits: BTreeMap<String, Option<String>>,
}

impl Source {
    /// The harness in the file `key`.
    pub fn read(key: &str, files: &Files, seen: &mut Seen) -> Result<Self> {
        Self::start(key).with_file(key, files, seen)
    }

    pub fn start(file: &str) -> Self {
        Self { file: file.to_owned(), document: json!({}), ..Self::default() }
    }

    /// What a sub-harness in `file` takes from this one.
    pub fn bequeath(&self, file: &str, files: &Files) -> Self {
        let mut heir = Self::start(file);
        let inherited = INHERITED.iter().filter_map(|key| Some((*key, self.document.get(key)?.clone())));
        let mut inherited: Value = inherited.collect();
        if self.folder() != heir.folder() && document::get(&inherited, PATHS[0]).is_none() {
            document::merge(&mut inherited, json!({"workspace": {"from": "."}}));
        }
        heir.merge(inherited, self.folder(), files);
        heir
    }

    pub fn with_file(mut self, key: &str, files: &Files, seen: &mut Seen) -> Result<Self> {
        self.merge_file(key, &mut Vec::new(), files, seen)?;
        Ok(self)
    }

    pub fn with_inline(mut self, keys: &Value, files: &Files, seen: &mut Seen) -> Result<Self, ConfigError> {
        let folder = self.folder().to_owned();
        if let Some(base) = extended(keys, &folder, &[], files, seen)? {
            self.merge_file(&base, &mut Vec::new(), files, seen).map_err(|error| nested("extends", &error))?;
        }
        self.merge(keys.clone(), &folder, files);
        Ok(self)
    }

    pub fn folder(&self) -> &str {
        files::folder(&self.file)
    }

    /// The keys of the files that it was read from.
    pub fn layers(&self) -> impl Iterator<Item = &String> {
        self.origins.iter().filter_map(|origin| if let Origin::File(key) = origin { Some(key) } else { None })
    }

    /// The document as its files have it.
    pub fn as_written(&self) -> &Value {
        self.written.as_deref().unwrap_or(&self.document)
    }

    /// The key of a path: beside the extended file that names it if it is there, else beside the harness.
    pub fn resolve(&self, path: &str, files: &Files, seen: &mut Seen) -> String {
        let mut prefixes = std::path::Path::new(path).ancestors().filter_map(|prefix| prefix.to_str());
        let named = prefixes.find_map(|prefix| self.elsewhere.get_key_value(prefix));
        let folder = named.filter(|(prefix, folder)| files.exists(&files::join(folder, prefix), seen));
        files::join(folder.map_or(self.folder(), |(_, folder)| folder), path)
    }

    fn merge_file(&mut self, key: &str, chain: &mut Vec<String>, files: &Files, seen: &mut Seen) -> Result<()> {
        let keys = parse(key, files, seen)?;
        let located = |error| origin::locate(&[Origin::File(key.to_owned())], files, &error);
        check::version(&keys).map_err(located)?;
        let folder = if files::is_builtin(key) { self.folder() } else { files::folder(key) }.to_owned();
        chain.push(key.to_owned());
        if let Some(base) = extended(&keys, &folder, chain, files, seen).map_err(located)? {
            self.merge_file(&base, chain, files, seen)?;
        }
        self.merge(keys, &folder, files);
        self.origins.push(Origin::File(key.to_owned()));
        Ok(())
    }

    /// Merges in keys that were written in `folder`.
    fn merge(&mut self, mut keys: Value, folder: &str, files: &Files) {
        document::normalise(&mut keys, &files.registry);
        let is_here = folder == self.folder();
        for path in PATHS.iter().filter(|_| !is_here) {
            if let Some(Value::String(written)) = document::get_mut(&mut keys, path)
                && !check::is_none(written)
            {
                *written = files::relative(files, self.folder(), &files::join(folder, written));
            }
        }
        let others = ["blocks"].into_iter().chain(files.registry.sections.iter().map(|section| section.key));
        for value in others.filter_map(|key| keys.get(key)) {
            document::texts(value, &mut |text| {
                let text = text.trim_end_matches('/');
                if is_here {
                    self.elsewhere.remove(text);
                } else if !text.is_empty() && !text.contains('\n') {
                    self.elsewhere.insert(text.to_owned(), folder.to_owned());
                }
            });
        }
        document::merge(&mut self.document, keys);
    }
}

/// Another file's error, as a fault of the key that names that file.
pub fn nested(path: &str, error: &Error) -> ConfigError {
    ConfigError::at(path, format!("the harness named here has an error\n{error}"))
}

fn parse(key: &str, files: &Files, seen: &mut Seen) -> Result<Value> {
    let text = files.read(key, seen).map_err(|cause| origin::error_in(files, key, "", None, &cause))?;
    let refuse = |line, cause: &str| origin::error_in(files, key, &text, line, cause);
    if text.len() > HARNESS_BYTES {
        return Err(refuse(None, "it is larger than the limit of 1 MiB; a long prompt can go in a `prompt_file`"));
    }
    match yaml::parse(&text, &document::is_text).map_err(|syntax| refuse(syntax.line, &syntax.message))? {
        Value::Null => Ok(json!({})),
        keys @ Value::Object(_) => Ok(keys),
        _ => Err(refuse(Some(1), "a harness is a map of keys, such as `agent: claude`")),
    }
}

/// The key of the file that `keys` extend.
fn extended(
    keys: &Value,
    folder: &str,
    chain: &[String],
    files: &Files,
    seen: &mut Seen,
) -> Result<Option<String>, ConfigError> {
    let name: Option<String> = settings::read(&keys["extends"]).map_err(|error| error.under("extends"))?;
    let Some(name) = name else { return Ok(None) };
    let key = find(&name, &files::join(folder, &name), files, seen).map_err(|error| error.under("extends"))?;
    if chain.contains(&key) {
        return Err(ConfigError::at(
            "extends",
            format!("the files extend each other in a cycle: {} -> {key}", chain.join(" -> ")),
        ));
    }
    if chain.len() >= CHAIN {
        return Err(ConfigError::at("extends", format!("the chain of files is longer than the limit of {CHAIN}")));
    }
    Ok(Some(key))
}

/// The key of the built-in harness `name`, or else `as_path`.
pub fn find(name: &str, as_path: &str, files: &Files, seen: &mut Seen) -> Result<String, ConfigError> {
    let is_bare = !name.contains(['/', '.']);
    let builtin = format!("{BUILTIN}{}.yaml", name.trim_start_matches(BUILTIN).to_lowercase());
    if is_bare && files.exists(&builtin, seen) {
        return Ok(builtin);
    }
    let Err(cause) = files.read(as_path, seen) else { return Ok(as_path.to_owned()) };
    let names = files.registry.builtin.iter().filter_map(|(path, _)| path.strip_suffix(".yaml"));
    let message = if !is_bare {
        format!("cannot read {name}: {cause}")
    } else if files.exists(&format!("{as_path}.yaml"), seen) {
        format!("`{name}` is no built-in composition; for the file, write `{name}.yaml`")
    } else {
        settings::unknown("built-in composition", name, names)
    };
    Err(ConfigError::at("", message))
}
