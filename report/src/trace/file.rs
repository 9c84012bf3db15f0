//! A trace from a file: ATIF v1, ATIF v2, or what an agent CLI printed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use pipe_engine::agent::SavedCall;
use pipe_host::secrets::Secrets;
use pipe_host::{Error, Result, text};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::model::{Facts, Trace, VERSION};
use super::{atif2, present, turns};

const FILE_BYTES: u64 = 256 << 20;
const KNOWN: &str = "a trace is ATIF v1 or v2, or the JSON output of claude, codex, gemini or opencode";

/// Gives `None` for what no CLI printed.
pub type ReadStream = fn(&[u8]) -> Option<SavedCall>;

/// What is wrong with a file, and where: "line 3: ...".
pub(super) type ParseError = String;

/// The text of a file or, for `-`, of standard input, less any secret of this environment.
pub fn load(path: &Path) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), FILE_BYTES + 1);
    let read = if path == Path::new("-") {
        std::io::stdin().lock().take(limit).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    let name = path.display();
    if read.map_err(|cause| Error::input(format!("cannot read {name}: {cause}")))? as u64 > FILE_BYTES {
        return Err(Error::input(format!("{name} is larger than the limit of {} MiB for a trace", FILE_BYTES >> 20)));
    }
    let text = text::decode_strict(&bytes).map_err(|cause| Error::input(format!("{name}, {cause}")))?;
    Ok(Secrets::from_environment(&[]).redact(&text).into_owned())
}

/// `name` is the file's, for errors.
pub fn parse(name: &str, text: &str, read_stream: ReadStream) -> Result<Trace> {
    recognise(text, read_stream).map_err(|parse_error| Error::input(format!("{name}, {parse_error}")))
}

/// The lines that are not blank, with their numbers.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let numbered = (1..).zip(text.lines().map(|line| line.trim_start_matches('\u{feff}')));
    numbered.filter(|(_, line)| !line.trim().is_empty())
}

fn recognise(text: &str, read_stream: ReadStream) -> Result<Trace, ParseError> {
    let (number, line) = lines(text).next().ok_or(format!("line 1: it is empty; {KNOWN}"))?;
    let first: Value = serde_json::from_str(line).unwrap_or_default();
    if first["type"] == "meta" || first["type"] == "event" && first["event"].is_object() {
        return atif2::read(text);
    }
    if first["steps"].is_null()
        && let Some(stream) = read_stream(text.as_bytes())
    {
        // What a CLI prints beside its events is passed over, but half an event is a cut.
        for (number, line) in lines(text).filter(|(_, line)| line.trim_start().starts_with('{')) {
            serde_json::from_str::<IgnoredAny>(line).map_err(|cause| parse_error(&cause, number - 1))?;
        }
        return Ok(of_stream(stream));
    }
    let foreign = || format!("line {number}: this is no trace; {KNOWN}");
    if !line.trim_start().starts_with('{') || first.is_object() && !is_atif(&first) {
        return Err(foreign());
    }
    let document: Value = serde_json::from_str(text).map_err(|cause| parse_error(&cause, 0))?;
    if !is_atif(&document) {
        return Err(foreign());
    }
    check_version(&document["schema_version"], text)?;
    // Read from the text again, which gives a mistake its line.
    let mut trace = serde_json::from_str(text).map_err(|cause| parse_error(&cause, 0))?;
    settle(&mut trace, "").map(|()| trace)
}

fn is_atif(document: &Value) -> bool {
    let version = document["schema_version"].as_str();
    version.is_some_and(|version| version.starts_with("ATIF"))
        || document["steps"].is_array() && document["agent"].is_object()
}

fn check_version(version: &Value, text: &str) -> Result<(), ParseError> {
    if version.is_null() || version.as_str().is_some_and(|version| version.starts_with("ATIF-v1.")) {
        return Ok(());
    }
    let number = lines(text).find(|(_, line)| line.contains("\"schema_version\"")).map_or(1, |(number, _)| number);
    let version = text::headline(&version.to_string(), 40);
    Err(format!("line {number}: schema_version is {version}, but a trace in one JSON document is ATIF-v1.x"))
}

/// Checks the steps' numbers, and labels the trace with the version that it is written in. Later versions only add.
fn settle(trace: &mut Trace, path: &str) -> Result<(), ParseError> {
    trace.schema_version = VERSION.into();
    if trace.steps.is_empty() {
        return Err(format!("at {path}steps: there are none"));
    }
    if let Some((place, step)) = trace.steps.iter().enumerate().find(|(place, step)| step.step_id != place + 1) {
        let (found, expected) = (step.step_id, place + 1);
        return Err(format!("at {path}steps[{place}]: step_id is {found}, not {expected}; is a step missing?"));
    }
    let mut subagents = trace.subagent_trajectories.iter_mut().flatten().enumerate();
    subagents.try_for_each(|(place, subagent)| settle(subagent, &format!("{path}subagent_trajectories[{place}].")))
}

/// `above` is how many lines of the file come before the text that was parsed.
pub(super) fn parse_error(cause: &serde_json::Error, above: usize) -> ParseError {
    let told = cause.to_string();
    let what = match told.rsplit_once(" at line ") {
        _ if cause.is_eof() => "the JSON stops short, so the file was cut; copy it again",
        Some((what, _)) => what,
        None => &told,
    };
    format!("line {}, column {}: {}", above + cause.line(), cause.column(), text::headline(what, 200))
}

fn of_stream(SavedCall { agent, events, usage, outcome }: SavedCall) -> Trace {
    let reply = outcome.as_deref().unwrap_or_default();
    let error = outcome.as_ref().err().map(ToString::to_string);
    let steps = turns::steps(&events, (reply, error.as_deref()), usage, &Facts::default());
    let extra = present(json!({"status": if error.is_some() { "failed" } else { "completed" }, "error": error}));
    Trace { extra, ..Trace::new(json!({"name": agent, "version": "unknown"}), steps, usage) }
}
