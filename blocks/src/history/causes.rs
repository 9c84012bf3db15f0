//! Failures grouped by cause, and whether each is on the rise.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use pipe_engine::gate::Gate;
use pipe_engine::record::{Record, Status, StoredRun};
use pipe_host::Result;
use pipe_host::files::Hash;
use regex::{Captures, Regex};
use serde::Serialize;

use super::failures::{self, Failure, Origin};

/// How many runs are looked at, unless the user says.
pub const RECENT_RUNS: u32 = 200;
const TREND_RUNS: usize = 6;
/// Two shares differ when they are this many standard errors apart: a hint, not a finding.
const TREND_ERRORS: f64 = 1.28;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trend {
    Rising,
    Steady,
    Falling,
    /// There are too few runs to tell.
    Unknown,
}

impl fmt::Display for Trend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Failures of one check and one test, whose messages differ at most in their numbers, paths and quoted names.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Cause {
    /// The same for as long as the cause recurs.
    pub id: String,
    pub origin: Origin,
    /// The criterion that failed, where one did.
    pub check: Option<String>,
    /// From the latest of them.
    pub example: String,
    /// The runs that met it, oldest first.
    pub runs: Vec<String>,
    /// How many of those were verified in the end, and not with the very work that a check had failed.
    pub mended: usize,
    /// The share of runs that met it, in the earlier and in the later half.
    pub earlier: f64,
    pub later: f64,
    pub trend: Trend,
}

impl Cause {
    /// On one line.
    pub fn title(&self) -> String {
        let told = self.origin.told(self.check.as_deref().unwrap_or_default());
        if self.example.is_empty() { told } else { format!("{told}: {}", self.example) }
    }
}

/// A cause's latest failure, and for each run that met it whether the run mended it.
type Group = (Failure, BTreeMap<usize, bool>);

/// The causes of the failures in `runs`, which may be in any order, the commonest first.
pub fn causes(record: &Record, runs: &[StoredRun]) -> Result<Vec<Cause>> {
    let counts = |run: &&StoredRun| run.report.status.is_final() && run.report.status != Status::Skipped;
    let mut runs: Vec<&StoredRun> = runs.iter().filter(counts).collect();
    runs.sort_by_key(|run| run.started);
    let mut groups: BTreeMap<String, Group> = BTreeMap::new();
    for (place, run) in runs.iter().enumerate() {
        for failure in failures::of(record, run)?.into_iter().chain(ending(run)) {
            let id = Hash::of_json(&(failure.origin, &failure.name, shape(&failure.cause))).short();
            let mut places = groups.remove(&id).map(|(_, places)| places).unwrap_or_default();
            *places.entry(place).or_insert(true) &= failure.is_mended_in(run);
            groups.insert(id, (failure, places));
        }
    }
    let cause = |(id, (failure, places)): (String, Group)| {
        let (earlier, later, trend) = trend(&Vec::from_iter(places.keys().copied()), runs.len());
        Cause {
            id: format!("{id:.6}"),
            origin: failure.origin,
            check: Some(failure.name).filter(|name| !name.is_empty()),
            example: failure.cause,
            runs: places.keys().map(|place| runs[*place].report.id.clone()).collect(),
            mended: places.values().filter(|is_mended| **is_mended).count(),
            earlier,
            later,
            trend,
        }
    };
    let mut causes: Vec<Cause> = groups.into_iter().map(cause).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.runs.len()));
    Ok(causes)
}

/// The ends that count as failures, though no agent is told of them.
fn ending(run: &StoredRun) -> Option<Failure> {
    let reason = run.report.reason.clone()?;
    match run.report.status {
        Status::Stopped => Some(Failure::unnamed(Origin::Limit, reason)),
        Status::Rejected if reason.starts_with(&Gate::Final.to_string()) => {
            Some(Failure::unnamed(Origin::Final, String::new()))
        }
        _ => None,
    }
}

/// A test's name stays whole, but for its parameters. Causes' ids are made of this, and dismissals are stored by id.
fn shape(line: &str) -> String {
    static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(^\S+::[^\s\[]*[^\s\[:])(?:\[.*?\])?|() \((?:and \d+ more|failed before too)\)",
            r#"|\B'[^']*'|"[^"]*"|`[^`]*`|\S*/\S+|-?\b0x[0-9a-f]+|-?\d+(?:\.\d+)?"#,
        ))
        .expect("a valid pattern")
    });
    let kept = |found: &Captures<'_>| found.get(1).or(found.get(2)).map_or("_", |kept| kept.as_str()).to_owned();
    PARTICULARS.replace_all(&line.to_lowercase(), kept).into_owned()
}

/// The shares of the earlier and the later half of `runs` that are among `places`, and what they suggest.
fn trend(places: &[usize], runs: usize) -> (f64, f64, Trend) {
    let (half, all) = (runs / 2, places.len() as f64 / runs as f64);
    let early = places.iter().filter(|place| **place < half).count();
    let (earlier, later) = (early as f64 / half.max(1) as f64, (places.len() - early) as f64 / (runs - half) as f64);
    let error = (all * (1.0 - all) * (1.0 / half.max(1) as f64 + 1.0 / (runs - half) as f64)).sqrt();
    let trend = match later - earlier {
        _ if runs < TREND_RUNS => Trend::Unknown,
        rise if rise > TREND_ERRORS * error => Trend::Rising,
        rise if rise < -TREND_ERRORS * error => Trend::Falling,
        _ => Trend::Steady,
    };
    (earlier, later, trend)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn particulars_do_not_split_a_cause() {
        assert_eq!(shape("KeyError: 'a' in /tmp/x.py, line 3"), shape("KeyError: 'bb' in src/y.py, line -41.5"));
        assert_ne!(shape("KeyError: 'a'"), shape("TypeError: 'a'"));
    }

    #[test]
    fn the_failing_test_is_part_of_a_cause() {
        let cause = shape("tests/a.py::test_utf8[1]: assert 1 == 2");
        assert_eq!(cause, shape("tests/a.py::test_utf8[x y] (failed before too): assert -3 == 4 (and 2 more)"));
        assert_ne!(cause, shape("tests/a.py::test_utf16[1]: assert 1 == 2"));
        assert_ne!(cause, shape("tests/a.py::test_utf8[1]: KeyError: 2"));
    }

    #[test]
    fn a_trend_needs_more_than_one_stray_failure() {
        let told = |places: &[usize], runs| trend(places, runs).2;
        assert_eq!([told(&[3, 4, 5], 6), told(&[0, 1, 2], 6)], [Trend::Rising, Trend::Falling]);
        assert_eq!([told(&[19], 20), told(&[0, 1, 2, 3, 4, 5], 6)], [Trend::Steady; 2]);
        assert_eq!(told(&[0], 1), Trend::Unknown);
    }
}
