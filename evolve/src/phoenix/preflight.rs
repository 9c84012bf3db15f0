//! What can be said before anything is spent: the cost, and the checks that will show nothing.

use pipe_engine::agent::Usage;
use pipe_engine::harness::spec::SandboxMode;
use pipe_engine::record::{Kind, Record, Report, Status};
use pipe_engine::summary::median;
use pipe_engine::tasks::Task;
use pipe_host::files::Hash;
use pipe_host::{Halt, Refusable, Result, text};
use serde::Serialize;

use super::inputs::{self, Part, RebuildInputs};

/// The most signals that are replayed for one artifact in one rebuild.
const REPLAYED: usize = 5;
/// How many runs are searched for an artifact's signals.
const SEARCHED: u32 = 2000;
/// How many runs an estimate rests on.
const SAMPLE: u32 = 30;

/// What a test will do and cost.
#[derive(Debug, Clone, Serialize)]
pub struct Preflight {
    pub rebuilds: u32,
    /// The most runs that replaying signals can add.
    pub replays: u32,
    pub artifacts: Vec<String>,
    /// The files that a rebuild starts with, besides the Seed.
    pub survivors: Vec<String>,
    /// What the rebuilds are likely to use, by past rebuilds or else past runs. `None` where nothing was measured.
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
    /// What the limits allow all the runs together.
    pub max_cost_usd: f64,
    pub max_tokens: u64,
    pub warnings: Vec<String>,
}

impl Preflight {
    pub(super) fn new(inputs: &RebuildInputs, rebuilds: u32, signals: usize, warnings: Vec<String>) -> Result<Self> {
        let (past, limits) = (past_usage(inputs.runner.record())?, inputs.harness.spec.limits);
        let likely =
            |each: fn(&Usage) -> Option<f64>| Some(median(past.iter().filter_map(each))? * f64::from(rebuilds));
        let replays = rebuilds.saturating_mul(u32::try_from(signals).unwrap_or(u32::MAX));
        let runs = rebuilds.saturating_add(replays);
        Ok(Self {
            rebuilds,
            replays,
            artifacts: inputs.parts.iter().map(|part| part.artifact.name.clone()).collect(),
            survivors: inputs.survivors.iter().map(|(path, _)| path.to_string()).collect(),
            cost_usd: likely(|usage| usage.cost_usd),
            tokens: likely(|usage| Some(usage.tokens()? as f64)).map(|tokens| tokens as u64),
            max_cost_usd: limits.cost * f64::from(runs),
            max_tokens: limits.tokens.saturating_mul(runs.into()),
            warnings,
        })
    }
}

fn past_usage(record: &Record) -> Result<Vec<Usage>> {
    let usage = |kind| -> Result<Vec<Usage>> {
        let reports = record.runs().latest(kind, SAMPLE)?.into_iter().map(|run| run.report);
        let worked = |report: &Report| report.status.is_final() && report.attempts > 0;
        Ok(reports.filter(worked).map(|report| report.usage).collect())
    };
    let rebuilds = usage(Kind::Rebuild)?;
    if rebuilds.is_empty() { usage(Kind::Real) } else { Ok(rebuilds) }
}

/// For each artifact with no `regenerate`: the sealed tasks of the verified runs that changed it, oldest first.
/// Where they are too many, the first and the latest.
pub(super) fn signals(inputs: &RebuildInputs) -> Result<Vec<Vec<Hash>>> {
    let record = inputs.runner.record();
    let mut runs = record.runs().latest(Kind::Real, SEARCHED)?;
    runs.retain(|run| run.report.status == Status::Verified && run.report.applied != Some(false));
    let of = |part: &Part| {
        let (mut tasks, mut signals) = (Vec::new(), Vec::new());
        for run in runs.iter().rev().filter(|_| part.artifact.regenerate.is_none()) {
            if run.report.changed.iter().any(|path| part.globs.matches(path)) {
                let signal = Hash::of(record.sealed().redacted::<Task>(run.inputs.task)?.signal.trim().as_bytes());
                if !signals.contains(&signal) {
                    signals.push(signal);
                    tasks.push(run.inputs.task);
                }
            }
        }
        if let Some(extra) = tasks.len().checked_sub(REPLAYED) {
            tasks.drain(1..1 + extra);
        }
        Ok(tasks)
    };
    inputs.parts.iter().map(of).collect()
}

pub(super) fn warnings(inputs: &RebuildInputs, sets_up: bool) -> Result<Vec<String>, Halt> {
    let (harness, mut warnings) = (&inputs.harness, Vec::new());
    for part in &inputs.parts {
        warnings.extend(find_warnings(inputs, part)?);
    }
    let left_out = inputs::g2(harness).filter(|criterion| !inputs::judges_files(criterion));
    let left_out: Vec<&str> = left_out.map(|criterion| criterion.name.as_str()).collect();
    if !left_out.is_empty() && inputs.parts.iter().any(|part| part.artifact.check.is_none()) {
        let names = text::headline(&left_out.join(", "), 200);
        warnings.push(format!("only G2's `run` criteria can judge rebuilt files, so these are left out: {names}"));
    }
    if !sets_up {
        warnings.push(
            "workspace.setup fails on what survives, so the agent works without it. Let the files that it needs survive"
                .into(),
        );
    }
    if harness.spec.workspace.sandbox == SandboxMode::Off {
        warnings.push("workspace.sandbox is off, so nothing keeps a rebuild from reading the project".into());
    }
    if !harness.answer.agent.has_tools() && harness.spec.stages.answer.output.is_none() {
        warnings.push("the agent has no tools, so it can rebuild only the file that stages.answer.output names".into());
    }
    let secrets = harness.secrets();
    Ok(warnings.iter().map(|warning| secrets.redact(warning).into_owned()).collect())
}

fn find_warnings(inputs: &RebuildInputs, part: &Part) -> Result<Vec<String>, Halt> {
    let (name, mut find_warnings) = (&part.artifact.name, Vec::new());
    if part.files(&inputs.today).next().is_none() {
        find_warnings.push(format!("the paths of `{name}` match no file: {}", part.artifact.paths.join(", ")));
    }
    if let Some(failure) = inputs.judge(part, &part.checks, &inputs.today, "").refusal()? {
        find_warnings.push(format!(
            "the check of `{name}` fails on today's files, so its failing after a rebuild shows nothing: {}",
            text::headline(failure.cause(), 200)
        ));
    }
    if inputs.judge(part, &part.checks, &inputs.survivors, "").refusal()?.is_none() {
        let left = if inputs.survivors.is_empty() { "" } else { " but for what survives" };
        find_warnings.push(format!("the check of `{name}` passes on an empty folder{left}, so it cannot show a loss"));
    }
    Ok(find_warnings)
}
