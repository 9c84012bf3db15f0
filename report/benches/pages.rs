//! How much more slowly the list and a run's page are drawn with 100,000 recorded runs than with 1,000.

use std::process::ExitCode;
use std::time::Instant;

use pipe_engine::gate::{Check, Gate};
use pipe_engine::record::{Kind, Record, Status, Step, StepKind, StoredRun};
use pipe_engine::run::steps::{AgentCall, GateResult};
use pipe_engine::time::Moment;
use pipe_host::files::Hash;
use pipe_host::{Context, Result};
use pipe_report::dashboard::{Filter, Pages};
use serde_json::json;

const SIZES: [i64; 2] = [1_000, 100_000];
const ROUNDS: usize = 41;
const MOST: f64 = 2.0;

/// One run in five is rejected and one in 500 has an error. Each has a call and a gate.
fn seed(record: &Record, runs: i64) -> Result<()> {
    let task = record.put_json(&json!({"secrets": [], "value": {"signal": "The parser drops the last field"}}))?;
    let frozen = json!({"source": {"document": {"agent": {"kind": "command"}}}, "files": {}});
    let harness = record.put_json(&json!({"secrets": [], "value": frozen}))?;
    let inputs = json!({
        "harness": harness, "task": task, "source": Hash::of(b""), "overlay": {}, "closed": [], "seed": 1,
        "memory": "live", "attended": true, "apply": false,
    });
    let report = json!({
        "id": "", "status": "running", "attempts": 1,
        "blocks": ["context", "gates"], "tta_s": 41.2, "cost_usd": 0.2, "changed": ["parser.py"],
        "discarded": [], "title": "The parser drops the last field", "started": "", "sandboxed": true,
    });
    let prompt = "The parser drops the last field.\n".repeat(20);
    let call = AgentCall { stage: "answer".into(), attempt: 1, prompt, output: "Done.".into(), ..AgentCall::default() };
    let gate = |outcome| {
        json!(GateResult { gate: Gate::G2, attempt: 1, candidate: None, checks: vec![Check::new("tests", outcome)] })
    };
    let (passed, failed) = (gate(Ok("9 passed".into())), gate(Err("AssertionError: 2 fields, not 3".into())));
    let inputs = serde_json::from_value(inputs).doing("read the inputs")?;
    let mut run =
        StoredRun::new(Kind::Real, Moment(0), inputs, serde_json::from_value(report).doing("read the report")?);
    for number in 1..=runs {
        run.started = Moment(number * 60_000);
        run.report.id = id(number);
        run.report.output = Some(format!("Mended case{number}"));
        run.report.status = match number {
            _ if number % 500 == 1 => Status::Error,
            _ if number % 5 == 0 => Status::Rejected,
            _ => Status::Verified,
        };
        let gate = if run.report.status == Status::Verified { &passed } else { &failed };
        record.runs().start(&run)?;
        record.steps().add(&run.report.id, &Step::new(StepKind::Call, "call", &call)?)?;
        record.steps().add(&run.report.id, &Step::new(StepKind::Gate, "gate", gate)?)?;
        record.runs().end(&run)?;
    }
    Ok(())
}

fn id(number: i64) -> String {
    format!("{:012x}", number * 2_654_435_761 % (1 << 48))
}

/// What a page is called, what it must show, and how it is drawn.
type Case = (&'static str, &'static str, fn(Pages<'_>) -> Result<String>);

fn list(pages: Pages<'_>, words: &str, status: &str) -> Result<String> {
    pages.runs(&Filter { q: words.into(), status: status.into(), ..Filter::default() })
}

/// The 500th run, which both records have.
fn middle() -> String {
    id(500)
}

const CASES: [Case; 7] = [
    ("the list", "row-", |pages| list(pages, "", "")),
    ("an old page of it", "row-", |pages| pages.runs(&Filter { before: middle(), ..Filter::default() })),
    ("filtered by status", "row-", |pages| list(pages, "", "rejected")),
    ("searched for a common word", "row-", |pages| list(pages, "parser", "")),
    ("searched for a rare word", "row-", |pages| list(pages, "case500", "")),
    ("searched and filtered", "row-", |pages| list(pages, "AssertionError fields", "rejected")),
    ("a run's page", "AssertionError", |pages| pages.run(&middle())),
];

fn main() -> Result<ExitCode> {
    let scratch = tempfile::tempdir().doing("make a folder")?;
    let mut records = Vec::new();
    for runs in SIZES {
        let record = Record::open(&scratch.path().join(runs.to_string()))?;
        seed(&record, runs)?;
        records.push(record);
    }
    let mut worst = 0.0_f64;
    println!("{:28} {:>10} {:>12} {:>6}", "fastest of 41, interleaved", "1,000 runs", "100,000 runs", "ratio");
    for (name, shows, draw) in CASES {
        // On a busy machine another process's time slice outlasts a whole page, and so can shift a median.
        let mut fastest = [f64::MAX; 2];
        for _ in 0..ROUNDS {
            for (record, fastest) in records.iter().zip(&mut fastest) {
                let began = Instant::now();
                let page = draw(Pages { record, project: "bench", nonce: Some("0") })?;
                *fastest = fastest.min(began.elapsed().as_secs_f64() * 1000.0);
                assert!(page.contains(shows), "{name} shows no run");
            }
        }
        let [few, many] = fastest;
        println!("{name:28} {few:>8.2}ms {many:>10.2}ms {:>6.2}", many / few);
        worst = worst.max(many / few);
    }
    println!("the worst ratio is {worst:.2}, and may be {MOST}");
    Ok(if worst <= MOST { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
