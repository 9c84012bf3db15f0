//! Why a commit or a mutation gives no task.

use std::fmt;

/// In the order in which they are looked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    NoParent,
    Merge,
    NoSource,
    NoTests,
    Vague,
    TooLarge,
    TestsNotText,
    SetupFails,
    TimedOut,
    FailsAfter,
    PassesBefore,
    Flaky,
    MovedOn,
    Protected,
    Unnoticed,
}

impl fmt::Display for DropReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoParent => "it has no parent to start from",
            Self::Merge => "it is a merge",
            Self::NoSource => "it changes no source",
            Self::NoTests => "it adds or changes no test",
            Self::Vague => "its message does not say what is wanted",
            Self::TooLarge => "it is too large",
            Self::TestsNotText => "one of its test files is not UTF-8 text",
            Self::SetupFails => "workspace.setup fails on its parent",
            Self::TimedOut => "the tests run out of time",
            Self::FailsAfter => "its tests fail after the fix",
            Self::PassesBefore => "its tests already pass before the fix",
            Self::Flaky => "its tests are flaky: two runs disagree",
            Self::MovedOn => "it cannot be undone in today's source",
            Self::Protected => "an agent may not change that code",
            Self::Unnoticed => "the tests pass all the same",
        })
    }
}

#[derive(Debug, Clone)]
pub struct Dropped {
    pub reason: DropReason,
    /// What the tests printed, where they failed and should not have. Else empty.
    pub output: String,
}

impl From<DropReason> for Dropped {
    fn from(reason: DropReason) -> Self {
        Self { reason, output: String::new() }
    }
}
