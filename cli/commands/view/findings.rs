//! What the blocks and the outer loop know, in the dashboard's terms.

use std::cmp::Reverse;

use pipe_blocks::history;
use pipe_engine::delivery::Inbox;
use pipe_engine::harness::lock::{Generation, Lock};
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::{Job, JobState, Kind, Record};
use pipe_engine::time::Moment;
use pipe_evolve::ablation::{self, AblationResult};
use pipe_evolve::comparison::{self, ComparisonResult};
use pipe_evolve::scheduler::status::{HarnessStatus, ScheduleStatus};
use pipe_evolve::study::{self, StudyResult};
use pipe_evolve::texts::TextEdit;
use pipe_evolve::trials::{PairResult, PairedEvidence, SideResult};
use pipe_evolve::{display, phoenix};
use pipe_host::{Context, Result, text};
use pipe_report::dashboard::{
    Cause, Diff, Effect, Findings, Holdout, Pair, Phoenix, Promotion, Rebuilt, Schedule, Side, StatusView, Study,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::app::App;
use crate::commands::phoenix::render;
use crate::commands::scheduler;
use crate::commands::study::ablate;

/// How many of the latest studies, ablations and phoenix tests are shown.
const LATEST: u32 = 20;

/// A harness or a lock with an error costs only what rests on it.
pub fn read(app: &App, record: &Record) -> Result<Findings> {
    let (causes, studies, phoenix) = (causes(record)?, studies(app, record)?, phoenix(app, record)?);
    let inbox = Inbox::read(record, app.project(), Moment::now())?;
    let mut findings = Findings { inbox, causes, studies, phoenix, ..Findings::default() };
    match Lock::read(&app.file) {
        Ok(lock) => {
            let promoted =
                lock.generations().iter().zip(1..).filter(|(it, _)| !it.study.starts_with(Generation::PROPOSAL));
            findings.promotions = promoted.map(promotion).collect();
        }
        Err(error) => findings.warnings.push(error.to_string()),
    }
    if findings.warnings.is_empty() && app.file.exists() {
        let harness = Harness::load(&app.file, &Overrides::default(), &app.registry);
        match harness.and_then(|harness| scheduler::status(app, &harness)) {
            Ok(status) => findings.standing = Some(standing(status)),
            Err(error) => findings.warnings.push(error.to_string()),
        }
    }
    Ok(findings)
}

fn standing(status: HarnessStatus) -> StatusView {
    let (level, place) = status.maturity.level.labels();
    let mut notes = vec![format!("Now {place}, because {}.", status.maturity.reasons.join("; "))];
    notes.extend(status.advice.into_iter().map(|advice| advice.summary));
    notes.extend(status.audit.into_iter().map(|finding| finding.summary));
    // Runs that wait have a list of their own.
    notes.extend(status.waiting.iter().filter(|waiting| waiting.kind != "run").take(LATEST as usize).map(|waiting| {
        let next = Vec::from_iter(waiting.next.iter().map(|words| format!("`pipe {words}`"))).join(" or ");
        format!("For you ({}): {} → {next}", waiting.kind, waiting.summary)
    }));
    let schedule = |it: ScheduleStatus| Schedule {
        what: it
            .signal
            .map_or(it.job_kind.into(), |signal| format!("{}: {}", it.job_kind, text::headline(&signal, 80))),
        when: it.when,
        due: it.due.map(|due| due.0.timestamp().to_string()),
        last: it.last.as_ref().map(|last| word(last.status)),
        reason: it.last.and_then(|last| last.reason).map(|reason| text::headline(&reason, 200)),
    };
    StatusView { level: level.into(), notes, schedules: status.schedules.into_iter().map(schedule).collect() }
}

fn phoenix(app: &App, record: &Record) -> Result<Vec<Phoenix>> {
    let artifact = |it: &phoenix::ArtifactResult| {
        let shares = ["came back", "regenerated"].into_iter().zip(render::shares(it));
        let tally = Vec::from_iter(shares.filter_map(|(what, share)| Some(format!("{what} {}", share?)))).join(", ");
        let verdict = it.verdict.map_or("untested".into(), word);
        Rebuilt { name: it.name.clone(), verdict, came_back: it.came_back, tally }
    };
    let test = |test: phoenix::PhoenixResult| Phoenix {
        details: test
            .warnings
            .iter()
            .map(|warning| format!("warning: {warning}"))
            .chain(render::details(app, &test))
            .collect(),
        id: test.id,
        started: moment(&test.started),
        rebuilds: test.rebuilds,
        artifacts: test.artifacts.iter().map(artifact).collect(),
    };
    Ok(phoenix::finished(record, LATEST as usize)?.into_iter().map(test).collect())
}

fn moment(time: &str) -> Moment {
    Moment::parse(time).unwrap_or(Moment(0))
}

/// An enum's variant as JSON names it.
fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}

fn causes(record: &Record) -> Result<Vec<Cause>> {
    let causes = history::causes(record, &record.runs().latest(Kind::Real, history::RECENT_RUNS)?)?;
    let shown = |cause: history::Cause| Cause {
        title: cause.title(),
        runs: cause.runs.into_iter().rev().collect(),
        mended: cause.mended,
        trend: cause.trend.to_string(),
    };
    Ok(causes.into_iter().map(shown).collect())
}

fn promotion((promoted, generation): (&Generation, usize)) -> Promotion {
    Promotion {
        generation,
        study: promoted.study.clone(),
        time: moment(&promoted.time),
        approver: promoted.approver.clone(),
        changes: promoted
            .overrides
            .iter()
            .map(|(path, value)| format!("{path}={}", display::value(value)))
            .chain(promoted.texts.keys().cloned())
            .collect(),
    }
}

fn studies(app: &App, record: &Record) -> Result<Vec<Study>> {
    let mut jobs = Vec::new();
    for kind in [study::KIND, comparison::KIND, ablation::KIND] {
        jobs.extend(record.jobs().latest(kind, LATEST)?);
    }
    jobs.sort_by_key(|job| Reverse(job.started));
    let shown = |job: &Job| match job.state {
        JobState::Finished if job.kind == ablation::KIND => {
            let result = AblationResult::deserialize(&job.result).doing(&format!("read ablation {}", job.id))?;
            Ok(of_ablation(app, job, result))
        }
        JobState::Finished if job.kind == comparison::KIND => {
            let result = ComparisonResult::deserialize(&job.result).doing(&format!("read comparison {}", job.id))?;
            Ok(of_comparison(job, result))
        }
        _ => {
            let Some(result) = StudyResult::of(record, job)? else { return Ok(bare(job)) };
            let patch = record.runs().find(&job.id)?.map(|run| run.artifact).filter(|patch| !patch.is_empty());
            Ok(Study { diff: patch.map(|patch| Diff::of([&patch], record)).transpose()?, ..of_study(job, result) })
        }
    };
    jobs.iter().take(LATEST as usize).map(shown).collect()
}

/// A job, with its state for a verdict.
fn bare(job: &Job) -> Study {
    Study {
        id: job.id.clone(),
        kind: job.kind.clone(),
        started: job.started,
        verdict: word(job.state),
        promoted: false,
        objective: None,
        notes: Vec::from_iter(
            (job.state == JobState::Interrupted).then(|| format!("`pipe resume {}` goes on with it.", job.id)),
        ),
        changes: Vec::new(),
        effects: Vec::new(),
        diff: None,
        refused: Vec::new(),
        holdout: None,
        sides: Vec::new(),
        table: Vec::new(),
        pairs: Vec::new(),
        cost_usd: None,
    }
}

fn of_study(job: &Job, result: StudyResult) -> Study {
    let effect = |effect: study::DimensionEffect| {
        let name = match (&effect.value, &effect.against) {
            (Value::Bool(true), Value::Bool(false)) => format!("{} on", effect.name),
            (value, against) => {
                format!("{}={}, against {}", effect.name, display::value(value), display::value(against))
            }
        };
        Effect { name, gain: effect.gain, interval: effect.interval, verdict: None, runs: Vec::new() }
    };
    let edit = |edit: TextEdit| {
        let verdict = Some(if edit.kept { "kept" } else { "dropped" }.into());
        Effect { name: edit.headline(200), gain: edit.gain, interval: edit.interval, verdict, runs: edit.runs }
    };
    let next = (result.verdict == study::StudyVerdict::Proven && !result.promoted)
        .then(|| format!("`pipe promote {}` puts it in effect.", job.id));
    Study {
        verdict: word(result.verdict),
        promoted: result.promoted,
        objective: Some(word(result.objective)),
        notes: [result.reason].into_iter().chain(result.needed).chain(next).collect(),
        changes: result.changes,
        effects: result.edits.into_iter().map(edit).chain(result.effects.into_iter().map(effect)).collect(),
        refused: result.refused_edits.into_iter().map(|edit| [edit.text, edit.reason]).collect(),
        sides: sides(result.holdout.as_ref()),
        holdout: result.holdout.map(|it| Holdout { pairs: it.pairs, gain: it.gain, interval: it.interval, p: it.p }),
        pairs: result.pairs.into_iter().map(pair).collect(),
        cost_usd: result.usage.cost_usd,
        ..bare(job)
    }
}

fn pair(pair: PairResult) -> Pair {
    let side = |SideResult { run, passed, spent, .. }| Side { run, passed, spent };
    Pair { task: pair.task, incumbent: side(pair.incumbent), challenger: side(pair.challenger) }
}

fn sides(found: Option<&PairedEvidence>) -> Vec<[String; 5]> {
    found.and_then(|found| found.breakdown).map(|breakdown| breakdown.rows()).unwrap_or_default()
}

fn of_comparison(job: &Job, result: ComparisonResult) -> Study {
    Study {
        verdict: word(result.verdict),
        objective: Some(word(result.objective)),
        notes: vec![result.reason, result.advice],
        changes: vec![result.change],
        sides: sides(result.evidence.as_ref()),
        pairs: result.differing.into_iter().map(pair).collect(),
        cost_usd: result.usage.cost_usd,
        ..bare(job)
    }
}

fn of_ablation(app: &App, job: &Job, result: AblationResult) -> Study {
    let effect = |row: ablation::BlockEffect| {
        let name = format!("{} on, in {}", row.block, text::count(row.pairs, "pair"));
        Some(Effect {
            name,
            gain: row.gain?,
            interval: row.interval,
            verdict: Some(word(row.verdict)),
            runs: Vec::new(),
        })
    };
    Study {
        objective: Some(word(result.objective)),
        table: ablate::table(&result)
            .iter()
            .map(|row| row.iter().map(|cell| text::plain(cell).into_owned()).collect())
            .collect(),
        notes: result
            .capped
            .iter()
            .map(|cap| format!("It was cut short by {cap}."))
            .chain(ablate::advice(app, &result))
            .collect(),
        effects: result.rows.into_iter().filter_map(effect).collect(),
        cost_usd: result.usage.cost_usd,
        ..bare(job)
    }
}
