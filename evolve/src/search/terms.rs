//! Turns a candidate into the terms of a regression.

use std::f64::consts::PI;
use std::ops::Range;

use super::space::{Candidate, Factor, Space};

/// Beyond this many pair terms, a fit slows down and no affordable study could tell them apart.
const MOST_PAIRS: usize = 120;

/// The terms that are not zero, as `(column, value)` in ascending columns. Column 0 is the intercept.
pub(super) type Sparse = Vec<(usize, f64)>;

pub(super) fn dot(terms: &[(usize, f64)], weights: &[f64]) -> f64 {
    terms.iter().map(|&(column, value)| value * weights[column]).sum()
}

/// Terms of one kind share a prior width, which is learned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Switch,
    Setting,
    Pair,
    Unit,
}

/// Columns that matter or do not matter together: one factor's, or one pair's.
#[derive(Debug, Clone)]
pub(super) struct Group {
    pub kind: Kind,
    pub columns: Range<usize>,
}

/// One side of a pair term: a factor, and a value for each of its levels.
#[derive(Debug, Clone)]
struct Side {
    factor: usize,
    values: Vec<f64>,
}

#[derive(Debug, Clone)]
pub(super) struct Terms {
    /// By factor, then by level.
    levels: Vec<Vec<Sparse>>,
    pairs: Vec<(usize, Side, Side)>,
    pub groups: Vec<Group>,
    /// The log loss expected of each column before any trial. Its length is the number of columns.
    pub prior: Vec<f64>,
}

impl Terms {
    pub fn new(space: &Space) -> Self {
        let mut terms = Self { levels: Vec::new(), pairs: Vec::new(), groups: Vec::new(), prior: vec![0.0] };
        for factor in space.factors() {
            terms.add_factor(factor);
        }
        for (first, second) in pairs(space) {
            let column = terms.prior.len();
            terms.pairs.push((column, first, second));
            terms.groups.push(Group { kind: Kind::Pair, columns: column..column + 1 });
            terms.prior.push(0.0);
        }
        terms
    }

    fn add_factor(&mut self, factor: &Factor) {
        let start = self.prior.len();
        let mut levels = vec![Sparse::new(); factor.levels];
        for contrast in contrasts(factor) {
            let along: f64 = contrast.iter().zip(&factor.prior).map(|(value, prior)| value * prior).sum();
            for (terms, &value) in levels.iter_mut().zip(&contrast).filter(|(_, value)| value.abs() > 1e-9) {
                terms.push((self.prior.len(), value));
            }
            self.prior.push(along / contrast.iter().map(|value| value * value).sum::<f64>());
        }
        self.levels.push(levels);
        let kind = if factor.is_unit() {
            Kind::Unit
        } else if is_switch(factor) {
            Kind::Switch
        } else {
            Kind::Setting
        };
        self.groups.push(Group { kind, columns: start..self.prior.len() });
    }

    /// The terms of one level of one factor.
    pub fn of_level(&self, factor: usize, level: usize) -> &Sparse {
        &self.levels[factor][level]
    }

    pub fn of(&self, space: &Space, candidate: &Candidate) -> Sparse {
        let levels = candidate.levels();
        let mut terms = Sparse::with_capacity(self.prior.len());
        terms.push((0, 1.0));
        for (factor, &level) in levels.iter().enumerate().filter(|&(factor, _)| space.is_active(candidate, factor)) {
            terms.extend(&self.levels[factor][level]);
        }
        for (column, first, second) in &self.pairs {
            let value = first.values[levels[first.factor]] * second.values[levels[second.factor]];
            if value != 0.0 {
                terms.push((*column, value));
            }
        }
        terms
    }
}

fn is_switch(factor: &Factor) -> bool {
    factor.levels == 2 && factor.parent.is_none()
}

/// Cosine contrasts between the levels, scaled so that two levels typically differ by one prior width.
/// They sum to zero, so a setting says nothing about its parent. For ordered levels the slow waves are wider.
fn contrasts(factor: &Factor) -> Vec<Vec<f64>> {
    let count = factor.levels as f64;
    let share = |wave: usize| if factor.ordered { 1.0 / wave as f64 } else { 1.0 };
    let mean_share = (1..factor.levels).map(share).sum::<f64>() / (count - 1.0);
    let contrast = |wave: usize| {
        let scale = (share(wave) / mean_share / count).sqrt();
        (0..factor.levels).map(|level| scale * (PI * wave as f64 * (level as f64 + 0.5) / count).cos()).collect()
    };
    (1..factor.levels).map(contrast).collect()
}

/// Products of factors that are always active, those of two switches first.
fn pairs(space: &Space) -> Vec<(Side, Side)> {
    let mut sides = Vec::new();
    for (index, factor) in
        space.factors().iter().enumerate().filter(|(_, f)| f.parent.is_none() && f.levels > 1 && !f.is_unit())
    {
        let side =
            |value: &dyn Fn(usize) -> f64| Side { factor: index, values: (0..factor.levels).map(value).collect() };
        if factor.levels == 2 {
            sides.push(side(&|level| level as f64));
        } else if factor.ordered {
            sides.push(side(&|level| level as f64 / (factor.levels - 1) as f64 - 0.5));
        } else {
            let others = (0..factor.levels).filter(|&level| level != factor.incumbent);
            sides.extend(others.map(|chosen| side(&|level| f64::from(level == chosen))));
        }
    }
    let mut pairs: Vec<(&Side, &Side)> = Vec::new();
    for (index, second) in sides.iter().enumerate() {
        pairs.extend(sides[..index].iter().filter(|first| first.factor != second.factor).map(|first| (first, second)));
    }
    pairs.sort_by_key(|(first, second)| first.values.len() * second.values.len());
    pairs.into_iter().take(MOST_PAIRS).map(|(first, second)| (first.clone(), second.clone())).collect()
}
