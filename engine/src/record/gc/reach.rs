//! The contents that stored JSON leads to. Any string that spells a hash counts, so a new field needs no code here.

use std::collections::HashSet;

use serde_json::Value;

use crate::record::{Record, json_column};
use pipe_host::Result;
use pipe_host::files::{Blobs, Hash, Tree};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Depth {
    Whole,
    /// Less lists of files and the logs of checks.
    Trimmed,
}

pub(super) struct Reach<'a> {
    record: &'a Record,
    reached: HashSet<Hash>,
    followed: HashSet<(Hash, Depth)>,
}

impl<'a> Reach<'a> {
    pub fn new(record: &'a Record) -> Self {
        Self { record, reached: HashSet::new(), followed: HashSet::new() }
    }

    pub fn has(&self, hash: Hash) -> bool {
        self.reached.contains(&hash)
    }

    /// `sql` selects one column of JSON.
    pub fn follow_rows(&mut self, sql: &str, values: impl rusqlite::Params, depth: Depth) -> Result<()> {
        let named = |row: &rusqlite::Row<'_>| Ok(mentions(&json_column(row, row.as_ref().column_name(0)?)?));
        self.record.rows(sql, values, named)?.into_iter().try_for_each(|found| self.take(found, depth))
    }

    pub fn follow_json(&mut self, value: &Value, depth: Depth) -> Result<()> {
        self.take(mentions(value), depth)
    }

    /// `hash` names a stored value or a list of files, or nothing: fingerprints are hashes too.
    pub fn follow(&mut self, hash: Hash, depth: Depth) -> Result<()> {
        if !self.followed.insert((hash, depth)) || !self.record.has(hash)? {
            return Ok(());
        }
        match serde_json::from_slice::<Value>(&self.record.get(hash)?) {
            Ok(value) => {
                self.reached.insert(hash);
                self.follow_json(&value, depth)
            }
            Err(_) if depth == Depth::Trimmed => Ok(()),
            Err(_) => {
                self.reached.insert(hash);
                // A user's own text may spell the hash of a file, which is no list.
                let files = Tree::load(hash, self.record).unwrap_or_default();
                self.reached.extend(files.iter().map(|(_, entry)| entry.hash));
                Ok(())
            }
        }
    }

    fn take(&mut self, found: Vec<(Role, Hash)>, depth: Depth) -> Result<()> {
        for (role, hash) in found {
            match role {
                Role::Log if depth == Depth::Trimmed => {}
                Role::File | Role::Log => _ = self.reached.insert(hash),
                Role::Value => self.follow(hash, depth)?,
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Role {
    /// One side of a change in a patch.
    File,
    Log,
    Value,
}

fn mentions(value: &Value) -> Vec<(Role, Hash)> {
    let (mut pending, mut found) = (vec![(Role::Value, value)], Vec::new());
    while let Some((role, value)) = pending.pop() {
        match value {
            Value::String(text) => found.extend(Hash::parse(text).map(|hash| (role, hash))),
            Value::Array(items) => pending.extend(items.iter().map(|item| (Role::Value, item))),
            Value::Object(fields) => pending.extend(fields.iter().map(|(key, field)| match key.as_str() {
                "hash" => (Role::File, field),
                "log" => (Role::Log, field),
                _ => (Role::Value, field),
            })),
            _ => {}
        }
    }
    found
}
