//! Tracing an error back to the line or the flag that caused it.

use pipe_host::{Error, text};
use serde::{Deserialize, Serialize};

use super::files::{self, Files, Seen};
use crate::config::{ConfigError, error_at, yaml};

/// Something that wrote keys of a harness.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    File(String),
    Override { by: String, path: Vec<String> },
}

/// Blames the last of `origins` that wrote the key or, for a missing key, the most of its path.
pub fn locate(origins: &[Origin], files: &Files, error: &ConfigError) -> Error {
    let blame = |origin: &Origin| match origin {
        Origin::File(key) => {
            let text = files.read(key, &mut Seen::default()).unwrap_or_default();
            let (depth, line) =
                yaml::line_of(&text, &error.path).map_or((0, None), |(depth, line)| (depth, Some(line)));
            Some((depth * 2, error_in(files, key, &text, line, &error.to_string())))
        }
        Origin::Override { by, path } => {
            let related = !error.path.is_empty() && path.iter().zip(&error.path).all(|(left, right)| left == right);
            // A flag that only reaches through the wrong key yields to a file that has it.
            let rank = (error.path.len() * 2).saturating_sub(usize::from(path.len() > error.path.len()));
            related.then(|| (rank, Error::input(text::printable(&format!("{by}: {error}")))))
        }
    };
    let blamed = origins.iter().filter_map(blame).max_by_key(|(rank, _)| *rank);
    blamed.map_or_else(|| Error::input(error.to_string()), |(_, error)| error)
}

pub fn error_in(files: &Files, key: &str, text: &str, line: Option<usize>, cause: &str) -> Error {
    let file = if files::is_builtin(key) { key.into() } else { files.absolute(key) };
    error_at(&file, text, line, cause)
}
