//! From held-out evidence to a verdict, in plain words.

use pipe_host::text::{count, percent};

use super::StudyVerdict;
use crate::settings::Objective;
use crate::stats::fewest_groups;
use crate::trials::PairedEvidence;

pub(super) struct StudyDecision {
    pub verdict: StudyVerdict,
    pub reason: String,
    pub needed: Option<String>,
}

impl StudyDecision {
    pub fn against(reason: impl Into<String>, needed: Option<String>) -> Self {
        Self { verdict: StudyVerdict::NotProven, reason: reason.into(), needed }
    }
}

pub(super) fn evaluate(found: &PairedEvidence, objective: Objective, max_pass_drop: f64) -> StudyDecision {
    let PairedEvidence { pairs, groups, gain, p, alpha, pass_incumbent, pass_challenger, .. } = *found;
    let (pairs, noun) = (count(pairs, "held-out pair"), objective.noun());
    let has_failures = objective != Objective::Pass && pass_incumbent.min(pass_challenger) < 1.0;
    let pairs = if has_failures { format!("{pairs} (a failure counts as evolve.failure_penalty)") } else { pairs };
    let saved = format!("The challenger saved {} of the {noun} in {pairs}", percent(gain));
    if gain <= 0.0 {
        let did = if gain < 0.0 { format!("added {} to", percent(-gain)) } else { "made no difference to".into() };
        let needed = "More pairs are unlikely to change that. More trials, or other things to search, may find a gain.";
        return StudyDecision::against(format!("The challenger {did} the {noun} in {pairs}."), Some(needed.into()));
    }
    if found.drops_passes(max_pass_drop) {
        let (now, before, allowed) = (percent(pass_challenger), percent(pass_incumbent), percent(max_pass_drop));
        let reason = format!("{saved}, but passed {now} against {before}; evolve.max_pass_drop allows {allowed} less.");
        return StudyDecision::against(
            reason,
            Some("A higher evolve.failure_penalty makes the search prize passing.".into()),
        );
    }
    if p <= alpha {
        let reason = format!("{saved}, which chance would hardly give (p = {}).", chance(p));
        return StudyDecision { verdict: StudyVerdict::Proven, reason, needed: None };
    }
    let reason = format!("{saved}, but that may be chance (p = {}, and a proof needs {}).", chance(p), chance(alpha));
    let needed = found.pairs_needed.unwrap_or(0).max(fewest_groups(alpha));
    let (needed, had) = (count(needed, "pair"), count(groups, "task"));
    let needed =
        format!("Proving a gain of this size takes about {needed}, each on a task of its own; these had {had}.");
    StudyDecision::against(reason, Some(needed))
}

/// Two digits that count.
fn chance(p: f64) -> String {
    let decimals = (1.0 - p.log10().floor()).clamp(2.0, 9.0) as usize;
    format!("{p:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(p: f64, pass_challenger: f64) -> StudyVerdict {
        let found = PairedEvidence {
            pairs: 20,
            groups: 20,
            gain: 0.5,
            interval: [0.1, 0.7],
            p,
            p_worse: 1.0 - p,
            alpha: 0.0125,
            pass_incumbent: 1.0,
            pass_challenger,
            pairs_needed: Some(30),
        };
        evaluate(&found, Objective::Cost, 0.05).verdict
    }

    #[test]
    fn a_proof_needs_the_worn_level_and_a_pass_rate_within_the_allowed_drop() {
        assert_eq!(verdict(0.01, 0.95), StudyVerdict::Proven);
        assert_eq!([verdict(0.02, 1.0), verdict(0.001, 0.9)], [StudyVerdict::NotProven; 2]);
    }
}
