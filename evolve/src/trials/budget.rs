//! Dollars and tokens: what trials have taken, and whether more of them fit under the caps.

use pipe_engine::agent::Usage;
use serde::{Deserialize, Serialize};

/// The most of a cap that is kept back from a search, for what comes after it.
pub const MOST_RESERVED: f64 = 0.8;
pub const CAP_KEYS: [&str; 2] = ["evolve.max_cost", "evolve.max_tokens"];

/// Dollars, then tokens.
pub type Amounts = [f64; 2];

pub fn amounts(usage: Usage) -> [Option<f64>; 2] {
    [usage.cost_usd, usage.tokens().map(|tokens| tokens as f64)]
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    sum: f64,
    count: f64,
    most: f64,
}

impl Tally {
    fn mean(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }
}

/// Where a job's spending ends, and what one trial is taken to need until one has ended.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Caps {
    pub most: Amounts,
    pub first_guess: Amounts,
}

#[derive(Debug, Clone)]
pub struct Budget {
    caps: Caps,
    used: Usage,
    trials: [Tally; 2],
    /// Whether any trial has ended, with or without saying what it took.
    informed: bool,
    flying: usize,
}

impl Budget {
    pub fn new(caps: Caps) -> Self {
        Self { caps, used: Usage::default(), trials: Default::default(), informed: false, flying: 0 }
    }

    pub fn used(&self) -> Usage {
        self.used
    }

    /// Counts what was spent outside any trial.
    pub fn charge(&mut self, usage: Usage) {
        self.used += usage;
    }

    pub fn charge_trial(&mut self, usage: Usage) {
        self.charge(usage);
        self.informed = true;
        for (tally, amount) in self.trials.iter_mut().zip(amounts(usage)) {
            if let Some(amount) = amount {
                *tally = Tally { sum: tally.sum + amount, count: tally.count + 1.0, most: tally.most.max(amount) };
            }
        }
    }

    pub(super) fn take_off(&mut self, trials: usize) {
        self.flying += trials;
    }

    pub(super) fn land(&mut self, trials: usize) {
        self.flying = self.flying.saturating_sub(trials);
    }

    /// What to keep back for pairs whose one side takes `known`, or else as much as any trial yet.
    pub fn reserve(&self, pairs: usize, known: [Option<f64>; 2]) -> Amounts {
        [0, 1].map(|kind| {
            let tally = self.trials[kind];
            let pair = tally.mean().unwrap_or(0.0) + known[kind].unwrap_or(tally.most);
            (pair * pairs as f64).min(MOST_RESERVED * self.caps.most[kind])
        })
    }

    /// The key of the cap that this many more trials might pass, with `reserve` kept back.
    ///
    /// Trials in flight count as dear as any yet, so near a cap they run one by one. The first always starts.
    pub fn obstacle(&self, trials: usize, reserve: Amounts) -> Option<&'static str> {
        let passes = |kind: &usize| {
            let (tally, used) = (self.trials[*kind], amounts(self.used)[*kind].unwrap_or(0.0));
            let [typical, most] = match tally.mean() {
                Some(mean) => [mean, tally.most],
                None if self.informed || self.flying == 0 => [0.0; 2],
                None => [self.caps.first_guess[*kind]; 2],
            };
            let each = if self.flying == 0 { (typical + most) / 2.0 } else { most };
            used + (self.flying + trials) as f64 * each + reserve[*kind] > self.caps.most[*kind]
        };
        (0..2).find(passes).map(|kind| CAP_KEYS[kind])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget() -> Budget {
        Budget::new(Caps { most: [100.0, 1000.0], first_guess: [40.0, 100.0] })
    }

    #[test]
    fn before_any_result_only_the_trials_that_fit_at_their_limit_start() {
        let mut budget = budget();
        for fits in [true, true, false] {
            assert_eq!(budget.obstacle(1, [0.0; 2]).is_none(), fits);
            budget.take_off(1);
        }
    }

    #[test]
    fn a_search_leaves_enough_to_confirm_and_is_not_starved_by_it() {
        for (pairs, searched) in [(0, 20), (4, 12), (60, 4)] {
            let mut budget = budget();
            while budget.obstacle(1, budget.reserve(pairs, [None; 2])).is_none() {
                budget.charge_trial(Usage { cost_usd: Some(5.0), ..Usage::default() });
            }
            assert_eq!(budget.used().cost_usd, Some(5.0 * f64::from(searched)));
        }
    }

    #[test]
    fn tokens_bind_an_agent_that_reports_no_cost() {
        let mut budget = budget();
        budget.charge_trial(Usage { input_tokens: Some(600), ..Usage::default() });
        assert_eq!(budget.obstacle(1, [0.0; 2]), Some("evolve.max_tokens"));
    }
}
