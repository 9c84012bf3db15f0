//! Tasks: signals with what is needed to start and to check them.

mod as_typed;
mod file;
pub mod inline;
mod row;
mod size;
mod stand_ins;
mod table;
mod test_patch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use pipe_host::files::{Blobs, Entry, Mode, RelPath, Tree};
use pipe_host::{Error, OrRefused, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::config::{error_at, read_limited};
pub use file::{parse, read, read_queue, read_queue_from};
pub use stand_ins::issue;

/// Ends a path in `hidden` whose text is only the inline tests of that file.
pub const INLINE_TESTS: &str = "#tests";
const SIGNAL_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// `None` for a signal that came by itself. Every task of a file has one.
    pub id: Option<String>,
    pub signal: String,
    /// The commit to start from.
    pub base: Option<String>,
    /// Written into the workspace first.
    pub files: BTreeMap<RelPath, String>,
    /// The last word on the artifact, which the agent never sees.
    pub check: Option<String>,
    /// Written for `check` alone.
    pub hidden: BTreeMap<RelPath, String>,
    /// More of that, as a patch to the starting files. With no `check`, G2's commands run on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_patch: Option<String>,
    pub split: Option<Split>,
    /// Near copies share one.
    pub group: Option<String>,
    /// Gates that pass before and after the change are enough. Not stored at its default, so a task keeps its hash.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_green: bool,
    /// Protected paths whose changes are kept, as with `--allow`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// The row's other fields.
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Search,
    Holdout,
}

impl Task {
    pub fn from_signal(signal: impl Into<String>) -> Self {
        Self { signal: signal.into(), ..Self::default() }
    }

    /// The task as templates and criteria see it: flat, and less `check` and `hidden`.
    pub fn visible(&self) -> Value {
        let mut fields = self.extra.clone();
        let known = serde_json::json!({
            "id": self.id, "signal": self.signal, "base": self.base, "files": self.files, "split": self.split, "group": self.group,
        });
        fields.extend(known.as_object().cloned().unwrap_or_default());
        Value::Object(fields)
    }

    /// An issue's title, or else the whole signal.
    pub fn title(&self) -> &str {
        let title = self.extra.get("title").and_then(Value::as_str).map(str::trim);
        title.filter(|title| !title.is_empty() && self.signal.starts_with(title)).unwrap_or(&self.signal)
    }

    /// Whether something hidden has the last word on its artifact.
    pub fn has_check(&self) -> bool {
        self.check.is_some() || self.test_patch.is_some()
    }

    /// The files that are written, in whole or in part, for the check alone.
    pub fn hidden_paths(&self) -> Vec<String> {
        let patched = self.test_patch.iter().flat_map(|patch| test_patch::parse(patch)).flatten();
        let paths = self.hidden.keys().cloned().chain(patched.flat_map(test_patch::FileEdit::paths));
        paths.map(|path| path.as_str().trim_end_matches(INLINE_TESTS).to_owned()).collect()
    }

    /// `files`, which came from `start`, with all that is hidden written in. A refusal says why that cannot be done.
    pub fn with_hidden(&self, start: &Tree, files: &Tree, blobs: &dyn Blobs) -> Result<Tree, OrRefused<String>> {
        let patched = self.test_patch.as_ref().map(|patch| test_patch::edits(patch, start, blobs));
        let mut edits = patched.transpose()?.unwrap_or_default();
        for (path, text) in &self.hidden {
            let Some(source) = path.as_str().strip_suffix(INLINE_TESTS).and_then(|path| RelPath::new(path).ok()) else {
                let mode = if text.starts_with("#!") { Mode::Executable } else { Mode::File };
                edits.push((path.clone(), Some(Entry { mode, hash: blobs.put(text.as_bytes())? })));
                continue;
            };
            // In a file of their own, which no module declares, the tests would not run and the check would pass.
            let Some(own) = files.get(source.as_str()).filter(|entry| entry.mode != Mode::Link) else {
                return Err(OrRefused::Refused(format!("the check's tests belong in {source}, which is gone")));
            };
            let spliced = inline::with_tests(&String::from_utf8_lossy(&blobs.get(own.hash)?), text);
            edits.push((source, Some(Entry { hash: blobs.put(spliced.as_bytes())?, ..own })));
        }
        Ok(files.edit(BTreeMap::from_iter(edits)))
    }

    /// The whole task in the flat form that [`read`] reads back, without the fields that it lacks.
    pub fn to_row(&self) -> Value {
        let known = serde_json::json!({
            "id": self.id, "signal": self.signal, "base": self.base, "files": self.files, "check": self.check,
            "hidden": self.hidden, "test_patch": self.test_patch, "split": self.split, "group": self.group,
            "allow_green": self.allow_green.then_some(true), "allow": (!self.allow.is_empty()).then_some(&self.allow),
        });
        let mut fields = known.as_object().cloned().unwrap_or_default();
        fields.retain(|_, value| !value.is_null() && !value.as_object().is_some_and(Map::is_empty));
        fields.extend(self.extra.clone());
        Value::Object(fields)
    }
}

/// Refuses a signal that is blank or too large.
pub fn check_signal(signal: &str) -> Result<()> {
    if signal.trim().is_empty() {
        Err(Error::input("the signal is empty; say what is to be done"))
    } else if signal.len() as u64 > SIGNAL_BYTES {
        Err(Error::input(format!("the signal is larger than the limit of {} MiB", SIGNAL_BYTES >> 20)))
    } else {
        Ok(())
    }
}

/// A signal from a file, or for `-` from standard input.
pub fn read_signal_file(path: &Path) -> Result<String> {
    if path == Path::new("-") {
        return read_signal(std::io::stdin().lock());
    }
    let file = std::fs::File::open(path).map_err(|cause| Error::input(format!("cannot read the signal: {cause}")));
    file.and_then(read_signal).map_err(|error| error_at(path, "", None, &error.to_string()))
}

/// A signal, decoded and checked. Reading stops at the limit.
pub fn read_signal(reader: impl Read) -> Result<String> {
    let refuse = |cause: &dyn Display| Error::input(format!("cannot read the signal: {cause}"));
    let bytes = read_limited(reader, SIGNAL_BYTES).map_err(|cause| refuse(&cause))?;
    let signal = text::decode_strict(&bytes).map_err(|cause| refuse(&cause))?;
    check_signal(&signal).map(|()| signal)
}
