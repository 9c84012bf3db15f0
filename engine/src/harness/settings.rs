//! Reading one part of a harness into its type.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A setting that is wrong, and where it is among the settings that were being read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// Keys, and positions in lists.
    pub path: Vec<String>,
    pub message: String,
}

impl Fault {
    /// `path` is dotted, and empty for the settings as a whole.
    pub fn at(path: &str, message: impl Into<String>) -> Self {
        Self {
            path: path.split('.').filter(|key| !key.is_empty()).map(String::from).collect(),
            message: message.into(),
        }
    }

    /// The same fault, seen from one level further out.
    pub fn under(mut self, key: impl ToString) -> Self {
        self.path.insert(0, key.to_string());
        self
    }
}

/// Reads settings into a type that denies unknown fields.
pub fn read<T: DeserializeOwned>(settings: &Value) -> Result<T, Fault> {
    serde_path_to_error::deserialize(settings)
        .map_err(|error| Fault::at(&error.path().to_string(), error.inner().to_string()))
}
