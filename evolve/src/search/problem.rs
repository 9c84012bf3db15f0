//! What a search is asked, and what it is told.

use std::fmt;

use super::space::{Candidate, Space};

/// What a search minimises.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Objective {
    /// The geometric mean over tasks of what a trial spent (seconds, dollars or tokens), or of the penalty if it failed.
    Spend { failure_penalty: f64 },
    /// The share of trials that fail.
    Pass,
}

type PerCandidate<T> = Box<dyn Fn(&Candidate) -> T + Send + Sync>;

/// Everything that stays fixed during a search.
pub struct Problem {
    pub(super) space: Space,
    pub(super) objective: Objective,
    pub(super) tasks: usize,
    pub(super) attempts: PerCandidate<u32>,
    pub(super) penalty: PerCandidate<f64>,
}

impl Problem {
    /// Tasks are numbered `0..tasks`. Each trial has one attempt, unless [`Self::with_attempts`] says otherwise.
    pub fn new(space: Space, objective: Objective, tasks: usize) -> Result<Self, SearchError> {
        if tasks == 0 {
            return Err(SearchError::NoTasks);
        }
        if let Objective::Spend { failure_penalty } = objective
            && !(failure_penalty.is_finite() && failure_penalty > 0.0)
        {
            return Err(SearchError::FailurePenalty(failure_penalty));
        }
        Ok(Self { space, objective, tasks, attempts: Box::new(|_| 1), penalty: Box::new(|_| 0.0) })
    }

    /// The attempts that a candidate is allowed. Called very often: keep it a look-up.
    #[must_use]
    pub fn with_attempts(self, attempts: impl Fn(&Candidate) -> u32 + Send + Sync + 'static) -> Self {
        Self { attempts: Box::new(attempts), ..self }
    }

    /// Added to a candidate's log loss, for what trials cannot see: 0.1 makes it count as about 10% worse.
    /// Called very often: keep it a look-up.
    #[must_use]
    pub fn with_penalty(self, penalty: impl Fn(&Candidate) -> f64 + Send + Sync + 'static) -> Self {
        Self { penalty: Box::new(penalty), ..self }
    }
}

/// A candidate to run once on a task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trial {
    pub candidate: Candidate,
    pub task: usize,
}

/// How a trial ended. One that ended in an error is no observation: see [`Search::abandon`](super::Search::abandon).
#[derive(Debug, Clone, PartialEq)]
pub struct Observation {
    pub candidate: Candidate,
    pub task: usize,
    pub passed: bool,
    /// Attempts used, the passing one included.
    pub attempts: u32,
    /// What the whole trial really spent, also if it failed: never the penalty. Unused for [`Objective::Pass`].
    pub spent: f64,
}

/// Why a search cannot be set up, or cannot take an observation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum SearchError {
    NothingToSearch,
    NoTasks,
    FailurePenalty(f64),
    Factor { name: String, error: &'static str },
    Observation(&'static str),
}

impl fmt::Display for SearchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NothingToSearch => write!(f, "nothing to search: name a block, or a setting with two or more values"),
            Self::NoTasks => write!(f, "no tasks to search on: add tasks, or hold fewer out"),
            Self::FailurePenalty(value) => write!(f, "the failure penalty is {value}: make it a number above zero"),
            Self::Factor { name, error } => write!(f, "cannot search `{name}`: {error}"),
            Self::Observation(error) => write!(f, "cannot learn from a trial: {error}"),
        }
    }
}

impl std::error::Error for SearchError {}
