//! The versions of adaptive state. `crate::memory` decides who may write them, and which a run sees.

use std::collections::BTreeSet;

use pipe_host::files::Hash;
use pipe_host::{Error, Result};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Record, json_column, json_text};
use crate::time::Moment;

/// How much adaptive state a run sees. Only a live view can be written to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    #[default]
    Live,
    /// The state as it was at a mark, less all that was learned from tasks of the `barred` lineages.
    Frozen {
        until: i64,
        barred: BTreeSet<String>,
    },
    Wiped,
}

impl View {
    pub(crate) fn until(&self) -> i64 {
        match self {
            Self::Live => i64::MAX,
            Self::Frozen { until, .. } => *until,
            Self::Wiped => 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// A real run that was verified.
    Run,
    Person,
    /// The record, of which it is only an index.
    Record,
}

/// Where a version came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub source: Author,
    pub run: Option<String>,
    pub agent: Option<String>,
    /// The criteria that passed, or what the person did.
    pub evidence: Vec<String>,
    pub approver: Option<String>,
}

/// One version of what a block keeps under a key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Grows with each version of any key.
    pub seq: i64,
    pub block: String,
    pub key: String,
    /// Counts from 1 under its key.
    pub number: u32,
    /// What sort of thing it is to its block, such as a page.
    pub kind: String,
    pub at: Moment,
    /// The number of the version that this one brought back; 0 for the time before the first.
    pub restores: Option<u32>,
    /// `None` where it retires the key.
    pub text: Option<String>,
    /// The block's own.
    pub data: Value,
    pub provenance: Provenance,
    pub lineage: BTreeSet<String>,
    /// The words that recall it.
    pub(crate) terms: String,
}

impl Version {
    /// As people name it: `BLOCK/KEY`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.block, self.key)
    }

    /// Empty where it is retired.
    pub fn body(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            seq: row.get("seq")?,
            block: row.get("block")?,
            key: row.get("key")?,
            number: row.get("number")?,
            kind: row.get("kind")?,
            at: Moment(row.get("at_ms")?),
            restores: row.get("restores")?,
            text: row.get("text")?,
            data: json_column(row, "data")?,
            provenance: json_column(row, "provenance")?,
            lineage: json_column(row, "lineage")?,
            terms: row.get("terms")?,
        })
    }
}

#[derive(Clone, Copy)]
pub struct MemoryVersions<'a>(pub(super) &'a Record);

impl MemoryVersions<'_> {
    /// The keys of one kind that are not retired, each with its `seq`, oldest first.
    pub fn keys_in_use(self, block: &str, kind: &str) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT key, seq FROM memory_heads WHERE block = ? AND kind = ? AND NOT retired ORDER BY seq";
        self.0.rows(sql, [block, kind], |row| row.try_into())
    }

    /// The latest version under each key, retired or not, newest first. Bookkeeping is left out.
    pub fn heads(self) -> Result<Vec<Version>> {
        let sql = "SELECT memory.* FROM memory_heads CROSS JOIN memory USING (seq) ORDER BY memory.seq DESC";
        self.0.rows(sql, [], Version::read)
    }

    /// A key's versions up to `until`, newest first.
    pub(crate) fn of_key(self, block: &str, key: &str, until: i64, limit: u32) -> Result<Vec<Version>> {
        let sql = "SELECT * FROM memory WHERE block = ? AND key = ? AND seq <= ? ORDER BY seq DESC LIMIT ?";
        self.0.rows(sql, (block, key, until, limit), Version::read)
    }

    /// The `seq` of each of the last 256 versions of one kind up to `until`, newest first.
    pub(crate) fn of_kind(self, block: &str, kind: &str, until: i64) -> Result<Vec<i64>> {
        let sql = "SELECT seq FROM memory WHERE block = ? AND kind = ? AND seq <= ? ORDER BY seq DESC LIMIT 256";
        self.0.rows(sql, (block, kind, until), |row| row.get(0))
    }

    /// The same for those that hold a term. All hold the empty term.
    pub(crate) fn with_term(self, block: &str, kind: &str, term: &str, until: i64, limit: u32) -> Result<Vec<i64>> {
        let sql =
            "SELECT rowid FROM memory_terms WHERE memory_terms MATCH ? AND rowid <= ? ORDER BY rowid DESC LIMIT ?";
        self.0.rows(sql, (format!("\"{}{term}\"", term_prefix(block, kind)), until, limit), |row| row.get(0))
    }

    /// The block and the key of a version.
    pub(crate) fn key_of(self, seq: i64) -> Result<Option<(String, String)>> {
        Ok(self.0.rows("SELECT block, key FROM memory WHERE seq = ?", [seq], |row| row.try_into())?.pop())
    }

    /// The `seq` of the latest version, or 0.
    pub(crate) fn last(self) -> Result<i64> {
        self.0.read(|db| db.prepare_cached("SELECT coalesce(max(seq), 0) FROM memory")?.query_row([], |row| row.get(0)))
    }

    /// Gives it with its time, `seq` and number. If it is `listed`, it becomes its key's head.
    pub(crate) fn append(self, mut version: Version, listed: bool) -> Result<Version> {
        version.at = Moment::now();
        (version.seq, version.number) = self.0.write(|db| insert(db, &version, listed))?;
        Ok(version)
    }

    /// Oldest first, each with whether it is its key's head.
    pub(crate) fn between(self, after: i64, until: i64) -> Result<Vec<(Version, bool)>> {
        let sql = "SELECT memory.*, memory_heads.seq IS memory.seq AS listed
                   FROM memory LEFT JOIN memory_heads USING (block, key)
                   WHERE memory.seq > ? AND memory.seq <= ? ORDER BY memory.seq";
        self.0.rows(sql, [after, until], |row| Ok((Version::read(row)?, row.get("listed")?)))
    }

    /// Adds those of another record's `versions` that come after the ones here, so that both recall alike.
    pub(crate) fn copy(self, versions: &[(Version, bool)]) -> Result<()> {
        let last = self.last()?;
        let new = || versions.iter().filter(|(version, _)| version.seq > last);
        if let Some((seq, _)) = (last + 1..).zip(new()).find(|(seq, (version, _))| version.seq != *seq) {
            return Err(Error::input(format!("the copy of the adaptive state lacks its version {seq}")));
        }
        self.0.write(|db| new().try_for_each(|(version, listed)| insert(db, version, *listed).map(drop)))
    }
}

/// Leads each term in the index, so that no kind crowds out another.
fn term_prefix(block: &str, kind: &str) -> String {
    Hash::of_json(&(block, kind)).short().chars().take(6).collect()
}

fn insert(db: &Connection, version: &Version, listed: bool) -> rusqlite::Result<(i64, u32)> {
    let Version { block, key, kind, at, restores, text, data, terms, provenance, lineage, .. } = version;
    let [data, provenance, lineage] = [json_text(data)?, json_text(provenance)?, json_text(lineage)?];
    let sql = "INSERT INTO memory (block, key, number, kind, at_ms, restores, text, data, terms, provenance, lineage)
               VALUES (?1, ?2, 1 + coalesce((SELECT number FROM memory WHERE block = ?1 AND key = ?2
                                             ORDER BY seq DESC LIMIT 1), 0), ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
               RETURNING seq, number";
    let values = params![block, key, kind, at.0, restores, text, data, terms, provenance, lineage];
    let (seq, number): (i64, u32) = db.prepare_cached(sql)?.query_row(values, |row| row.try_into())?;
    if listed {
        let sql = "INSERT OR REPLACE INTO memory_heads (block, key, kind, retired, seq) VALUES (?, ?, ?, ?, ?)";
        db.prepare_cached(sql)?.execute(params![block, key, kind, text.is_none(), seq])?;
    }
    if !terms.is_empty() {
        let prefix = term_prefix(block, kind);
        let prefixed: Vec<String> = terms.split(' ').chain([""]).map(|term| format!("{prefix}{term}")).collect();
        db.prepare_cached("INSERT INTO memory_terms (rowid, terms) VALUES (?, ?)")?
            .execute(params![seq, prefixed.join(" ")])?;
    }
    Ok((seq, number))
}
