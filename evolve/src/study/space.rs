//! What a study may change in a harness, and the harness that a candidate stands for.

use pipe_engine::harness::{Harness, Overrides};
use pipe_host::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::display;
use crate::search::{Candidate, Factor, SearchError, Space};
use crate::texts::Texts;

/// The one setting whose meaning the search's model knows.
pub(super) const ATTEMPTS: &str = "stages.answer.attempts";

/// A block's switch or a setting, with the values to try.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Dimension {
    /// The block's name, or the setting's dotted path.
    pub name: String,
    /// Where its value stands in a harness.
    pub path: String,
    pub is_block: bool,
    /// Numbers are in order.
    pub values: Vec<Value>,
    /// The position of the value in effect.
    pub current: usize,
    /// The dimension that must not be false or 0 for this one to matter.
    pub parent: Option<usize>,
    /// The log loss expected of each value before any trial.
    pub prior: Vec<f64>,
}

impl Dimension {
    /// Keeps it at the value in effect.
    pub fn hold(&mut self) {
        (self.values, self.current, self.prior) = (vec![self.values[self.current].clone()], 0, vec![0.0]);
    }

    fn level_of(&self, value: &Value) -> Option<usize> {
        self.values.iter().position(|known| is_same(known, value))
    }

    fn factor(&self, all: &[Self]) -> Factor {
        let make = if self.values.iter().all(Value::is_number) { Factor::ordered } else { Factor::unordered };
        let factor = make(self.name.clone(), self.values.len(), self.current).with_prior(self.prior.iter().copied());
        let Some(parent) = self.parent else { return factor };
        let values = &all[parent].values;
        factor.when(parent, (0..values.len()).filter(|&level| is_set(&values[level])))
    }
}

/// Whether a value turns on what depends on it.
pub(super) fn is_set(value: &Value) -> bool {
    !(value.is_null() || pipe_engine::harness::settings::boolean(value) == Some(false) || value.as_f64() == Some(0.0))
}

/// 1 and 1.0 are one value.
pub(super) fn is_same(left: &Value, right: &Value) -> bool {
    left == right || left.as_f64().is_some_and(|number| right.as_f64() == Some(number))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Dimensions(pub Vec<Dimension>);

impl Dimensions {
    /// Its factors are these, and then the units of `texts`.
    pub fn space(&self, texts: &Texts) -> Result<Space> {
        let factors = self.0.iter().map(|dimension| dimension.factor(&self.0)).chain(texts.factors()).collect();
        if texts.is_empty() { Space::new(factors) } else { Space::with_texts(factors, texts.most_growth) }
            .map_err(refusal)
    }

    fn chosen<'a>(&'a self, levels: &'a [usize]) -> impl Iterator<Item = (&'a Dimension, &'a Value)> {
        self.0.iter().zip(levels).filter_map(|(dimension, &level)| Some((dimension, dimension.values.get(level)?)))
    }

    fn changed<'a>(&'a self, levels: &'a [usize]) -> impl Iterator<Item = (&'a Dimension, &'a Value)> {
        self.chosen(levels).filter(|(dimension, value)| **value != dimension.values[dimension.current])
    }

    /// What leads from the incumbent to the candidate, and no more.
    pub fn overrides(&self, levels: &[usize]) -> Overrides {
        let mut overrides = Overrides::default();
        for (dimension, value) in self.changed(levels) {
            match (dimension.is_block, is_set(value)) {
                (true, true) => overrides.with.push(dimension.name.clone()),
                (true, false) => overrides.without.push(dimension.name.clone()),
                (false, _) => overrides.set.push((dimension.path.clone(), value.clone())),
            }
        }
        overrides
    }

    /// The same in words.
    pub fn changes(&self, levels: &[usize]) -> Vec<String> {
        let say = |(dimension, value): (&Dimension, &Value)| match dimension.is_block {
            true => format!("{} {}", dimension.name, if is_set(value) { "on" } else { "off" }),
            false => {
                let was = display::value(&dimension.values[dimension.current]);
                format!("{} from {was} to {}", dimension.name, display::value(value))
            }
        };
        self.changed(levels).map(say).collect()
    }

    /// Each setting's value, by path.
    pub fn settings(&self, levels: &[usize]) -> Map<String, Value> {
        let settings = self.chosen(levels).filter(|(dimension, _)| !dimension.is_block);
        settings.map(|(dimension, value)| (dimension.name.clone(), value.clone())).collect()
    }

    /// The candidate that has the values which `levels` give to `others`, where this space has them.
    pub fn translate(&self, space: &Space, others: &Self, levels: &[usize]) -> Option<Candidate> {
        let level = |dimension: &Dimension| match others.chosen(levels).find(|(other, _)| other.path == dimension.path)
        {
            Some((_, value)) => dimension.level_of(value),
            None => Some(dimension.current),
        };
        space.candidate(self.0.iter().map(level).collect::<Option<_>>()?).ok()
    }

    /// Where a harness stands in each dimension. `None` where it has a value that is not searched.
    pub fn place(&self, harness: &Harness) -> Vec<Option<usize>> {
        let level = |dimension: &Dimension| match harness.get(&dimension.path) {
            Some(value) => dimension.level_of(&value),
            None if dimension.is_block => dimension.level_of(&false.into()),
            None => Some(dimension.current),
        };
        self.0.iter().map(level).collect()
    }
}

pub(super) fn refusal(error: SearchError) -> Error {
    Error::input(match error {
        SearchError::NothingToSearch => "there is nothing to search: list a file in evolve.texts, configure a block \
            that may be switched, or give evolve.settings a path with two or more values"
            .to_owned(),
        other => other.to_string(),
    })
}
