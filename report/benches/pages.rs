//! How much more slowly the list and a run's page are drawn with 100,000 recorded runs than with 1,000.

use std::process::ExitCode;
use std::time::Instant;

use pipe_engine::gate::{Check, Gate};
use pipe_engine::record::Record;
use pipe_engine::run::steps::{AgentCall, GateResult};
use pipe_host::files::Hash;
use pipe_host::{Context, Result};
use pipe_report::dashboard::{Filter, Pages};
use serde_json::json;

const SIZES: [i64; 2] = [1_000, 100_000];
const ROUNDS: usize = 41;
const MOST: f64 = 2.0;

/// One run in five is rejected and one in 500 has an error. Each has a call and a gate.
const SEED: &str = "
    WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < ?1)
    SELECT n, printf('%012x', n * 2654435761 % 281474976710656) AS id,
           iif(n % 500 = 1, 'error', iif(n % 5 = 0, 'rejected', 'verified')) AS status FROM counted";

fn seed(record: &Record, runs: i64) -> Result<()> {
    let task = record.put_json(&json!({"secrets": [], "value": {"signal": "The parser drops the last field"}}))?;
    let frozen = json!({"source": {"document": {"agent": {"kind": "command"}}}, "files": {}});
    let harness = record.put_json(&json!({"secrets": [], "value": frozen}))?;
    let terms = json!({
        "harness": harness, "task": task, "source": Hash::of(b""), "overlay": {}, "closed": [], "seed": 1,
        "memory": "live", "attended": true, "apply": false,
    });
    let report = json!({
        "attempts": 1, "blocks": ["context", "gates"], "tta_s": 41.2, "cost_usd": 0.2, "changed": ["parser.py"],
        "discarded": [], "title": "The parser drops the last field", "started": "", "sandboxed": true,
    });
    let prompt = "The parser drops the last field.\n".repeat(20);
    let call = AgentCall { stage: "answer".into(), attempt: 1, prompt, output: "Done.".into(), ..AgentCall::default() };
    let gate = |outcome| {
        json!(GateResult { gate: Gate::G2, attempt: 1, candidate: None, checks: vec![Check::new("tests", outcome)] })
    };
    let (passed, failed) = (gate(Ok("9 passed".into())), gate(Err("AssertionError: 2 fields, not 3".into())));
    record.write(|db| {
        let steps = format!(
            "INSERT INTO steps (run, key, kind, ended_ms, work_s, wait_s, body)
             SELECT id, column1, column1, n * 60000, 20, 0, iif(column1 = 'call', ?2, iif(status = 'verified', ?3, ?4))
             FROM ({SEED}) CROSS JOIN (VALUES ('call'), ('gate'))"
        );
        db.execute(&steps, (runs, json!(call).to_string(), passed.to_string(), failed.to_string()))?;
        let rows = format!(
            "INSERT INTO runs (id, kind, owner, status, started_ms, terms, report)
             SELECT id, 'real', '', status, n * 60000, ?2,
                    json_set(?3, '$.id', id, '$.status', status, '$.output', 'Mended case' || n) FROM ({SEED})"
        );
        db.execute(&rows, (runs, terms.to_string(), report.to_string())).map(drop)
    })?;
    record.index_runs()
}

/// What a page is called, what it must show, and how it is drawn.
type Case = (&'static str, &'static str, fn(Pages<'_>) -> Result<String>);

fn list(pages: Pages<'_>, words: &str, status: &str) -> Result<String> {
    pages.runs(&Filter { q: words.into(), status: status.into(), ..Filter::default() })
}

/// The 500th run, which both records have.
fn middle() -> String {
    format!("{:012x}", 500 * 2_654_435_761_u64)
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
