//! Is the harness better with this change? Paired trials of it as it is and so changed.

use pipe_engine::agent::Usage;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::run::Runner;
use pipe_host::{Error, Halt, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::settings::{Objective, Settings};
use crate::stats::ComparisonVerdict;
use crate::trials::{Compared, JobEvent, PairResult, PairedEvidence, TrialRunner, TwoWayOptions, TwoWayPlan};
use crate::{display, variants};

/// The job's kind.
pub const KIND: &str = "comparison";

/// What the challenger has in place of the harness as it is.
#[derive(Debug, Clone, Default)]
pub struct Change {
    pub overrides: Overrides,
    /// Each a file, and the other file whose content it gets.
    pub texts: Vec<(String, String)>,
    /// Files and skills that it leaves out.
    pub dropped: Vec<String>,
}

/// What a comparison found. Its job stores this, so a field can be added, with a default, and none removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ComparisonResult {
    pub id: String,
    pub verdict: ComparisonVerdict,
    pub objective: Objective,
    /// From the incumbent to the challenger, in words.
    pub change: String,
    /// `None` where no pair could be run to its end.
    #[serde(flatten)]
    pub evidence: Option<PairedEvidence>,
    /// The verdict, in plain words.
    pub reason: String,
    /// What to do.
    pub advice: String,
    /// The tasks on which only one side passed.
    pub differing: Vec<PairResult>,
    /// The key of the cap that cut it short.
    pub capped: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Change {
    fn describe(&self) -> String {
        let Overrides { with, without, set, .. } = &self.overrides;
        let mut parts = Vec::from_iter(set.iter().map(|(path, value)| format!("{path}={}", display::value(value))));
        parts.extend(with.iter().map(|block| format!("{block} on")));
        parts.extend(without.iter().map(|block| format!("{block} off")));
        parts.extend(self.texts.iter().map(|(file, other)| format!("{other} as {file}")));
        parts.extend(self.dropped.iter().map(|path| format!("no {path}")));
        text::headline(&parts.join(", "), 400)
    }
}

pub fn plan(runner: &Runner, harness: &Harness, change: &Change, options: TwoWayOptions) -> Result<TwoWayPlan> {
    let (mut incumbent, mut challenger) = (Overrides::default(), change.overrides.clone());
    for (path, value) in &change.overrides.set {
        check_comparable(harness, path, value)?;
    }
    for (_, other) in &change.texts {
        incumbent.files.extend(variants::dropped(harness, other)?);
    }
    challenger.files.clone_from(&incumbent.files);
    for path in &change.dropped {
        challenger.files.extend(variants::dropped(harness, path)?);
    }
    for (file, other) in &change.texts {
        let (file, text) = (variants::locate(harness, file)?, variants::read(harness, other)?);
        if incumbent.files.contains_key(&file) {
            return Err(Error::input(format!("--text {file}={other} names the same file twice")));
        }
        challenger.files.insert(file, Some(text));
    }
    let name = harness.secrets().redact(&change.describe()).into_owned();
    TwoWayPlan::new(runner, harness, &[(name, [incumbent, challenger])], options)
}

/// Both sides must be judged alike, or the one with the laxer gate would win.
fn check_comparable(harness: &Harness, path: &str, value: &Value) -> Result<()> {
    let objection = crate::settings::objection_to_varying(harness, path, value);
    objection.map_or(Ok(()), |objection| Err(Error::input(format!("--set {path}: {objection}"))))
}

/// Runs what is left of the job `id`, which this process has.
pub fn run(
    runner: &Runner,
    id: &str,
    plan: &TwoWayPlan,
    watch: &mut dyn FnMut(JobEvent<'_>),
) -> Result<ComparisonResult, Halt> {
    let objective = plan.setup.objective;
    TrialRunner::conduct(runner, id, &plan.setup, watch, |trial_runner| {
        let Compared { verdict, evidence, mut pairs } = plan.run(trial_runner, &[KIND.into()])?.remove(0);
        let max_pass_drop = Settings::of(&trial_runner.yardstick)?.max_pass_drop;
        let reason = evidence.as_ref().map_or("No pair could be run to its end.".into(), |found| {
            format!("With the change it {}, {}.", found.summary(objective), found.grounds(verdict, max_pass_drop))
        });
        let advice = match (verdict, trial_runner.capped) {
            (ComparisonVerdict::Better, _) => "Make the change.".into(),
            (ComparisonVerdict::Worse, _) => "Keep the harness as it is.".into(),
            (ComparisonVerdict::Same, _) => "Choose whichever is simpler.".into(),
            (ComparisonVerdict::Unknown, Some(cap)) => {
                format!("Keep the harness as it is, or raise {cap} and compare again.")
            }
            (ComparisonVerdict::Unknown, None) => {
                let needed = evidence.as_ref().and_then(PairedEvidence::needed).unwrap_or_default();
                format!("Keep the harness as it is for now. {needed}").trim_end().to_owned()
            }
        };
        pairs.retain(|pair| pair.incumbent.passed != pair.challenger.passed);
        Ok(ComparisonResult {
            id: id.to_owned(),
            verdict,
            objective,
            change: plan.preflight.subjects.concat(),
            evidence,
            reason,
            advice,
            differing: pairs,
            capped: trial_runner.capped.map(String::from),
            usage: trial_runner.usage(),
        })
    })
}
