//! Facts that belong to no single step, filed by topic and key.

use rusqlite::{Connection, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Record, json_column, json_text};
use crate::time::Moment;
use pipe_host::Result;

#[derive(Debug, Clone)]
pub struct Entry<T> {
    pub key: String,
    pub at: Moment,
    pub body: T,
}

fn entry<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<Entry<T>> {
    Ok(Entry { key: row.get("key")?, at: Moment(row.get("at_ms")?), body: json_column(row, "body")? })
}

pub(super) fn insert(
    db: &Connection,
    topic: &str,
    key: &str,
    at: Moment,
    body: &impl Serialize,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO entries (topic, key, at_ms, body) VALUES (?, ?, ?, ?)";
    db.prepare_cached(sql)?.execute(params![topic, key, at.0, json_text(body)?]).map(drop)
}

impl Record {
    pub fn add_entry(&self, topic: &str, key: &str, at: Moment, body: &impl Serialize) -> Result<()> {
        self.write(|db| insert(db, topic, key, at, body))
    }

    /// A topic's latest entries, newest first.
    pub fn entries<T: DeserializeOwned>(&self, topic: &str, limit: u32) -> Result<Vec<Entry<T>>> {
        self.rows("SELECT * FROM entries WHERE topic = ? ORDER BY seq DESC LIMIT ?", params![topic, limit], entry)
    }

    /// The latest entries under one key, newest first.
    pub fn entries_for<T: DeserializeOwned>(&self, topic: &str, key: &str, limit: u32) -> Result<Vec<Entry<T>>> {
        let sql = "SELECT * FROM entries WHERE topic = ? AND key = ? ORDER BY seq DESC LIMIT ?";
        self.rows(sql, params![topic, key, limit], entry)
    }
}
