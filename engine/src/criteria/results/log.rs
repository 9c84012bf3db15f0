//! The log that a reporter for Python or JavaScript writes: a JSON object a line.

use std::collections::HashMap;

use serde::Deserialize;

use super::{CUT_SHORT, Outcome, TestResult, TestResults};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    /// Records that share it are about one test, and the worst counts.
    id: Option<String>,
    name: String,
    /// None where the test begins.
    outcome: Option<Outcome>,
    message: Option<String>,
    is_synthetic: bool,
    /// Only the last record has it.
    is_complete: Option<bool>,
}

pub fn parse(log: &str) -> TestResults {
    let (mut tests, mut places, mut is_complete) = (Vec::<Record>::new(), HashMap::new(), false);
    for record in log.lines().filter_map(|line| serde_json::from_str::<Record>(line).ok()) {
        if let Some(said) = record.is_complete {
            is_complete = said;
            continue;
        }
        let place = record.id.clone().map_or(tests.len(), |id| *places.entry(id).or_insert(tests.len()));
        match tests.get_mut(place) {
            Some(earlier) if earlier.outcome < record.outcome => *earlier = record,
            Some(_) => {}
            None => tests.push(record),
        }
    }
    let result = |record: Record| {
        let (outcome, message) = match record.outcome {
            Some(outcome) => (outcome, record.message.as_deref()),
            None if is_complete => (Outcome::Skipped, None),
            None => (Outcome::Failed, Some(CUT_SHORT)),
        };
        TestResult { is_synthetic: record.is_synthetic, ..TestResult::new(record.name, outcome, message) }
    };
    TestResults { tests: tests.into_iter().map(result).collect(), is_complete }
}
