//! What an agent is asked, once each, about an answer that no gate has failed.

use crate::gate::{self, Check};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FollowUp {
    /// Before a person is asked about a change of behaviour.
    KeepOldTests,
    /// Before a run ends with no evidence.
    AddTest,
}

impl FollowUp {
    pub fn breaks_old_tests(checks: &[Check]) -> bool {
        let breaks = |check: &Check| check.changed.as_ref().is_some_and(|changed| changed.breaks_old_tests);
        gate::is_undecided_at_worst(checks) && checks.iter().any(breaks)
    }

    pub fn request(self, checks: &[Check]) -> String {
        match self {
            Self::KeepOldTests => format!(
                "Your change fails tests that passed before, and you have changed those tests:\n{}\n\n\
                 If the task asks for this change of behaviour, keep it and say why: a person will review it. \
                 If not, put the tests back and make your change pass them.",
                checks.iter().find(|check| check.changed.is_some()).map_or("", |check| &check.output)
            ),
            Self::AddTest => format!(
                "The checks pass, but nothing shows that your change works: {}. \
                 Add a test that fails without your change and passes with it.",
                gate::lack_of_evidence(checks).unwrap_or_default()
            ),
        }
    }
}
