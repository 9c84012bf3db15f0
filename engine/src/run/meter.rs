//! What a run has spent, against its limits.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pipe_host::{Halt, lock};

use crate::agent::{Allowance, Usage};
use crate::harness::Harness;
use crate::harness::spec::Limits;
use crate::record::Step;
use crate::time::Spent;

/// Cost and tokens. A sub-pipe spends its parent's too.
pub struct Meter {
    limits: Limits,
    /// The default cost limit guards money, which a call under a subscription does not spend. The user's own binds all.
    limits_estimates: bool,
    used: Mutex<Usage>,
    /// How long this process has waited for providers, within calls and between them.
    waited: Mutex<Duration>,
    parent: Option<Arc<Meter>>,
}

impl Meter {
    pub fn new(harness: &Harness, used: Usage, parent: Option<Arc<Meter>>) -> Self {
        let (limits, limits_estimates) = (harness.spec.limits, harness.sets_cost_limit());
        Self { limits, limits_estimates, used: Mutex::new(used), waited: Mutex::default(), parent }
    }

    /// For a resumed run under a subscription: of the dollars so far, only those of its other calls were paid.
    pub fn recount(&self, steps: &[Step]) {
        if !self.limits_estimates {
            let paid = steps.iter().filter(|step| step.body["cost_estimated"] != true);
            lock(&self.used).cost_usd = paid.map(|step| step.usage).sum::<Usage>().cost_usd;
        }
    }

    /// `estimated` says that the call was made under a subscription.
    pub fn add(&self, usage: Usage, estimated: bool) {
        *lock(&self.used) += Usage { cost_usd: usage.cost_usd.filter(|_| self.limits_cost(estimated)), ..usage };
        if let Some(parent) = &self.parent {
            parent.add(usage, estimated);
        }
    }

    pub fn add_wait(&self, wait: Duration) {
        *lock(&self.waited) += wait;
    }

    pub fn wait_left(&self) -> Duration {
        self.limits.wait.0.saturating_sub(*lock(&self.waited))
    }

    fn limits_cost(&self, estimated: bool) -> bool {
        self.limits_estimates || !estimated
    }

    /// What is left for another call. Halts where nothing is.
    pub fn allowance(&self, estimated: bool) -> Result<Allowance, Halt> {
        let (used, limits) = (*lock(&self.used), self.limits);
        let (cost, tokens) = (used.cost_usd.unwrap_or(0.0), used.tokens().unwrap_or(0));
        let cost_usd = if self.limits_cost(estimated) { limits.cost - cost } else { f64::MAX };
        if used.cost_usd.is_some() && cost_usd <= 0.0 {
            return Err(Halt::Stopped(format!("spent ${cost:.2}, and limits.cost is ${}", limits.cost)));
        }
        if tokens >= limits.tokens {
            return Err(Halt::Stopped(format!("used {tokens} tokens, and limits.tokens is {}", limits.tokens)));
        }
        let own = Allowance { cost_usd, tokens: limits.tokens - tokens, wait: self.wait_left() };
        let shared = self.parent.as_ref().map_or(Ok(own), |parent| parent.allowance(estimated))?;
        Ok(Allowance { cost_usd: own.cost_usd.min(shared.cost_usd), tokens: own.tokens.min(shared.tokens), ..own })
    }
}

/// Time on the monotonic clock. All of it is work, unless it is declared to be waiting.
pub struct Stopwatch(Mutex<(Instant, Spent)>);

impl Stopwatch {
    pub fn starting_at(spent: Spent) -> Self {
        Self(Mutex::new((Instant::now(), spent)))
    }

    pub fn read(&self) -> Spent {
        let (since, spent) = *lock(&self.0);
        spent + Spent { work_s: since.elapsed().as_secs_f64(), wait_s: 0.0 }
    }

    pub fn since(&self, earlier: Spent) -> Spent {
        let now = self.read();
        Spent { work_s: (now.work_s - earlier.work_s).max(0.0), wait_s: (now.wait_s - earlier.wait_s).max(0.0) }
    }

    pub fn set(&self, spent: Spent) {
        *lock(&self.0) = (Instant::now(), spent);
    }

    /// Adds time that passed elsewhere, such as that of a recorded step.
    pub fn add(&self, spent: Spent) {
        lock(&self.0).1 += spent;
    }

    /// Declares that `length` of the work since `earlier` was waiting.
    pub fn excuse(&self, earlier: Spent, length: Duration) {
        let length = length.as_secs_f64().min(self.since(earlier).work_s);
        self.add(Spent { work_s: -length, wait_s: length });
    }

    pub fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        let before = self.read();
        let value = wait();
        self.excuse(before, Duration::MAX);
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meter(cost: f64, limits_estimates: bool, parent: Option<Arc<Meter>>) -> Meter {
        Meter {
            limits: Limits { cost, ..Limits::default() },
            limits_estimates,
            used: Mutex::default(),
            waited: Mutex::default(),
            parent,
        }
    }

    fn dollars(cost: f64) -> Usage {
        Usage { cost_usd: Some(cost), ..Usage::default() }
    }

    #[test]
    fn a_child_spends_and_is_bound_by_its_parents_limit() {
        let parent = Arc::new(meter(1.0, true, None));
        let child = meter(5.0, false, Some(parent.clone()));
        child.add(dollars(0.75), false);
        assert_eq!(child.allowance(false).unwrap().cost_usd, 0.25);
        child.add(dollars(0.25), true);
        assert!(child.allowance(true).is_err() && parent.allowance(false).is_err());
    }

    #[test]
    fn the_default_limit_counts_and_binds_only_calls_that_are_paid_for() {
        let meter = meter(10.0, false, None);
        meter.add(dollars(50.0), true);
        meter.add(dollars(4.0), false);
        assert_eq!([true, false].map(|estimated| meter.allowance(estimated).unwrap().cost_usd), [f64::MAX, 6.0]);
    }
}
