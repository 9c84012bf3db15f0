//! Reading a tasks file: JSON Lines, a JSON array, YAML or CSV.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use pipe_host::{Error, Result, text};
use serde_json::Value;

use super::size::Tally;
use super::{Split, Task, as_typed, row, stand_ins, table};
use crate::config::yaml::{self, Syntax};
use crate::config::{ConfigError, error_at, read_limited};

const NO_TASKS: &str = "there are no tasks in it";
const FILE_BYTES: u64 = 256 << 20;
/// The key under which a document may hold its list.
const LIST_KEY: &str = "tasks";

/// Where a row is: on a line, or at a path whose line is looked up only for an error.
enum Place {
    Line(usize),
    Path(Vec<String>),
}

/// Every task of a file, or for `-` of standard input, each with an id of its own. The format is told by the name's
/// ending, else by the content.
pub fn read(path: &Path) -> Result<Vec<Task>> {
    Some(read_queue(path)?).filter(|tasks| !tasks.is_empty()).ok_or_else(|| error_at(name_of(path), "", None, NO_TASKS))
}

/// The same, where there may be none.
pub fn read_queue(path: &Path) -> Result<Vec<Task>> {
    if path == Path::new("-") {
        return read_queue_from(std::io::stdin().lock(), name_of(path));
    }
    read_queue_from(std::fs::File::open(path).map_err(|cause| unreadable(path, &cause))?, path)
}

/// `name` is for errors, and its ending tells the format.
pub fn read_queue_from(source: impl Read, name: &Path) -> Result<Vec<Task>> {
    let bytes = read_limited(source, FILE_BYTES).map_err(|cause| unreadable(name, &cause))?;
    let text = text::decode_strict(&bytes).map_err(|cause| error_at(name, "", None, &cause.to_string()))?;
    drop(bytes);
    let ending = name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    parse_queue(&text, &ending).map_err(|syntax| error_at(name, &text, syntax.line, &syntax.message))
}

fn name_of(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("standard input") } else { path }
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    error_at(path, "", None, &format!("cannot read the tasks: {cause}"))
}

pub fn parse(text: &str, ending: &str) -> Result<Vec<Task>, Syntax> {
    Some(parse_queue(text, ending)?).filter(|it| !it.is_empty()).ok_or(Syntax { line: None, message: NO_TASKS.into() })
}

fn parse_queue(text: &str, ending: &str) -> Result<Vec<Task>, Syntax> {
    let rows = rows(text, ending)?;
    let (places, rows): (Vec<Place>, Vec<Value>) = rows.into_iter().unzip();
    let refuse = |index: usize, error: ConfigError| Syntax {
        line: places[index].line(text, &error.path),
        message: error.to_string(),
    };
    let tasks = rows.into_iter().enumerate().map(|(index, row)| row::task(row).map_err(|error| refuse(index, error)));
    let mut tasks = tasks.collect::<Result<Vec<Task>, Syntax>>()?;
    stand_ins::name_tasks(&mut tasks);
    name_the_unnamed(&mut tasks);
    if let Some((first, second, cause)) = clash(&tasks) {
        let line = places[first].line(text, &[]).unwrap_or(1);
        return Err(refuse(
            second,
            ConfigError::at("", format!("{cause}: task {} here, and task {} on line {line}", second + 1, first + 1)),
        ));
    }
    Ok(tasks)
}

fn rows(text: &str, ending: &str) -> Result<Vec<(Place, Value)>, Syntax> {
    let by_line = |rows: Vec<(usize, Value)>| rows.into_iter().map(|(line, row)| (Place::Line(line), row)).collect();
    let first = text.lines().map(str::trim).find(|line| !is_filler(line)).unwrap_or_default();
    let may_be_json = first.starts_with(['[', '{']) || first.starts_with("/*");
    let json = if may_be_json { as_typed::plain_json(text) } else { "".into() };
    match ending {
        _ if first.is_empty() => Ok(Vec::new()),
        "csv" | "tsv" => table::rows(text).map(by_line),
        _ if as_typed::is_json(&json) => listed(yaml::parse_json(&json)?),
        "yaml" | "yml" => listed(as_typed::yaml(text)?),
        "jsonl" | "ndjson" => json_lines(text).map(by_line),
        _ if first.starts_with('{') && as_typed::is_json(&as_typed::plain_json(first)) => json_lines(text).map(by_line),
        _ if is_table_of_gh(first) => Err(Syntax {
            line: Some(1),
            message: "this list has no issue's text: use `gh issue list --json number,title,body,url`".into(),
        }),
        // The YAML reader forgives a last comma, and would take a comment for a key.
        _ if json.trim_start_matches(|it: char| it.is_whitespace() || "[{".contains(it)).starts_with('"') => {
            listed(as_typed::yaml(&json)?)
        }
        _ if ending == "json" || first.starts_with(['[', '{', '-']) || !table::has_header(text) => {
            listed(as_typed::yaml(text)?)
        }
        _ => table::rows(text).map(by_line),
    }
}

fn is_table_of_gh(line: &str) -> bool {
    matches!(Vec::from_iter(line.split('\t').take(2))[..], [number, "OPEN" | "CLOSED"] if number.parse::<u64>().is_ok())
}

fn is_filler(line: &str) -> bool {
    line.is_empty() || line.starts_with('#') || line.starts_with("//")
}

fn json_lines(text: &str) -> Result<Vec<(usize, Value)>, Syntax> {
    // Joining files leaves the byte order mark of each at the start of a line.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).zip(1..);
    let mut tally = Tally::default();
    let rows = lines.filter(|(row, _)| !is_filler(row)).map(|(row, line)| {
        let refuse = |syntax: Syntax| Syntax {
            line: Some(line),
            message: format!("the line is no valid JSON: {}", syntax.message),
        };
        let row = yaml::parse_json(&as_typed::plain_json(row)).map_err(refuse)?;
        tally.add(Some(&row)).map(|()| (line, row))
    });
    rows.collect()
}

/// The rows of a document: a list, a list under `tasks`, or one task by itself.
fn listed(mut document: Value) -> Result<Vec<(Place, Value)>, Syntax> {
    let is_task = document
        .as_object()
        .is_some_and(|keys| keys.keys().any(|key| row::known(key).is_some_and(|name| row::SIGNAL.contains(&name))));
    let (prefix, list) = match document.get_mut(LIST_KEY).filter(|_| !is_task) {
        Some(list) => (vec![LIST_KEY.to_owned()], list.take()),
        None => (Vec::new(), document),
    };
    let place = |index: usize| Place::Path([prefix.clone(), vec![index.to_string()]].concat());
    match list {
        Value::Null => Ok(Vec::new()),
        Value::Array(rows) => {
            let (rows, mut tally) = (rows.into_iter().enumerate().filter(|(_, row)| !row.is_null()), Tally::default());
            rows.map(|(index, row)| tally.add(Some(&row)).map(|()| (place(index), row))).collect()
        }
        row @ Value::Object(_) => Ok(vec![(Place::Path(prefix), row)]),
        _ => Err(Syntax {
            line: Some(1),
            message: "expected tasks as JSON Lines, a JSON array, a YAML list or CSV".into(),
        }),
    }
}

impl Place {
    fn line(&self, text: &str, field: &[String]) -> Option<usize> {
        match self {
            Self::Line(line) => Some(*line),
            Self::Path(path) => Some(yaml::line_of(text, &[path, field].concat()).map_or(1, |(_, line)| line)),
        }
    }
}

/// An id comes from what the agent starts with, so that it survives a change of order, format or check.
fn name_the_unnamed(tasks: &mut [Task]) {
    let mut copies = BTreeMap::<String, usize>::new();
    for task in tasks.iter_mut().filter(|task| task.id.is_none()) {
        let start = serde_json::json!([task.signal.trim(), task.base, task.files]).to_string();
        let id = format!("t-{}", &blake3::hash(start.as_bytes()).to_hex()[..10]);
        let copy = copies.entry(id.clone()).and_modify(|copy| *copy += 1).or_insert(1);
        task.id = Some(if *copy == 1 { id } else { format!("{id}-{copy}") });
    }
}

/// Two tasks that cannot both stand, and why.
fn clash(tasks: &[Task]) -> Option<(usize, usize, String)> {
    let (mut ids, mut groups) = (BTreeMap::new(), BTreeMap::<&str, (usize, Split)>::new());
    for (index, task) in tasks.iter().enumerate() {
        let id = task.id.as_deref().unwrap_or_default();
        if let Some(first) = ids.insert(id, index) {
            return Some((first, index, format!("two tasks have the id `{id}`")));
        }
        if let (Some(group), Some(split)) = (&task.group, task.split) {
            let (first, agreed) = *groups.entry(group).or_insert((index, split));
            if agreed != split {
                return Some((first, index, format!("two tasks of the group `{group}` differ in `split`")));
            }
        }
    }
    None
}
