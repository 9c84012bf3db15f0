//! Traces from elsewhere that the record keeps, each as the text that it came in.

use pipe_engine::record::Record;
use pipe_engine::time::Moment;
use pipe_host::files::Hash;
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};

use super::file::lines;

const TOPIC: &str = "import";

#[derive(Serialize, Deserialize)]
pub struct Import {
    pub file: String,
    pub text: String,
}

impl Import {
    /// Gives its id, which comes from its text: a trace that is imported twice is kept once.
    pub fn store(&self, record: &Record) -> Result<String> {
        let id = Hash::of_json(&lines(&self.text).map(|(_, line)| line.trim()).collect::<Vec<_>>()).short();
        if Self::find(record, &id)?.is_none() {
            record.add_entry(TOPIC, &id, Moment::now(), self)?;
        }
        Ok(id)
    }

    /// The one that an id, a prefix of one or `last` names.
    pub fn find(record: &Record, name: &str) -> Result<Option<Self>> {
        if name == "last" {
            return Ok(record.entries(TOPIC, 1)?.pop().map(|entry| entry.body));
        }
        let sql = "SELECT DISTINCT key FROM entries WHERE topic = ?1 AND key >= ?2 AND key < ?2 || 'g' LIMIT 2";
        match record.rows(sql, [TOPIC, &name.to_lowercase()], |row| row.get::<_, String>(0))?.as_slice() {
            [] => Ok(None),
            [id] => Ok(record.entries_for(TOPIC, id, 1)?.pop().map(|entry| entry.body)),
            _ => Err(Error::input(format!("more than one imported trace starts with `{name}`: give more of its id"))),
        }
    }
}
