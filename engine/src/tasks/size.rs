//! Limits on what a tasks file takes in memory, which its size in bytes does not bound.

use serde_json::Value;

use crate::config::yaml::{self, Syntax};

const TASKS: usize = 100_000;
/// The most values in one task, of which a run holds several copies.
pub const TASK_VALUES: usize = 100_000;

pub fn values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(values).sum(),
        Value::Object(fields) => fields.values().map(values).sum(),
        _ => 0,
    }
}

/// What has been read of a file so far.
#[derive(Default)]
pub struct Tally {
    tasks: usize,
    values: usize,
}

impl Tally {
    /// Counts one row, or with `None` a blank one, and fails as soon as a limit is passed.
    pub fn add(&mut self, row: Option<&Value>) -> Result<(), Syntax> {
        self.tasks += usize::from(row.is_some());
        self.values += row.map_or(1, values);
        let message = if self.tasks > TASKS {
            format!("it has more than the limit of {TASKS} tasks")
        } else if self.values > yaml::VALUES {
            yaml::too_many()
        } else {
            return Ok(());
        };
        Err(Syntax { line: None, message })
    }
}
