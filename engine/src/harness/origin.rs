//! Tracing a fault back to the line or the flag that caused it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{self, Files, Seen};
use super::{ConfigError, yaml};
use pipe_host::{Error, text};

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
            // A flag that only reaches through the faulty key yields to a file that has it.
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

/// "FILE:LINE: CAUSE", and below it that line of `text`.
pub fn error_at(file: &Path, text: &str, line: Option<usize>, cause: &str) -> Error {
    let here = std::env::current_dir().unwrap_or_default();
    let file = file.strip_prefix(here).unwrap_or(file).display();
    let message = match line {
        Some(line) => {
            let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
            let shown = format!("{}{}", text::headline(written, 140), pasted(written));
            // A cause of several lines is another file's error, which reads best last.
            match cause.split_once('\n') {
                Some((first, rest)) => format!("{file}:{line}: {first}\n  {line} | {shown}\n{rest}"),
                None => format!("{file}:{line}: {cause}\n  {line} | {shown}"),
            }
        }
        None => format!("{file}: {cause}"),
    };
    Error::input(text::printable(&message))
}

/// A note on what pasting from a chat or a web page has left in a line, where the cause would not show.
fn pasted(line: &str) -> &'static str {
    if line.starts_with("```") {
        "\n  this line is a Markdown fence; remove it, and its twin"
    } else if line.contains('\u{a0}') {
        "\n  this line holds a no-break space, which YAML and JSON do not count as a space; type it again"
    } else if line.contains(['“', '”']) {
        "\n  this line holds curly quotes, which YAML, JSON and CSV do not count as quotes"
    } else {
        ""
    }
}
