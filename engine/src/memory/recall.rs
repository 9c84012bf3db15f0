//! Full-text recall. FTS5's own ranking reads every row that holds a word, so the ranking is done here, from a
//! bounded number of rows for each term.

use std::collections::{HashMap, HashSet};

use pipe_host::Result;

use super::{Memory, Version, terms};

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

/// The things of one kind that are most like `text`, best first. Any text is plain text.
pub fn recall(memory: Memory<'_>, block: &str, kind: &str, text: &str) -> Result<Vec<Recalled>> {
    let holders = |term: &str| memory.record.versions().with_term(block, kind, term, memory.view.until(), ROWS_A_TERM);
    let all = estimate_count(&holders("")?);
    if all == 0.0 {
        return Ok(Vec::new());
    }
    let (mut weights, mut rough) = (Vec::new(), HashMap::<i64, f64>::new());
    for term in terms::of(text, QUERY_WORDS, QUERY_PAIRS) {
        let rows = holders(&term)?;
        let count = estimate_count(&rows);
        let rarity = (1.0 + ((all - count).max(0.0) + 0.5) / (count + 0.5)).ln();
        let weight = if terms::is_pair(&term) { rarity / 2.0 } else { rarity };
        rows.into_iter().for_each(|seq| *rough.entry(seq).or_default() += weight);
        weights.push((term, weight));
    }
    let mut rough = Vec::from_iter(rough);
    rough.sort_by(|left, right| right.1.total_cmp(&left.1).then(right.0.cmp(&left.0)));
    let current = rough.iter().take(SHORTLIST + PASSED_OVER).filter_map(|(seq, _)| memory.if_current(*seq).transpose());
    let mut shortlist = current.take(SHORTLIST).collect::<Result<Vec<_>>>()?;
    shortlist.retain(|version| version.block == block && version.kind == kind);
    Ok(rank(shortlist, &weights))
}

/// How many versions hold a term, from the newest that do: where they are many, as their density suggests.
fn estimate_count(rows: &[i64]) -> f64 {
    match rows {
        [newest, .., oldest] if rows.len() == ROWS_A_TERM as usize => {
            rows.len() as f64 * *newest as f64 / (newest - oldest + 1) as f64
        }
        _ => rows.len() as f64,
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
