//! Full-text recall. FTS5's own ranking reads every row that holds a word, so the ranking is done here, from a
//! bounded number of rows for each term.

use std::collections::{HashMap, HashSet};

use rusqlite::params;

use super::{Memory, Version, terms};
use pipe_host::Result;
use pipe_host::files::Hash;

const QUERY_WORDS: usize = 48;
const QUERY_PAIRS: usize = 16;
/// Of a term that more versions hold, only the newest are found by it.
const ROWS_A_TERM: u32 = 96;
/// How many matches are read in full, and how many may be passed over as outdated or barred on the way.
const SHORTLIST: usize = 24;
const PASSED_OVER: usize = 200;
/// BM25's k1 and b.
const SATURATION: f64 = 1.2;
const LENGTH_PENALTY: f64 = 0.5;

#[derive(Debug, Clone)]
pub struct Recalled {
    pub version: Version,
    /// Above 0, and comparable only within one recall.
    pub score: f64,
}

/// Leads each term in the index, so that no kind crowds out another. Alone, it is a term that all of the kind hold.
pub(super) fn shelf(block: &str, kind: &str) -> String {
    Hash::of_json(&(block, kind)).short().chars().take(6).collect()
}

impl Memory<'_> {
    /// The things of one kind that are most like `text`, best first. Any text is plain text.
    pub fn recall(&self, block: &str, kind: &str, text: &str) -> Result<Vec<Recalled>> {
        let shelf = shelf(block, kind);
        let (_, all) = self.holders(&shelf)?;
        if all == 0.0 {
            return Ok(Vec::new());
        }
        let (mut weights, mut rough) = (Vec::new(), HashMap::<i64, f64>::new());
        for term in terms::of(text, QUERY_WORDS, QUERY_PAIRS) {
            let (rows, holders) = self.holders(&format!("{shelf}{term}"))?;
            let rarity = (1.0 + ((all - holders).max(0.0) + 0.5) / (holders + 0.5)).ln();
            let weight = if terms::is_pair(&term) { rarity / 2.0 } else { rarity };
            rows.into_iter().for_each(|seq| *rough.entry(seq).or_default() += weight);
            weights.push((term, weight));
        }
        let mut rough = Vec::from_iter(rough);
        rough.sort_by(|left, right| right.1.total_cmp(&left.1).then(right.0.cmp(&left.0)));
        let standing = rough.iter().take(SHORTLIST + PASSED_OVER).filter_map(|(seq, _)| self.load(*seq).transpose());
        let mut shortlist = standing.take(SHORTLIST).collect::<Result<Vec<_>>>()?;
        shortlist.retain(|version| version.block == block && version.kind == kind);
        Ok(rank(shortlist, &weights))
    }

    /// The newest versions that hold a term, and how many do: where they are many, as their density suggests.
    fn holders(&self, term: &str) -> Result<(Vec<i64>, f64)> {
        let sql =
            "SELECT rowid FROM memory_terms WHERE memory_terms MATCH ? AND rowid <= ? ORDER BY rowid DESC LIMIT ?";
        let values = params![format!("\"{term}\""), self.view.until(), ROWS_A_TERM];
        let rows: Vec<i64> = self.record.rows(sql, values, |row| row.get(0))?;
        let count = match rows.as_slice() {
            [newest, .., oldest] if rows.len() == ROWS_A_TERM as usize => {
                rows.len() as f64 * *newest as f64 / (newest - oldest + 1) as f64
            }
            _ => rows.len() as f64,
        };
        Ok((rows, count))
    }

    fn load(&self, seq: i64) -> Result<Option<Version>> {
        let sql = "SELECT block, key FROM memory WHERE seq = ?";
        let name: Option<(String, String)> = self.record.rows(sql, [seq], |row| Ok((row.get(0)?, row.get(1)?)))?.pop();
        name.map_or(Ok(None), |(block, key)| self.standing(&block, &key, seq))
    }
}

fn rank(shortlist: Vec<Version>, weights: &[(String, f64)]) -> Vec<Recalled> {
    let length = |version: &Version| version.terms.split(' ').count() as f64;
    let usual = shortlist.iter().map(length).sum::<f64>() / shortlist.len() as f64;
    let asks_substance = weights.iter().any(|(term, _)| terms::has_substance(term));
    let score = |version: Version| {
        let held: HashSet<&str> = version.terms.split(' ').collect();
        let shared: Vec<&(String, f64)> = weights.iter().filter(|(term, _)| held.contains(term.as_str())).collect();
        let damping = 1.0 + SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length(&version) / usual);
        let score = shared.iter().map(|(_, weight)| weight).sum::<f64>() / damping;
        let alike = !asks_substance || shared.iter().any(|(term, _)| terms::has_substance(term));
        alike.then_some(Recalled { version, score })
    };
    let mut ranked: Vec<Recalled> = shortlist.into_iter().filter_map(score).collect();
    ranked.sort_by(|left, right| right.score.total_cmp(&left.score).then(right.version.seq.cmp(&left.version.seq)));
    ranked
}
