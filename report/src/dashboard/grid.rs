//! Tasks against compositions, from real runs and trials alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use pipe_engine::record::{Record, Status, StoredRun};
use pipe_engine::summary::Summary;
use pipe_host::{Result, text};
use serde::Serialize;

use super::settings::{self, Settings};

const COLUMNS: usize = 6;
const ROWS: usize = 60;
/// How many of a cell's runs are named.
const MARKS: usize = 5;

#[derive(Debug, Serialize)]
pub struct Grid {
    /// Those with the most runs.
    pub compositions: Vec<Composition>,
    /// Those that fail most, first.
    pub tasks: Vec<TaskRow>,
    pub more_compositions: usize,
    pub more_tasks: usize,
}

#[derive(Debug, Serialize)]
pub struct Composition {
    pub blocks: Vec<String>,
    /// `PATH=VALUE`, for what sets it apart from the others.
    pub settings: Vec<String>,
    pub verified: usize,
    pub judged: usize,
}

#[derive(Debug, Serialize)]
pub struct TaskRow {
    /// Its id, or else its signal.
    pub name: String,
    /// One for each composition.
    pub cells: Vec<Cell>,
}

#[derive(Debug, Serialize)]
pub struct Cell {
    pub verified: usize,
    pub judged: usize,
    pub tta_s: Option<f64>,
    /// The latest, newest first.
    pub runs: Vec<Mark>,
}

#[derive(Debug, Serialize)]
pub struct Mark {
    pub id: String,
    pub status: Status,
}

type Column<'a> = ((&'a [String], Settings), Vec<&'a StoredRun>);

impl Grid {
    pub(super) fn of<'a>(record: &Record, runs: impl Iterator<Item = &'a StoredRun>) -> Result<Self> {
        let mut columns = columns(record, runs)?;
        let more_compositions = columns.split_off(columns.len().min(COLUMNS)).len();
        let mut cells: BTreeMap<&str, Vec<Vec<&StoredRun>>> = BTreeMap::new();
        for (place, (_, runs)) in columns.iter().enumerate() {
            for run in runs {
                let name = run.report.task.as_deref().unwrap_or(&run.report.title);
                cells.entry(name).or_insert_with(|| vec![Vec::new(); columns.len()])[place].push(run);
            }
        }
        let row = |(name, cells): (&str, Vec<Vec<&StoredRun>>)| TaskRow {
            name: name.to_owned(),
            cells: cells.iter().map(|runs| Cell::of(runs)).collect(),
        };
        let mut tasks: Vec<TaskRow> = cells.into_iter().map(row).collect();
        tasks.sort_by_key(|task| Reverse(task.cells.iter().map(|cell| cell.judged - cell.verified).sum::<usize>()));
        let more_tasks = tasks.split_off(tasks.len().min(ROWS)).len();
        Ok(Self { compositions: compositions(&columns), tasks, more_compositions, more_tasks })
    }
}

/// The runs of each composition that has been judged: the most used first, and each one's newest run first.
fn columns<'a>(record: &Record, runs: impl Iterator<Item = &'a StoredRun>) -> Result<Vec<Column<'a>>> {
    let mut by_harness: HashMap<_, Vec<&StoredRun>> = HashMap::new();
    runs.for_each(|run| by_harness.entry((run.inputs.harness, &run.report.blocks[..])).or_default().push(run));
    let mut columns: BTreeMap<_, Vec<&StoredRun>> = BTreeMap::new();
    for ((harness, blocks), runs) in by_harness {
        columns.entry((blocks, settings::of(record, harness)?)).or_default().extend(runs);
    }
    let mut columns = Vec::from_iter(columns.into_iter().filter(|(_, runs)| Cell::of(runs).judged > 0));
    columns.iter_mut().for_each(|(_, runs)| runs.sort_by_key(|run| Reverse((run.started, &run.report.id))));
    columns.sort_by_key(|(_, runs)| Reverse((runs.len(), runs.first().map(|run| run.started))));
    Ok(columns)
}

fn compositions(columns: &[Column<'_>]) -> Vec<Composition> {
    let differing = settings::differing(&Vec::from_iter(columns.iter().map(|((_, settings), _)| settings)));
    let composition = |((blocks, settings), runs): &Column<'_>| {
        let Cell { verified, judged, .. } = Cell::of(runs);
        let told = |path: &&str| {
            let value = settings.get(*path);
            // What nearly all have says nothing about this one, and nor does what merely comes with its blocks.
            let alike = columns.iter().filter(|((other_blocks, other), _)| match other.get(*path) {
                None => path.starts_with("blocks.") && other_blocks != blocks,
                theirs => theirs == value,
            });
            (alike.count() * 3 <= columns.len() * 2).then_some(format!("{path}={}", text::headline(value?, 60)))
        };
        let mut settings = Vec::from_iter(differing.iter().filter_map(told));
        settings.sort_by_key(String::len);
        Composition { blocks: blocks.to_vec(), settings, verified, judged }
    };
    columns.iter().map(composition).collect()
}

impl Cell {
    fn of(runs: &[&StoredRun]) -> Self {
        let Summary { verified, judged, tta_s, .. } = Summary::of(runs.iter().map(|run| &run.report));
        let marks = runs.iter().take(MARKS).map(|run| Mark { id: run.report.id.clone(), status: run.report.status });
        Self { verified, judged, tta_s, runs: marks.collect() }
    }
}
