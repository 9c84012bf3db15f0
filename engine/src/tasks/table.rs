//! CSV, as spreadsheets and people save it.

use std::borrow::Cow;

use pipe_host::text;
use serde_json::{Map, Value};

use super::row::{self, FILES, SIGNAL};
use super::size::Tally;
use super::stand_ins;
use crate::config::yaml::{self, Syntax};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows of titles and notes may stand above the header.
const TITLE_ROWS: usize = 20;
/// Each row gets a field for each named column, however short it is, so a small file could otherwise fill the memory.
const COLUMNS: usize = 500;
/// A longer line is no header.
const HEADER_BYTES: usize = 128 << 10;

struct Header {
    separator: u8,
    /// The line that it is on, and the byte at which that starts.
    line: usize,
    start: usize,
    names: Vec<String>,
}

/// Whether a row near the top names a signal column.
pub fn has_header(text: &str) -> bool {
    header(text).is_some()
}

/// Each row that is not blank, with the line on which it starts.
pub fn rows(text: &str) -> Result<Vec<(usize, Value)>, Syntax> {
    let header = header(text).ok_or_else(|| {
        let line = text.lines().position(|line| !line.trim().is_empty()).map(|index| index + 1);
        Syntax { line, message: "no column is named `signal` (or `prompt`, `input` or `question`)".into() }
    })?;
    let names = &header.names;
    let mut seen = std::collections::BTreeSet::new();
    if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        return Err(Syntax { line: Some(header.line), message: format!("two columns are named `{name}`") });
    }
    if seen.len() > COLUMNS {
        let message = format!("it has {} columns, more than the limit of {COLUMNS}", seen.len());
        return Err(Syntax { line: Some(header.line), message });
    }
    // The reader keeps the end of each cell of a row, so a row of nothing but separators takes many times its size.
    let is_crowded = |line: &str| {
        line.len() > yaml::VALUES && line.matches(char::from(header.separator)).nth(yaml::VALUES).is_some()
    };
    if let Some(index) = text.lines().position(is_crowded) {
        return Err(Syntax { line: Some(index + 1), message: yaml::too_many() });
    }
    let body = &unspaced(&text[header.start..], header.separator);
    let (mut line, mut counted, mut rows, mut tally) = (header.line, 0, Vec::new(), Tally::default());
    let (mut reader, mut record) = (reader(body, header.separator), csv::StringRecord::new());
    while reader.read_record(&mut record).map_err(|error| Syntax { line: Some(line), message: error.to_string() })? {
        // The reader skips empty lines, and counts them to the row that follows.
        let raw = body.get(counted..reader.position().byte() as usize).unwrap_or_default();
        let start = line + raw.len() - raw.trim_start_matches('\n').len();
        let refuse = |message| Syntax { line: Some(start), message };
        check_quotes(raw.trim_matches('\n'), header.separator).map_err(refuse)?;
        let is_header = counted == 0 || (names.len() > 1 && record.iter().map(name).eq(names.iter().cloned()));
        let is_task = !is_header && raw.trim() != "```" && record.iter().any(|cell| !cell.trim().is_empty());
        let row = is_task.then(|| fields(&record, &header)).transpose().map_err(refuse)?;
        tally.add(row.as_ref())?;
        rows.extend(row.map(|row| (start, row)));
        (line, counted) = (line + raw.matches('\n').count(), counted + raw.len());
    }
    Ok(rows)
}

/// A table whose header has a space after each separator, without those spaces.
fn unspaced(table: &str, separator: u8) -> Cow<'_, str> {
    let separator = char::from(separator);
    let mut later_names = table.lines().next().unwrap_or_default().split(separator).skip(1).peekable();
    if later_names.peek().is_none() || !later_names.all(|name| name.starts_with(' ')) {
        return table.into();
    }
    let (mut at_start, mut is_quoted, mut inside) = (true, false, false);
    let kept = table.chars().filter(|&letter| {
        if at_start && letter == ' ' {
            return false;
        }
        is_quoted = if at_start { letter == '"' } else { is_quoted };
        inside ^= is_quoted && letter == '"';
        at_start = !inside && (letter == separator || letter == '\n');
        true
    });
    kept.collect()
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The first row with a signal column, split by the separator that gives it the most columns.
fn header(text: &str) -> Option<Header> {
    header_with(text, &SIGNAL).or_else(|| header_with(text, &stand_ins::SIGNAL))
}

fn header_with(text: &str, signal_names: &[&str]) -> Option<Header> {
    let mut start = 0;
    for (index, line) in text.split_inclusive('\n').enumerate().take(TITLE_ROWS) {
        if line.len() > HEADER_BYTES {
            return None;
        }
        let splits = SEPARATORS.iter().rev().filter_map(|&separator| {
            let names: Vec<String> = reader(line, separator).records().next()?.ok()?.iter().map(name).collect();
            names.iter().any(|name| signal_names.contains(&name.as_str())).then_some((separator, names))
        });
        if let Some((separator, names)) = splits.max_by_key(|(_, names)| names.len()) {
            // Below a row as full as this one, the word is a task's cell and no column's name.
            let filled = names.iter().filter(|name| !name.is_empty()).count().max(2);
            let mut above = reader(&text[..start], separator).into_records().flatten();
            if above.any(|row| row.iter().filter(|cell| !cell.trim().is_empty()).count() >= filled) {
                return None;
            }
            // With one column there is nothing to separate, and a comma is part of the signal.
            return Some(Header {
                separator: if names.len() == 1 { 0 } else { separator },
                line: index + 1,
                start,
                names,
            });
        }
        start += line.len();
    }
    None
}

/// A column's name as templates use it: `Entry Point` is `entry_point`.
fn name(cell: &str) -> String {
    let cell = cell.trim().trim_matches(['"', '\u{feff}']);
    row::known(cell).map_or_else(|| Vec::from_iter(cell.split_whitespace()).join("_").to_lowercase(), String::from)
}

/// The reader takes a quote that is never closed to hold all the rows after it.
fn check_quotes(mut raw: &str, separator: u8) -> Result<(), String> {
    let separator = char::from(separator);
    loop {
        if let Some(mut inside) = raw.strip_prefix('"') {
            raw = loop {
                let (_, after) = inside.split_once('"').ok_or("a quote is opened here and never closed")?;
                match after.strip_prefix('"') {
                    Some(more) => inside = more,
                    None => break after.trim_start_matches(' '),
                }
            };
            if !raw.is_empty() && !raw.starts_with(separator) {
                return Err("text follows a closing quote; put the whole cell in quotes, and double those in it".into());
            }
        }
        let Some((_, rest)) = raw.split_once(separator) else { return Ok(()) };
        raw = rest;
    }
}

fn fields(record: &csv::StringRecord, header: &Header) -> Result<Value, String> {
    if record.iter().skip(header.names.len()).any(|cell| !cell.trim().is_empty()) {
        let (cells, columns) = (record.len(), text::count(header.names.len(), "column"));
        let separator = char::from(header.separator).escape_default();
        return Err(format!("the row has {cells} cells for {columns}; put a cell that holds `{separator}` in quotes"));
    }
    let mut fields = Map::new();
    // Spreadsheets leave off the empty cells at a row's end.
    for (name, cell) in header.names.iter().zip(record.iter().chain(std::iter::repeat(""))) {
        if FILES.contains(&name.as_str()) && !cell.trim().is_empty() {
            let files = yaml::parse(cell, &|path| path.len() == 1).ok().filter(Value::is_object);
            let files = files.ok_or_else(|| format!(r#"{name}: expected a JSON map, such as {{"a.py": "..."}}"#))?;
            fields.insert(name.clone(), files);
        } else if !name.is_empty() {
            fields.insert(name.clone(), cell.into());
        }
    }
    Ok(Value::Object(fields))
}
