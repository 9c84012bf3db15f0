//! Copying adaptive state to another record, which then recalls just as this one does.

use super::{Version, write};
use crate::record::{Record, to_json};
use pipe_host::{Error, Result};

impl Record {
    /// The `seq` of the latest version, or 0.
    pub(crate) fn last_version(&self) -> Result<i64> {
        self.read(|db| db.query_row("SELECT coalesce(max(seq), 0) FROM memory", [], |row| row.get(0)))
    }

    /// Oldest first, each with whether it is listed as the latest under its key.
    pub(crate) fn versions_between(&self, after: i64, until: i64) -> Result<Vec<(Version, bool)>> {
        let sql = "SELECT memory.*, memory_heads.seq IS memory.seq AS listed
                   FROM memory LEFT JOIN memory_heads USING (block, key)
                   WHERE memory.seq > ? AND memory.seq <= ? ORDER BY memory.seq";
        self.rows(sql, [after, until], |row| Ok((Version::read(row)?, row.get("listed")?)))
    }

    /// Adds those of another record's `versions` that come after the ones here.
    pub(crate) fn copy_versions(&self, versions: &[(Version, bool)]) -> Result<()> {
        let (last, mut rows) = (self.last_version()?, Vec::new());
        for (seq, (version, listed)) in (last + 1..).zip(versions.iter().filter(|(version, _)| version.seq > last)) {
            if version.seq != seq {
                return Err(Error::input(format!("the copy of the adaptive state lacks its version {seq}")));
            }
            let encoded = [to_json(&version.data)?, to_json(&version.provenance)?, to_json(&version.lineage)?];
            rows.push((version, encoded, *listed));
        }
        self.write(|db| {
            rows.iter()
                .try_for_each(|(version, encoded, listed)| write::insert(db, version, encoded, *listed).map(drop))
        })
    }
}
