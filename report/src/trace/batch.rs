//! A batch's results as JUnit XML, for a CI server, and as CSV, for a spreadsheet.

use std::collections::HashMap;

use pipe_engine::batch;
use pipe_engine::record::{Job, Record, Report, Status, StoredRun};
use pipe_engine::run::steps;
use pipe_engine::tasks::Task;
use pipe_host::files::Hash;
use pipe_host::{Context, Error, Result, text};
use serde::Deserialize;
use serde_json::{Value, json};

/// The fields of a run's JSON that are columns, after `task`, `run` and `status` and before `signal`.
const COLUMNS: [&str; 14] = [
    "reason",
    "attempts",
    "failed_before",
    "ttq_s",
    "tta_s",
    "ttu_s",
    "wait_s",
    "cost_usd",
    "input_tokens",
    "output_tokens",
    "blocks",
    "changed",
    "discarded",
    "started",
];
const NOT_STARTED: &str = "not started";
const CELL_BYTES: usize = 30_000;

/// A row for each task, in the order of the tasks file.
pub struct Results {
    name: String,
    rows: Vec<Row>,
}

struct Row {
    task: Task,
    report: Option<Report>,
    /// What the checks that failed last printed.
    failure: String,
}

#[derive(Deserialize)]
struct BatchPlan {
    tasks: Hash,
}

impl Results {
    /// `name` is a batch's id or a run's. `last` is the last run's batch, or that run where it was in none.
    pub fn find(record: &Record, name: &str) -> Result<Self> {
        let run = record.runs().find(name)?;
        let job = match &run {
            Some(run) => run.parent.as_ref().filter(|_| name == "last").map(|parent| parent.id.as_str()),
            None => Some(name),
        };
        match (job.map(|id| record.jobs().find(id)).transpose()?.flatten().filter(|job| job.kind == batch::KIND), run) {
            (Some(job), _) => Self::of_batch(record, &job),
            (None, Some(run)) => Ok(Self {
                name: run.report.id.clone(),
                rows: vec![Row::new(record, record.sealed().redacted(run.inputs.task)?, Some(run))?],
            }),
            (None, None) => Err(Error::input(format!("there is no batch or run `{name}` here"))),
        }
    }

    fn of_batch(record: &Record, job: &Job) -> Result<Self> {
        let tasks: Vec<Task> = record.sealed().redacted(job.plan::<BatchPlan>()?.tasks)?;
        let placed =
            record.runs().children(&job.id)?.into_iter().filter_map(|run| Some((run.parent.clone()?.name, run)));
        let mut runs: HashMap<String, StoredRun> = placed.collect();
        let rows =
            tasks.into_iter().enumerate().map(|(place, task)| Row::new(record, task, runs.remove(&place.to_string())));
        Ok(Self { name: job.id.clone(), rows: rows.collect::<Result<_>>()? })
    }

    pub fn junit(&self) -> String {
        let count = |tag: &str| self.rows.iter().filter(|row| row.junit_tag() == Some(tag)).count();
        let time = self.rows.iter().map(Row::work_s).fold(0.0, |sum, time| sum + time);
        let (tests, failures, errors, skipped) = (self.rows.len(), count("failure"), count("error"), count("skipped"));
        let totals =
            format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#);
        let cases: String = self.rows.iter().map(Row::junit).collect();
        let suite = format!("  <testsuite name=\"pipe {}\" {totals}>\n{cases}  </testsuite>", self.name);
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"pipe\" {totals}>\n{suite}\n</testsuites>\n"
        )
    }

    pub fn csv(&self) -> Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let header = ["task", "run", "status"].into_iter().chain(COLUMNS).chain(["signal", "output"]);
        writer.write_record(header).doing("write CSV")?;
        for row in &self.rows {
            let run = json!(row.report);
            let first = [json!(row.task.id), run["id"].clone(), row.status().into()];
            let last = [json!(row.task.signal), run["output"].clone()];
            let values = first.into_iter().chain(COLUMNS.map(|column| run[column].clone())).chain(last);
            writer.write_record(values.map(|value| cell(&value))).doing("write CSV")?;
        }
        String::from_utf8(writer.into_inner().doing("write CSV")?).doing("write CSV")
    }
}

impl Row {
    fn new(record: &Record, task: Task, run: Option<StoredRun>) -> Result<Self> {
        let rejected = run.as_ref().filter(|run| run.report.status == Status::Rejected);
        let gate = rejected
            .map(|run| steps::gates(&record.steps().of(&run.report.id)?))
            .transpose()?
            .and_then(|mut all| all.pop());
        let failed = gate.into_iter().flat_map(|gate| gate.checks).filter(|check| !check.passed);
        let failure = failed.map(|check| format!("{}:\n{}", check.name, check.output)).collect::<Vec<_>>().join("\n\n");
        Ok(Self { task, report: run.map(|run| run.report), failure })
    }

    fn status(&self) -> String {
        self.report.as_ref().map_or(NOT_STARTED.into(), |report| report.status.to_string())
    }

    fn work_s(&self) -> f64 {
        self.report.as_ref().map_or(0.0, Report::work_s)
    }

    /// Only a verified run is a test that passed.
    fn junit_tag(&self) -> Option<&'static str> {
        match self.report.as_ref().map(|report| report.status) {
            Some(Status::Verified) => None,
            Some(Status::Rejected | Status::Stopped) => Some("failure"),
            Some(Status::Error | Status::Interrupted) => Some("error"),
            _ => Some("skipped"),
        }
    }

    fn junit(&self) -> String {
        let name = xml(&text::headline(self.task.id.as_ref().unwrap_or(&self.task.signal), 256));
        let mut case = format!("    <testcase classname=\"pipe\" name=\"{name}\" time=\"{:.3}\">\n", self.work_s());
        if let Some(tag) = self.junit_tag() {
            let reason = self.report.as_ref().and_then(|report| report.reason.as_ref());
            let message = reason.map_or_else(|| self.status(), |reason| format!("{}: {reason}", self.status()));
            case += &format!(
                "      <{tag} message=\"{}\">{}</{tag}>\n",
                xml(&text::headline(&message, 500)),
                xml(&self.failure)
            );
        }
        if let Some(Report { id, output, .. }) = &self.report {
            let reply = text::excerpt(output.as_deref().unwrap_or_default(), CELL_BYTES);
            case += &format!("      <system-out>run {id}\n{}</system-out>\n", xml(&reply));
        }
        case + "    </testcase>\n"
    }
}

fn xml(text: &str) -> String {
    let legal = text::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    legal.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => return other.to_string(),
    };
    let text = text::printable(&text::excerpt(&text, CELL_BYTES)).into_owned();
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) || text.starts_with('\t');
    if is_formula { format!("'{text}") } else { text }
}
