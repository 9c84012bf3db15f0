//! Tasks: signals with what is needed to start and to check them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::workspace::RelPath;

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
}
