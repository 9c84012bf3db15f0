//! Tasks: signals with what is needed to start and to check them.

mod file;
mod row;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::Read;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::harness::read_limited;
use crate::workspace::RelPath;
use crate::{Error, Result, text};
pub use file::read;

const SIGNAL_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// `None` for a signal that came by itself. Every task of a file has one.
    pub id: Option<String>,
    pub signal: String,
    /// The commit to start from.
    pub base: Option<String>,
    /// Laid into the workspace first.
    pub files: BTreeMap<RelPath, String>,
    /// The last word on the artifact, which the agent never sees.
    pub check: Option<String>,
    /// Laid in for `check` alone.
    pub hidden: BTreeMap<RelPath, String>,
    pub split: Option<Split>,
    /// Near copies share one.
    pub group: Option<String>,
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

    /// The whole task in the flat form that [`read`] reads back, without the fields that it lacks.
    pub fn to_row(&self) -> Value {
        let known = serde_json::json!({
            "id": self.id, "signal": self.signal, "base": self.base, "files": self.files, "check": self.check,
            "hidden": self.hidden, "split": self.split, "group": self.group,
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

/// A signal from a file or standard input, decoded and checked. Reading stops at the limit.
pub fn read_signal(reader: impl Read) -> Result<String> {
    let bytes = read_limited(reader, SIGNAL_BYTES);
    let signal = text::decode(&bytes.map_err(|cause| Error::input(format!("cannot read the signal: {cause}")))?);
    if signal.contains('\0') {
        return Err(Error::input("the signal is no text: it holds a NUL byte; save it as UTF-8"));
    }
    check_signal(&signal).map(|()| signal)
}
