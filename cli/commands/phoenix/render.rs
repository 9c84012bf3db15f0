//! A phoenix test, for a person at a terminal.

use console::style;
use pipe_engine::block::rebuild::Durability;
use pipe_engine::record::Status;
use pipe_evolve::phoenix::{
    ArtifactComparison, ArtifactOutcome, ArtifactResult, PastTest, PhoenixResult, Preflight, RebuildTally, SeedAddition,
};
use pipe_host::text::{self, count, dollars};

use crate::app::App;
use crate::terminal::{self, indented, verdict};

const NAMED_FILES: usize = 10;
const OUTPUT_BYTES: usize = 800;
const SHOWN_TESTS: usize = 6;

pub fn preflight(preflight: &Preflight) -> String {
    let kept = match preflight.survivors.len() {
        0 => "the Seed alone".to_owned(),
        survivors => format!("the Seed and {}", count(survivors, "file")),
    };
    let (rebuilds, artifacts) =
        (count(preflight.rebuilds as usize, "rebuild"), count(preflight.artifacts.len(), "artifact"));
    let mut said = format!("{rebuilds} of {artifacts}, from {kept}");
    if preflight.replays > 0 {
        said += &format!(
            "; then up to {} of past signals, for what is missing",
            count(preflight.replays as usize, "replay")
        );
    }
    let likely =
        preflight.cost_usd.map(dollars).into_iter().chain(preflight.tokens.map(|tokens| format!("{tokens} tokens")));
    let likely = match Vec::from_iter(likely).join(" and ") {
        likely if likely.is_empty() => "unknown, as no run has measured it yet".to_owned(),
        likely => format!("about {likely}, by past runs"),
    };
    let (cost, tokens) = (dollars(preflight.max_cost_usd), preflight.max_tokens);
    format!("{said}\ncost: {likely}; the limits allow {cost} and {tokens} tokens")
}

pub fn prompt(prompt: &str) -> String {
    let title = format!("--- the rebuild prompt, about {}", count(text::tokens(prompt), "token"));
    format!("{}\n{}", style(title).dim(), text::printable(prompt))
}

pub fn report(app: &App, findings: &PhoenixResult) -> String {
    let facts = [count(findings.rebuilds as usize, "rebuild")].into_iter().chain(verdict::usage(findings.usage));
    let rows: Vec<_> = findings.artifacts.iter().map(row).collect();
    let mut parts = vec![
        format!("phoenix test {}: {}", findings.id, Vec::from_iter(facts).join(", ")),
        terminal::table(&["ARTIFACT", "VERDICT", "CAME BACK", "REGENERATED", "PATHS"], &rows),
    ];
    parts.extend(details(app, findings));
    parts.extend((findings.trend.len() > 1).then(|| trend(&findings.trend)));
    parts.join("\n\n")
}

/// What is lost, what went wrong, and what no check covers.
pub fn details(app: &App, findings: &PhoenixResult) -> Vec<String> {
    let mut parts =
        Vec::from_iter(findings.with_verdict(Durability::Lost).map(|artifact| loss(app, findings, artifact)));
    parts.push(text::printable(&shortfalls(findings).join("\n")).into_owned());
    parts.extend(uncovered(findings));
    parts.extend((!findings.is_complete()).then(|| app.next([format!("resume {}", findings.id)])));
    parts.retain(|part| !part.is_empty());
    parts
}

/// How often it came back, and was regenerated, in the rebuilds that count.
pub fn shares(artifact: &ArtifactResult) -> [Option<String>; 2] {
    let judged = artifact.outcomes.iter().filter(|outcome| **outcome != ArtifactOutcome::Error).count();
    [(artifact.came_back, judged > 0), (artifact.regenerated, artifact.regenerated > 0)]
        .map(|(times, is_shown)| is_shown.then(|| format!("{times} of {judged}")))
}

fn row(artifact: &ArtifactResult) -> Vec<String> {
    let verdict = match artifact.verdict {
        Some(Durability::Durable) => style("durable").green(),
        Some(Durability::Disposable) => style("disposable").cyan(),
        Some(Durability::Lost) => style("lost").red().bold(),
        None => style("untested").yellow(),
    };
    let [came_back, regenerated] = shares(artifact).map(|share| share.unwrap_or_else(|| "-".into()));
    vec![
        text::headline(&artifact.name, 40),
        verdict.to_string(),
        came_back,
        regenerated,
        text::headline(&artifact.paths.join(", "), 50),
    ]
}

fn loss(app: &App, findings: &PhoenixResult, artifact: &ArtifactResult) -> String {
    let mut lines = vec![style(format!("{} is lost", text::headline(&artifact.name, 80))).bold().to_string()];
    if let Some(failure) = &artifact.failure {
        lines.push(format!("  failed: {}", text::headline(&failure.check, 200)));
        lines.push(indented(&text::excerpt(&failure.output, OUTPUT_BYTES), 4));
        lines.push(format!("  what was rebuilt: {}", app.command(&format!("diff {}", failure.run))));
    }
    lines.extend(artifact.advice.iter().map(|advice| indented(advice, 2)));
    if let Some(proposal) = &artifact.proposal {
        lines.push(format!("  proposed addition to the Seed:\n{}", indented(proposal, 4)));
        lines.push(format!("  to add it: {}", accept(app, findings, &artifact.name)));
    }
    lines.join("\n")
}

/// The command that accepts a proposal.
pub fn accept(app: &App, findings: &PhoenixResult, artifact: &str) -> String {
    app.command(&format!("phoenix accept {} --test {}", terminal::quoted(artifact), findings.id))
}

/// The runs that did not go as they should.
pub fn shortfalls(findings: &PhoenixResult) -> Vec<String> {
    let said = findings.runs.iter().filter_map(|run| {
        let how = if run.status == Status::Error { "ended in an error, and does not count" } else { "fell short" };
        Some(format!("run {} {how}: {}", run.id, text::headline(run.reason.as_deref()?, 300)))
    });
    said.collect()
}

fn uncovered(findings: &PhoenixResult) -> Option<String> {
    let named: Vec<String> =
        findings.uncovered.iter().take(NAMED_FILES).map(|path| text::headline(path, 200)).collect();
    let more = findings.uncovered_count.saturating_sub(named.len());
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let files = count(findings.uncovered_count, "file");
    (!named.is_empty()).then(|| format!("no check covers {files}: {}{more}", named.join(", ")))
}

fn trend(tests: &[PastTest]) -> String {
    let row = |(index, test): (usize, &PastTest)| {
        let is_new_seed = tests[..index].last().is_some_and(|before| before.seed_hash != test.seed_hash);
        let mut row = vec![test.id.clone(), test.started.chars().take(10).collect()];
        row.extend([&test.durable, &test.disposable, &test.lost].map(|names| names.len().to_string()));
        row.push(if is_new_seed { "changed".into() } else { String::new() });
        row
    };
    let rows: Vec<_> = tests.iter().enumerate().skip(tests.len().saturating_sub(SHOWN_TESTS)).map(row).collect();
    terminal::table(&["TEST", "DATE", "DURABLE", "DISPOSABLE", "LOST", "SEED"], &rows)
}

pub fn accepted(app: &App, accepted: &SeedAddition) -> String {
    let seed = text::headline(&accepted.seed, 200);
    let done = if accepted.added { format!("added to {seed}") } else { format!("{seed} already says") };
    format!("{done}:\n{}\n{}", indented(&accepted.text, 2), app.next(["phoenix"]))
}

/// How often each artifact was back under a study's challenger, and under its incumbent.
pub fn comparison(comparison: &RebuildTally) -> String {
    let said = |standing: &ArtifactComparison| {
        let [after, before] = [&standing.challenger, &standing.incumbent].map(|outcomes| {
            let (back, missing) = ArtifactOutcome::tally(outcomes);
            format!("{back} of {}", back + missing)
        });
        format!("{} {after} against {before}", text::headline(&standing.name, 40))
    };
    Vec::from_iter(comparison.artifacts.iter().map(said)).join("; ")
}
