//! A study's texts, for a person to review: the diff, each edit's effect, and what was refused.

use pipe_evolve::study::StudyResult;
use pipe_evolve::texts::{RefusedEdit, TextEdit};
use pipe_host::{Result, text};

use crate::app::App;
use crate::commands::artifact::coloured;
use crate::terminal::table;

/// Of the edits that the challenger does not have, and of the refused ones. The JSON and the report have all.
const LISTED: usize = 5;

pub fn describe(app: &App, result: &StudyResult) -> Vec<String> {
    let mut parts = Vec::new();
    match diff(app, &result.id) {
        Ok(diff) => parts.extend((!diff.is_empty()).then(|| diff.trim_end().to_owned())),
        Err(error) => app.screen.warn(&error.to_string()),
    }
    let row = |edit: &TextEdit| {
        let runs = Vec::from_iter(edit.runs.iter().take(2).map(String::as_str)).join(" ");
        let kept = if edit.kept { "kept" } else { "dropped" };
        vec![edit.headline(60), kept.into(), text::gain(edit.gain), text::interval(edit.interval), runs]
    };
    let shown = result.edits.iter().filter(|edit| edit.kept).count() + LISTED;
    parts.extend(listing(&["EDIT", "", "FITNESS", "95% INTERVAL", "PROMPTED BY"], &result.edits, shown, row));
    let row = |edit: &RefusedEdit| vec![text::headline(&edit.text, 50), text::headline(&edit.reason, 100)];
    parts.extend(listing(&["REFUSED BEFORE ANY TRIAL", "WHY"], &result.refused_edits, LISTED, row));
    parts
}

fn diff(app: &App, study: &str) -> Result<String> {
    let record = app.record()?;
    let diff = pipe_host::files::diff(&record.runs().get(study)?.artifact, &*record)?;
    Ok(text::printable(&String::from_utf8_lossy(&diff)).lines().map(coloured).collect())
}

fn listing<T>(header: &[&str], items: &[T], most: usize, row: impl Fn(&T) -> Vec<String>) -> Option<String> {
    let table = table(header, &Vec::from_iter(items.iter().take(most).map(row)));
    let more = (items.len() > most).then(|| format!("\nand {} more", items.len() - most));
    (!items.is_empty()).then(|| table + &more.unwrap_or_default())
}
