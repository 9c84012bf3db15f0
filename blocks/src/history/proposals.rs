//! A failure that recurs, as a constraint that a person may accept. Nothing is stored until one decides.

use pipe_engine::harness::lock::{Generation, Lock};
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::memory::{Draft, Memory, Writer};
use pipe_engine::record::{Kind, Record};
use pipe_host::{Error, Result, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cause, NAME, Origin, RECENT_RUNS, causes};

const RECURRING_RUNS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProposalState {
    Open,
    Accepted,
    Dismissed,
}

#[derive(Debug, Clone, Serialize)]
pub struct Proposal {
    /// Its cause's.
    pub id: String,
    #[serde(rename = "status")]
    pub standing: ProposalState,
    /// The dotted path of the list that it would join.
    pub path: &'static str,
    pub value: Value,
    pub cause: Cause,
}

/// One for each cause that has recurred in the latest real runs, the commonest first.
pub fn proposals(record: &Record, harness: &Harness) -> Result<Vec<Proposal>> {
    let (lock, mut proposals) = (Lock::read(&harness.file)?, Vec::new());
    for cause in causes(record, &record.runs().latest(Kind::Real, RECENT_RUNS)?)? {
        let Some((path, value)) = remedy(&cause).filter(|_| cause.runs.len() >= RECURRING_RUNS) else { continue };
        let mut proposal = Proposal { id: cause.id.clone(), standing: ProposalState::Open, path, value, cause };
        if lock.generations().iter().any(|generation| generation.study == proposal.key()) {
            proposal.standing = ProposalState::Accepted;
        } else if Memory::live(record).get(NAME, &proposal.key())?.is_some() {
            proposal.standing = ProposalState::Dismissed;
        }
        proposals.push(proposal);
    }
    Ok(proposals)
}

/// What people keep rejecting becomes a criterion, so that it no longer reaches them. What a gate catches is a rule.
fn remedy(cause: &Cause) -> Option<(&'static str, Value)> {
    let Cause { id, example, check, .. } = cause;
    match cause.origin {
        Origin::Person => {
            let rubric =
                format!("People have rejected such work with this objection. Fail it if that applies: {example}");
            Some(("blocks.constraints.criteria", json!({"name": format!("objection {id}"), "judge": rubric})))
        }
        Origin::G2 => {
            let rule = format!("Before you finish, rule out this frequent failure of `{}`: {example}", check.as_ref()?);
            Some(("blocks.constraints.rules", rule.into()))
        }
        Origin::G1 | Origin::Final | Origin::Agent | Origin::Limit => None,
    }
}

impl Proposal {
    fn key(&self) -> String {
        format!("{}{}", Generation::PROPOSAL, self.id)
    }

    /// The rule or the rubric.
    pub fn words(&self) -> &str {
        self.value.as_str().or(self.value["judge"].as_str()).unwrap_or_default()
    }

    /// Puts it in effect as a generation of `harness.lock`, in the person's own `words` if they give any.
    pub fn accept(&mut self, harness: &Harness, by: &str, words: Option<&str>) -> Result<()> {
        self.check_not_accepted()?;
        if let Some(words) = words {
            *(if self.value.is_object() { &mut self.value["judge"] } else { &mut self.value }) = words.into();
        }
        let mut items = harness.get(self.path).and_then(|list| list.as_array().cloned()).unwrap_or_default();
        items.push(self.value.clone());
        let (with, set) = (vec!["constraints".to_owned()], vec![(self.path.to_owned(), items.into())]);
        let latest = &self.cause.runs[self.cause.runs.len().saturating_sub(10)..];
        let evidence = json!({"cause": self.cause.title(), "runs": latest});
        let mut lock = Lock::read(&harness.file)?;
        lock.push(Generation::new(
            harness,
            &Overrides { with, set, ..Overrides::default() },
            &self.key(),
            by,
            evidence,
        )?);
        self.standing = ProposalState::Accepted;
        lock.write()
    }

    /// Gives the name of the adaptive state that keeps it dismissed.
    pub fn dismiss(&mut self, record: &Record, by: &str) -> Result<String> {
        self.check_not_accepted()?;
        let draft =
            Draft::new(NAME, "dismissal", self.key(), format!("Dismissed: {}", text::headline(self.words(), 400)));
        self.standing = ProposalState::Dismissed;
        Ok(Writer::person(record, by, "dismissed a proposal").put(draft)?.name())
    }

    fn check_not_accepted(&self) -> Result<()> {
        match self.standing {
            ProposalState::Accepted => {
                Err(Error::input(format!("proposal {} has been accepted: `pipe rollback` undoes that", self.id)))
            }
            ProposalState::Open | ProposalState::Dismissed => Ok(()),
        }
    }
}
