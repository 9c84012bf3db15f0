//! What the latest real runs add up to: in all, over time, and by task and composition.

use pipe_engine::record::{Kind, Record, StoredRun};
use pipe_engine::summary::Summary;
use pipe_engine::time::Moment;
use pipe_host::Result;
use serde::Serialize;

use super::findings::Findings;
use super::grid::Grid;
use super::list::Row;

/// How many of the latest runs count, so that a long record costs no more to show.
const WINDOW: u32 = 1000;
const RECENT: usize = 30;
/// About the most points that a chart has.
const PERIODS: usize = 25;

#[derive(Debug, Serialize)]
pub struct Overview {
    #[serde(flatten)]
    pub figures: Figures,
    /// Stretches of consecutive runs, oldest first. None spans a promotion.
    pub periods: Vec<Period>,
    pub grid: Grid,
    /// Newest first.
    pub recent: Vec<Row>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Debug, Serialize)]
pub struct Figures {
    pub runs: usize,
    pub verified: usize,
    pub judged: usize,
    pub pass_rate: Option<f64>,
    pub interval: Option<(f64, f64)>,
    /// Medians of the verified runs.
    pub ttq_s: Option<f64>,
    pub tta_s: Option<f64>,
    pub ttu_s: Option<f64>,
    pub cost_usd: Option<f64>,
    /// The mean of the runs that reported a cost.
    pub cost_per_run_usd: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Period {
    #[serde(serialize_with = "Moment::as_text")]
    pub from: Moment,
    #[serde(serialize_with = "Moment::as_text")]
    pub to: Moment,
    /// How many of the promotions came before it.
    pub generation: usize,
    #[serde(flatten)]
    pub figures: Figures,
}

impl Overview {
    pub fn read(record: &Record, findings: Findings) -> Result<Self> {
        let mut runs = record.runs().latest(Kind::Real, WINDOW)?;
        let recent = runs.iter().take(RECENT).map(Row::of).collect();
        let trials = record.runs().latest(Kind::Trial, WINDOW)?;
        let grid = Grid::of(record, runs.iter().chain(&trials))?;
        runs.sort_by_key(|run| run.started);
        let promoted: Vec<Moment> = findings.promotions.iter().map(|promotion| promotion.time).collect();
        Ok(Self { figures: Figures::of(&runs), periods: periods(&runs, &promoted), grid, recent, findings })
    }
}

impl Figures {
    fn of(runs: &[StoredRun]) -> Self {
        let summary = Summary::of(runs.iter().map(|run| &run.report));
        let priced = runs.iter().filter(|run| run.report.usage.cost_usd.is_some()).count();
        Self {
            runs: summary.runs,
            verified: summary.verified,
            judged: summary.judged,
            pass_rate: summary.pass_rate(),
            interval: summary.interval(),
            ttq_s: summary.ttq_s,
            tta_s: summary.tta_s,
            ttu_s: summary.ttu_s,
            cost_usd: summary.usage.cost_usd,
            cost_per_run_usd: summary.usage.cost_usd.map(|cost| cost / priced as f64),
        }
    }
}

fn periods(runs: &[StoredRun], promoted: &[Moment]) -> Vec<Period> {
    // The square root leaves a short record both several points and several runs in each.
    let size = runs.len().div_ceil(PERIODS).max(runs.len().isqrt()).max(1);
    let generation = |run: &StoredRun| promoted.iter().filter(|at| **at <= run.started).count();
    let eras = runs.chunk_by(|left, right| generation(left) == generation(right));
    let stretches = eras.flat_map(|era| {
        let count = (era.len() / size).max(1);
        (0..count).map(move |index| &era[index * era.len() / count..(index + 1) * era.len() / count])
    });
    let period = |runs: &[StoredRun]| {
        let (first, last) = runs.first().zip(runs.last())?;
        Some(Period {
            from: first.started,
            to: last.started,
            generation: generation(first),
            figures: Figures::of(runs),
        })
    };
    stretches.filter_map(period).collect()
}
