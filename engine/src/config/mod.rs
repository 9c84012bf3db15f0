//! Reading the files that people write: YAML and JSON text, typed settings, and errors that point at a line.

pub mod settings;
pub mod yaml;

use std::io::{self, Read};
use std::path::Path;

use pipe_host::{Error, text};

pub use settings::ConfigError;

/// The most that any file read for a harness may take.
pub(crate) const FILE_BYTES: u64 = 4 << 20;

/// A regular file's decoded text, or the cause of the failure.
pub fn read_text(path: &Path) -> Result<String, String> {
    let cause = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".to_owned(),
        _ => error.to_string(),
    };
    // Opening a named pipe would wait for ever.
    match path.metadata().map_err(cause)? {
        found if found.is_dir() => return Err("it is a folder".into()),
        found if !found.is_file() => return Err("it is not a regular file".into()),
        _ => {}
    }
    let bytes = std::fs::File::open(path).and_then(|file| read_limited(file, FILE_BYTES)).map_err(cause)?;
    text::decode_strict(&bytes).map_err(|cause| cause.to_string())
}

/// All that `reader` gives, or an error as soon as that is over `limit`, a whole number of MiB.
pub(crate) fn read_limited(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// "FILE:LINE: CAUSE", and below it that line of `text`.
pub(crate) fn error_at(file: &Path, text: &str, line: Option<usize>, cause: &str) -> Error {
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
        "\n  this line is a Markdown fence; remove both fences"
    } else if line.contains('\u{a0}') {
        "\n  this line holds a no-break space, which YAML and JSON do not count as a space; type it again"
    } else if line.contains(['“', '”']) {
        "\n  this line holds curly quotes, which YAML, JSON and CSV do not count as quotes"
    } else {
        ""
    }
}
