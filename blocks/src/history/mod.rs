//! `history`: how similar runs failed, and what mended them. It indexes the record, so it also knows the real runs
//! that were made while it was off.

mod causes;
mod failures;
mod proposals;

use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Briefing, Offer, Role, Section};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::harness::{BuildContext, Harness};
use pipe_engine::memory::{self, Draft, Memory, Recalled, Version};
use pipe_engine::record::{Record, Status, StoredRun};
use pipe_engine::run::RunContext;
use pipe_engine::tasks::Task;
use pipe_host::files::Hash;
use pipe_host::{Halt, Result, text, workspace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use causes::{Cause, RECENT_RUNS, Trend, causes};
pub use failures::Origin;
pub use proposals::{Proposal, ProposalState, proposals};

const NAME: &str = "history";
const KIND: &str = "failure";
const FAILURES_A_CASE: usize = 2;
const QUOTED_BYTES: usize = 700;

pub fn kind() -> BlockKind {
    BlockKind {
        name: NAME,
        role: Role::Persist,
        family: false,
        schema: History::json_schema,
        build: Arc::new(|settings: &Value, _: &BuildContext<'_>| -> Result<Arc<dyn Block>, ConfigError> {
            Ok(Arc::new(settings::read::<History>(settings)?))
        }),
    }
}

/// What the agent is told of past failures.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "HistorySettings")]
struct History {
    /// How many similar cases a prompt gets.
    recall: u8,
}

impl Default for History {
    fn default() -> Self {
        Self { recall: 3 }
    }
}

/// How one signal last failed, and what has mended it since.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Case {
    signal: String,
    failures: Vec<String>,
    mend: Option<String>,
    /// The fingerprints of the work that failed.
    works: Vec<Hash>,
    /// The checks that it failed, which a later harness may have dropped.
    criteria: Vec<String>,
    /// Whether the starting files failed too.
    failed_before: Option<bool>,
}

impl Case {
    fn of(version: &Version) -> Self {
        Self::deserialize(&version.data).unwrap_or_default()
    }

    /// What a verified run shows of the failures.
    fn ending(&self, record: &Record, run: &StoredRun) -> Result<String> {
        let criteria = failures::check_names(record, run)?;
        if self.works.contains(&failures::last_work(run)) {
            return Ok("The same work passed later, so the cause lay elsewhere.".into());
        } else if self.works.is_empty()
            || self.criteria.iter().any(|name| !criteria.contains(name))
            || self.failed_before == Some(true) && run.report.failed_before == Some(false)
        {
            return Ok("It passed later, but nothing shows that a change of the agent's was why.".into());
        }
        let diff = crate::wiki::changes(&run.artifact, record)?;
        let mend = if diff.is_empty() { run.report.output.as_deref().unwrap_or_default() } else { &diff };
        Ok(format!("This mended it:\n{}", quoted(mend)))
    }

    fn narrative(&self) -> String {
        let mend = self.mend.as_deref().unwrap_or("No run has mended it.");
        format!("{}\n\n{mend}", self.failures.join("\n\n"))
    }
}

/// Set in by four spaces, so that no line of it can pass for a part of the prompt.
fn quoted(words: &str) -> String {
    text::excerpt(words.trim_end(), QUOTED_BYTES)
        .lines()
        .map(|line| format!("    {line}"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// A run that failed opens a case. One that is verified closes its own, or that of an earlier run of its signal.
fn index(record: &Record, run: &StoredRun, task: &Task) -> Result<Option<Draft>> {
    let (report, key) = (&run.report, memory::lineage(&Task::from_signal(&*task.signal)).concat());
    let signal = text::headline(&task.signal, 200);
    let mut case = Case { signal, failed_before: report.failed_before, ..Case::default() };
    for failure in failures::of(record, run)?.iter().rev() {
        let [cause, output] = [&failure.cause, &failure.output].map(|words| workspace::relative_paths(words));
        let mut words = quoted(&output);
        if !words.contains(&*cause) {
            words = format!("{}\n{words}", quoted(&cause));
        }
        let told = format!("{}:\n{words}", failure.origin.told(&failure.name));
        case.works.extend(failure.work);
        if !case.failures.contains(&told) && case.failures.len() < FAILURES_A_CASE {
            case.failures.insert(0, told);
            case.criteria.extend((failure.origin == Origin::G2).then(|| failure.name.clone()));
        }
    }
    let verified = report.status == Status::Verified;
    let mut lineage = Default::default();
    if case.failures.is_empty() {
        let open = Memory::live(record).get(NAME, &key)?.filter(|earlier| verified && Case::of(earlier).mend.is_none());
        let Some(open) = open else { return Ok(None) };
        (case, lineage) = (Case::of(&open), open.lineage);
    }
    if verified {
        case.mend = Some(case.ending(record, run)?);
    }
    let cue = format!("{}\n{}", text::excerpt(&task.signal, 2000), bare(&case.failures));
    Ok(Some(Draft { cue, lineage, data: json!(case), ..Draft::new(NAME, KIND, key, case.narrative()) }))
}

/// What was printed, less the words that every case has.
fn bare(failures: &[String]) -> String {
    failures.iter().flat_map(|failure| failure.lines().skip(1)).collect::<Vec<_>>().join("\n")
}

impl Block for History {
    fn gather(&self, record: &Record, _: &Harness) -> Result<()> {
        memory::catch_up(record, NAME, |run, task| index(record, run, task))
    }

    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        let symptom = briefing.feedback.map(|last| failures::telling_line(&last.output)).unwrap_or_default();
        let alike = memory::recall(context.memory(), NAME, KIND, &format!("{symptom}\n{}", briefing.question))?;
        let (mut sources, mut told, mut narratives) = (Vec::new(), Vec::new(), Vec::new());
        for Recalled { version, .. } in alike.into_iter().take(self.recall.into()) {
            let case = Case::of(&version);
            let narrative = case.narrative();
            let is_repeat = narratives.last() == Some(&narrative);
            told.push(format!("## {}\n\n{}", case.signal, if is_repeat { "The same again." } else { &narrative }));
            sources.push(version.key);
            narratives.push(narrative);
        }
        Ok(vec![Section { sources, ..Section::new("How similar tasks failed before", told.join("\n\n")) }])
    }

    fn offers(&self) -> Vec<Offer> {
        vec![Offer::beside("recall", self.recall, [1, 3, 5])]
    }
}
