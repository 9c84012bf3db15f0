//! The harness's `evolve` section.

use std::collections::BTreeMap;

use pipe_engine::config::{ConfigError, settings};
use pipe_engine::criteria::Test;
use pipe_engine::gate::Gate;
use pipe_engine::harness::{AgentSpec, Harness, Section};
use pipe_host::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const KEY: &str = "evolve";
pub const SECTION: Section = Section {
    key: KEY,
    commands: |_| Vec::new(),
    schema: Settings::json_schema,
    validate: |keys| Settings::read(keys).map(drop),
};

/// The most trials or pairs that one study takes on.
pub const MOST_RUNS: u32 = 100_000;
const MOST_VALUES: usize = 32;

/// What a search may vary, at the top of a harness.
const OPEN_SECTIONS: [&str; 5] = ["vars", "env", "agent", "stages", "blocks"];
const OTHER_SECTIONS: [&str; 10] =
    ["limits", "workspace", "secrets", "workers", "evolve", "schedules", "notify", "extends", "version", "name"];
/// Keys that decide what passes or what a run may do, wherever they stand in a stage or a block.
const INVARIANT_KEYS: [&str; 13] = [
    "blocks",
    "limits",
    "workspace",
    "secrets",
    "criteria",
    "admit",
    "g1",
    "g2",
    "g3",
    "check",
    "artifacts",
    "allow_empty",
    "allow_green",
];
pub(crate) const INVARIANT: &str =
    "is not open to search: limits, the sandbox, criteria, admission and who approves stay as you set them";

pub(crate) const SHARED_JUDGE: &str = "this would change the judge too, which must be the same for every trial: change \
    stages.answer.agent instead, or give each `judge` an `agent` of its own";

/// The search for a better harness.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// A tasks file. Absent: the signals of past runs.
    pub tasks: Option<String>,
    pub objective: Objective,
    /// What a failed trial counts as in the search, in seconds, dollars or tokens. The default is twice the run's limit.
    pub failure_penalty: Option<f64>,
    /// Runs spent searching.
    pub trials: u32,
    /// The most held-out pairs spent confirming. 0: report only, never promote.
    pub confirm: u32,
    /// The most US dollars that a study, a comparison or an ablation spends.
    pub max_cost: f64,
    /// The same in tokens.
    pub max_tokens: u64,
    /// The drop in the pass rate that the evidence must rule out.
    pub max_pass_drop: f64,
    /// The share of the tasks without a `split` that is held out.
    pub holdout: f64,
    /// Which blocks to switch. The default is all that the harness configures, less the locked.
    pub blocks: Option<Vec<String>>,
    /// Blocks that guard you stay on, where they are on, unless they are named here.
    pub unlock: Vec<String>,
    /// Dotted paths, each with a list of values or with `{values: [...], when: PATH}`. Absent: what the blocks offer.
    pub settings: Option<Map<String, Value>>,
    /// Leanings from -1 to 1, by block or dotted path: toward on or higher values, or as a map from value to leaning.
    pub priors: Map<String, Value>,
    pub promote: Promote,
    /// What a study may rewrite: instruction files, folders of skills, and `stages.answer.prompt`.
    pub texts: Vec<String>,
    /// The agent that proposes edits to the texts. The default is the harness's.
    pub proposer: Option<AgentSpec>,
    /// By how many tokens the texts may grow, in all.
    pub max_text_growth: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tasks: None,
            objective: Objective::Time,
            failure_penalty: None,
            trials: 200,
            confirm: 100,
            max_cost: 50.0,
            max_tokens: 200_000_000,
            max_pass_drop: 0.1,
            holdout: 0.4,
            blocks: None,
            unlock: Vec::new(),
            settings: None,
            priors: Map::new(),
            promote: Promote::Ask,
            texts: Vec::new(),
            proposer: None,
            max_text_growth: 1000,
        }
    }
}

/// What a study lowers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// TTQ and TTA together.
    Time,
    Cost,
    Tokens,
    /// The share of trials that fail.
    Pass,
}

impl Objective {
    /// What a gain is a saving of.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Cost => "cost",
            Self::Tokens => "tokens",
            Self::Pass => "failures",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Promote {
    /// A proven composition waits for `pipe promote`.
    Ask,
    Auto,
}

/// One entry of `settings`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Range {
    pub values: Vec<Value>,
    #[serde(default)]
    pub when: Option<String>,
}

/// One entry of `priors`.
pub(crate) enum Prior {
    /// Toward on, or toward the higher or later values.
    Upward(f64),
    ByValue(BTreeMap<String, f64>),
}

impl Settings {
    /// The defaults, where the harness has no such section.
    pub fn of(harness: &Harness) -> Result<Self> {
        let keys = harness.section(KEY).filter(|keys| !keys.is_null());
        keys.map_or_else(|| Ok(Self::default()), Self::read).map_err(|error| locate(harness, error))
    }

    fn read(keys: &Value) -> Result<Self, ConfigError> {
        let read: Self = settings::read(keys)?;
        let is_positive = |number: f64| number.is_finite() && number > 0.0;
        let rules = [
            (read.failure_penalty.is_none_or(is_positive), "failure_penalty", "a number above 0"),
            ((1..=MOST_RUNS).contains(&read.trials), "trials", "from 1 to 100000 trials"),
            (read.confirm <= MOST_RUNS, "confirm", "from 0 to 100000 pairs"),
            (is_positive(read.max_cost), "max_cost", "US dollars above 0"),
            (read.max_tokens > 0, "max_tokens", "a number of tokens above 0"),
            ((0.0..=1.0).contains(&read.max_pass_drop), "max_pass_drop", "a share from 0 to 1, such as 0.1"),
            ((0.0..=1.0).contains(&read.holdout), "holdout", "a share from 0 to 1, such as 0.4"),
        ];
        if let Some((_, key, expected)) = rules.into_iter().find(|(holds, ..)| !holds) {
            return Err(ConfigError::at(key, format!("expected {expected}")));
        }
        read.ranges()?;
        read.leanings()?;
        Ok(read)
    }

    pub(crate) fn ranges(&self) -> Result<Vec<(&str, Range)>, ConfigError> {
        let entries = self.settings.iter().flatten();
        let each = |path: &String, written| range(path, written).map_err(|error| error.under(path).under("settings"));
        entries.map(|(path, written)| Ok((path.as_str(), each(path, written)?))).collect()
    }

    pub(crate) fn leanings(&self) -> Result<Vec<(&str, Prior)>, ConfigError> {
        let each = |name: &String, written| prior(written).map_err(|error| error.under(name).under("priors"));
        self.priors.iter().map(|(name, written)| Ok((name.as_str(), each(name, written)?))).collect()
    }
}

/// A fault within the section, as an error that names the file and the line.
pub(crate) fn locate(harness: &Harness, error: ConfigError) -> pipe_host::Error {
    harness.locate(&error.under(KEY))
}

fn range(path: &str, written: &Value) -> Result<Range, ConfigError> {
    let range = match written {
        Value::Array(values) => Range { values: values.clone(), when: None },
        Value::Object(keys) if keys.contains_key("values") => settings::read(written)?,
        _ => {
            return Err(ConfigError::at(
                "",
                "expected a list of values, or `{values: [...], when: PATH}`, at a dotted path",
            ));
        }
    };
    if !(1..=MOST_VALUES).contains(&range.values.len()) {
        return Err(ConfigError::at("", format!("expected from 1 to {MOST_VALUES} values to try")));
    }
    let section = path.split('.').next().unwrap_or_default();
    if !OPEN_SECTIONS.contains(&section) && !OTHER_SECTIONS.contains(&section) {
        return Err(ConfigError::at("", settings::unknown("key", section, OPEN_SECTIONS)));
    }
    if !is_open(path, &range.values) {
        return Err(ConfigError::at("", format!("`{path}` {INVARIANT}")));
    }
    Ok(range)
}

/// Why two sides may not differ in this setting, if they may not.
pub(crate) fn objection_to_varying(harness: &Harness, path: &str, value: &Value) -> Option<String> {
    let section = path.split('.').next().unwrap_or_default();
    if section == "agent" && judges_with_its_own_agent(harness) {
        return Some(SHARED_JUDGE.into());
    }
    let is_known = OPEN_SECTIONS.contains(&section) || OTHER_SECTIONS.contains(&section);
    (is_known && !is_open(path, std::slice::from_ref(value))).then(|| "both sides must have the same limits, sandbox, criteria, tasks and objective: change it in the harness file".into())
}

pub(crate) fn judges_with_its_own_agent(harness: &Harness) -> bool {
    let gates = [Gate::Admit, Gate::G1, Gate::G2];
    let mut criteria = harness.on().flat_map(|slot| gates.into_iter().flat_map(|it| slot.block.criteria(it)));
    criteria.any(|criterion| matches!(criterion.test, Test::Judge { agent: None, .. }))
}

fn is_open(path: &str, values: &[Value]) -> bool {
    match path.split('.').collect::<Vec<_>>().as_slice() {
        ["vars" | "env" | "agent", ..] => true,
        // A whole stage or block would bring its invariants with it.
        ["stages", "answer"] | ["stages"] | ["blocks"] => false,
        ["stages" | "blocks", rest @ ..] => {
            !rest.iter().any(|key| INVARIANT_KEYS.contains(key)) && !values.iter().any(holds_an_invariant)
        }
        _ => false,
    }
}

fn holds_an_invariant(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_an_invariant),
        Value::Object(keys) => {
            keys.iter().any(|(key, value)| INVARIANT_KEYS.contains(&key.as_str()) || holds_an_invariant(value))
        }
        _ => false,
    }
}

fn prior(written: &Value) -> Result<Prior, ConfigError> {
    let bounded = |value: &Value| {
        let lean = settings::read::<f64>(value).ok().filter(|lean| lean.abs() <= 1.0);
        lean.ok_or_else(|| ConfigError::at("", "expected a leaning from -1 (likely to hurt) to 1 (likely to help)"))
    };
    let Value::Object(values) = written else { return bounded(written).map(Prior::Upward) };
    let each = values.iter().map(|(value, lean)| Ok((value.clone(), bounded(lean).map_err(|it| it.under(value))?)));
    each.collect::<Result<_, ConfigError>>().map(Prior::ByValue)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn invariants_are_closed_to_search_however_they_are_reached() {
        let closed = [
            ("limits.cost", json!(1)),
            ("workspace.sandbox", json!("off")),
            ("evolve.max_cost", json!(9)),
            ("stages.answer.allow_empty", json!(true)),
            ("stages.answer", json!({"attempts": 1})),
            ("blocks.any.admit.0.run", json!("true")),
            ("blocks.any.pipes.plan.harness", json!({"limits": {"cost": 99}})),
        ];
        for (path, value) in closed {
            let error = Settings::read(&json!({"settings": {path: [value]}})).unwrap_err();
            assert!(error.message.contains("not open to search"), "{path}: {error}");
        }
        for path in ["vars.limits", "stages.answer.attempts", "stages.question", "agent.model", "blocks.any.recall"] {
            assert!(Settings::read(&json!({"settings": {path: [1, 2]}})).is_ok(), "{path}");
        }
    }

    #[test]
    fn a_number_out_of_its_range_is_named() {
        let wrong = [("trials", json!(0)), ("holdout", json!(40)), ("max_cost", json!(0)), ("priors", json!({"a": 2}))];
        for (key, value) in wrong {
            assert_eq!(Settings::read(&json!({key: value})).unwrap_err().path[0], key);
        }
    }
}
