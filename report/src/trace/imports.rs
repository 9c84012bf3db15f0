//! Traces from elsewhere that the record keeps, each as the text that it came in.

use pipe_engine::record::{Record, Topic};
use pipe_host::Result;
use pipe_host::files::Hash;
use serde::{Deserialize, Serialize};

use super::file::lines;

const IMPORTS: Topic<Import> = Topic::new("import");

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
            record.entries(IMPORTS).add(&id, self)?;
        }
        Ok(id)
    }

    /// The one that an id, a prefix of one or `last` names.
    pub fn find(record: &Record, name: &str) -> Result<Option<Self>> {
        if name == "last" {
            return Ok(record.entries(IMPORTS).recent(1)?.pop().map(|entry| entry.value));
        }
        record.entries(IMPORTS).find("imported trace", name)
    }
}
