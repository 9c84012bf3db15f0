//! The fields by which issues from `gh` and rows of SWE-bench are tasks as they come.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{Task, row};

/// They stand in for the signal, where a row has none of its own names for that.
pub const SIGNAL: [&str; 2] = ["problem_statement", "title"];
const ID: [&str; 2] = ["instance_id", "number"];
/// Beside a `test_patch`, these give away the fix or the hidden tests.
const ANSWERS: [&str; 3] = ["patch", "fail_to_pass", "pass_to_pass"];

/// A field that is filled, in any letter case.
fn field<'a>(row: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    row.iter().find(|(key, value)| key.eq_ignore_ascii_case(name) && !row::is_blank(value)).map(|(_, value)| value)
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().replace("\r\n", "\n"))
}

/// A problem statement, or an issue with its comments.
pub fn signal(row: &Map<String, Value>) -> Option<String> {
    if let Some(statement) = field(row, "problem_statement") {
        return Some(text_of(statement));
    }
    let comments = field(row, "comments").and_then(Value::as_array).into_iter().flatten();
    let shown = comments.filter(|comment| comment["isMinimized"] != true && !row::is_blank(&comment["body"]));
    let comments = shown.map(|comment| format!("A comment:\n{}", text_of(&comment["body"])));
    let issue = [Some(field(row, "title")?), field(row, "body")].into_iter().flatten().map(text_of);
    Some(Vec::from_iter(issue.chain(comments)).join("\n\n"))
}

pub fn drop_answers(row: &mut Map<String, Value>) {
    row.retain(|key, _| !ANSWERS.contains(&key.to_lowercase().as_str()));
}

/// Gives tasks without an id that of their stand-in, unless it repeats: then the field means something else.
pub fn name_tasks(tasks: &mut [Task]) {
    let stand_in = |task: &Task| {
        let id = text_of(ID.iter().find_map(|name| field(&task.extra, name))?);
        // Data frames write the whole numbers of a column with gaps as 7.0.
        let whole = id.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok()).unwrap_or(&id);
        row::is_name(whole).then(|| whole.to_owned())
    };
    let ids = Vec::from_iter(tasks.iter().map(|task| task.id.clone().or_else(|| stand_in(task))));
    if BTreeSet::from_iter(ids.iter().flatten()).len() == ids.iter().flatten().count() {
        tasks.iter_mut().zip(ids).for_each(|(task, id)| task.id = id);
    }
}

/// How a commit refers to the task's issue, if it came from `gh`.
pub fn issue(task: &Task) -> Option<String> {
    let number = text_of(field(&task.extra, "title").and(field(&task.extra, "number"))?).parse::<u64>().ok()?;
    let url = field(&task.extra, "url").map(text_of).filter(|url| {
        url.starts_with("https://") && url.ends_with(&format!("/issues/{number}")) && !url.contains(char::is_whitespace)
    });
    Some(url.unwrap_or_else(|| format!("#{number}")))
}
