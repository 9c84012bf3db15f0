//! Facts that belong to no single step, filed by topic and key.

use std::marker::PhantomData;

use pipe_host::Result;
use rusqlite::{Connection, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Record, json_column, json_text, only};
use crate::time::Moment;

/// The stored name of a sort of entry, with the type of its values. Both are a stored format.
pub struct Topic<T>(pub(super) &'static str, PhantomData<T>);

impl<T: Serialize> Topic<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    pub(super) fn insert(&self, db: &Connection, key: &str, at: Moment, value: &T) -> rusqlite::Result<()> {
        let sql = "INSERT INTO entries (topic, key, at_ms, body) VALUES (?, ?, ?, ?)";
        db.prepare_cached(sql)?.execute(params![self.0, key, at.0, json_text(value)?]).map(drop)
    }
}

pub struct TopicEntry<T> {
    pub key: String,
    pub at: Moment,
    pub value: T,
}

/// The entries of one topic. They are only ever added.
pub struct Entries<'a, T> {
    pub(super) record: &'a Record,
    pub(super) topic: Topic<T>,
}

impl<T: Serialize + DeserializeOwned> Entries<'_, T> {
    pub fn add(&self, key: &str, value: &T) -> Result<()> {
        self.add_at(key, Moment::now(), value)
    }

    pub fn add_at(&self, key: &str, at: Moment, value: &T) -> Result<()> {
        self.record.write(|db| self.topic.insert(db, key, at, value))
    }

    /// The latest value under a key.
    pub fn get(&self, key: &str) -> Result<Option<T>> {
        Ok(self.latest(key)?.map(|entry| entry.value))
    }

    /// The latest value under a key among those that are `wanted`.
    pub fn get_if(&self, key: &str, wanted: impl Fn(&T) -> bool) -> Result<Option<T>> {
        self.record.read(|db| {
            let mut query =
                db.prepare_cached("SELECT body FROM entries WHERE topic = ? AND key = ? ORDER BY seq DESC")?;
            let mut values = query.query_map([self.topic.0, key], |row| json_column(row, "body"))?;
            values.find(|value| value.as_ref().map_or(true, &wanted)).transpose()
        })
    }

    /// All the values under a key, oldest first.
    pub fn values(&self, key: &str) -> Result<Vec<T>> {
        let entries = self.select("AND key = ? ORDER BY seq", [self.topic.0, key])?;
        Ok(entries.into_iter().map(|entry| entry.value).collect())
    }

    pub fn latest(&self, key: &str) -> Result<Option<TopicEntry<T>>> {
        Ok(self.select("AND key = ? ORDER BY seq DESC LIMIT 1", [self.topic.0, key])?.pop())
    }

    /// The latest entries under any key, newest first.
    pub fn recent(&self, limit: u32) -> Result<Vec<TopicEntry<T>>> {
        self.select("ORDER BY seq DESC LIMIT ?", params![self.topic.0, limit])
    }

    pub(crate) fn oldest(&self) -> Result<Option<TopicEntry<T>>> {
        Ok(self.select("ORDER BY seq LIMIT 1", [self.topic.0])?.pop())
    }

    /// The latest value under the one id that starts with `prefix`. An error calls the value a `noun`.
    pub fn find(&self, noun: &str, prefix: &str) -> Result<Option<T>> {
        let sql = "SELECT DISTINCT key FROM entries WHERE topic = ?1 AND key >= ?2 AND key < ?2 || 'g' LIMIT 2";
        let keys = self.record.rows(sql, [self.topic.0, &prefix.to_lowercase()], |row| row.get::<_, String>(0))?;
        only(noun, prefix, keys)?.map_or(Ok(None), |key| self.get(&key))
    }

    /// The first of `values` is the topic.
    fn select(&self, rest: &str, values: impl Params) -> Result<Vec<TopicEntry<T>>> {
        self.record.rows(&format!("SELECT * FROM entries WHERE topic = ? {rest}"), values, |row| {
            Ok(TopicEntry { key: row.get("key")?, at: Moment(row.get("at_ms")?), value: json_column(row, "body")? })
        })
    }
}
