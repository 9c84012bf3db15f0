//! What a run has spent, against its limits.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::agent::{Allowance, Usage};
use crate::error::Halt;
use crate::harness::spec::Limits;
use crate::lock;
use crate::time::Spent;

/// Cost and tokens. A sub-pipe spends its parent's too.
pub struct Meter {
    limits: Limits,
    used: Mutex<Usage>,
    parent: Option<Arc<Meter>>,
}

impl Meter {
    pub fn new(limits: Limits, used: Usage, parent: Option<Arc<Meter>>) -> Self {
        Self { limits, used: Mutex::new(used), parent }
    }

    pub fn add(&self, usage: Usage) {
        *lock(&self.used) += usage;
        if let Some(parent) = &self.parent {
            parent.add(usage);
        }
    }

    /// What is left for another call. Halts where nothing is.
    pub fn allowance(&self) -> Result<Allowance, Halt> {
        let (used, limits) = (*lock(&self.used), self.limits);
        let (cost, tokens) = (used.cost_usd.unwrap_or(0.0), used.tokens().unwrap_or(0));
        if used.cost_usd.is_some() && cost >= limits.cost {
            return Err(Halt::Stopped(format!("spent ${cost:.2}, and limits.cost is ${}", limits.cost)));
        }
        if tokens >= limits.tokens {
            return Err(Halt::Stopped(format!("used {tokens} tokens, and limits.tokens is {}", limits.tokens)));
        }
        let own = Allowance { cost_usd: limits.cost - cost, tokens: limits.tokens - tokens, wait: limits.wait.0 };
        let shared = self.parent.as_ref().map_or(Ok(own), |parent| parent.allowance())?;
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

    #[test]
    fn a_child_spends_and_is_bound_by_its_parents_limit() {
        let limits = |cost| Limits { cost, ..Limits::default() };
        let parent = Arc::new(Meter::new(limits(1.0), Usage::default(), None));
        let child = Meter::new(limits(5.0), Usage::default(), Some(parent.clone()));
        child.add(Usage { cost_usd: Some(0.75), ..Usage::default() });
        assert_eq!(child.allowance().unwrap().cost_usd, 0.25);
        child.add(Usage { cost_usd: Some(0.25), ..Usage::default() });
        assert!(child.allowance().is_err() && parent.allowance().is_err());
    }
}
