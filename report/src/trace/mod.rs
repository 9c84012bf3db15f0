//! Traces: one model of what an agent did, read from a run or a file, to be inspected, replayed and exported.

mod atif2;
pub mod batch;
mod chat;
pub mod explain;
mod file;
pub mod imports;
pub mod inspect;
mod model;
mod otlp;
mod recorded;
pub mod replay;
#[cfg(test)]
mod tests;
mod turns;

use std::fmt::Write;

use pipe_host::{Context, Result};
use regex::Regex;
use serde_json::Value;

pub use file::{ReadStream, load, parse};
pub use inspect::{Inspection, inspect};
pub use model::{Source, Step, Trace};
pub use recorded::of_run;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// ATIF v1.8: one JSON document.
    Atif,
    /// ATIF v2.0: JSON Lines.
    Atif2,
    /// OpenTelemetry spans, in OTLP's JSON.
    Otlp,
    /// One line of messages, for fine-tuning.
    Chat,
}

pub fn export(trace: &Trace, format: Format) -> Result<String> {
    let lines = |records: &[Value]| records.iter().map(|record| format!("{record}\n")).collect::<String>();
    Ok(harmless(&match format {
        Format::Atif => serde_json::to_string_pretty(trace).doing("encode a trace")? + "\n",
        Format::Atif2 if trace.as_v2.is_empty() => lines(&atif2::write(trace)),
        Format::Atif2 => lines(&trace.as_v2),
        Format::Otlp => lines(&[otlp::write(trace)]),
        Format::Chat => lines(&[chat::write(trace)]),
    }))
}

/// The same JSON, with the characters escaped that JSON allows and that a terminal or a reader of lines obeys.
fn harmless(json: &str) -> String {
    let mut written = String::with_capacity(json.len());
    for letter in json.chars() {
        if matches!(letter, '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            let _infallible = write!(written, "\\u{:04x}", u32::from(letter));
        } else {
            written.push(letter);
        }
    }
    written
}

/// An object less its fields that are null.
fn present(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn pattern(source: &'static str) -> Regex {
    Regex::new(source).expect("a fixed pattern is valid")
}
