//! From held-out evidence to a verdict, in plain words.

use super::StudyVerdict;
use crate::settings::Objective;
use crate::stats::ComparisonVerdict;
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

    pub fn of(verdict: ComparisonVerdict, found: &PairedEvidence, objective: Objective, max_pass_drop: f64) -> Self {
        let (did, grounds) = (found.summary(objective), found.grounds(verdict, max_pass_drop));
        let reason = format!("On held-out tasks the challenger {did}, {grounds}.");
        if verdict == ComparisonVerdict::Better {
            return Self { verdict: StudyVerdict::Proven, reason, needed: None };
        }
        let otherwise =
            "More pairs are unlikely to change that. More trials, or other things to search, may find a gain.";
        Self::against(reason, found.needed().or(Some(otherwise.into())))
    }
}
