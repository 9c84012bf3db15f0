//! The figures that studies, comparisons and ablations all show.

use pipe_engine::agent::Usage;
use pipe_evolve::settings::Objective;
use pipe_evolve::trials::{PairedEvidence, Sensitivity, SpendEstimate, TwoWayPreflight};
use pipe_host::text::{self, count, dollars, percent};

use crate::terminal::{table, verdict};

/// Labelled lines, under a title.
pub fn sheet(title: &str, rows: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let rows = rows.into_iter().map(|(label, words)| format!("\n  {label:9} {}", text::printable(&words)));
    title.to_owned() + &rows.collect::<String>()
}

/// What a plan expects to take, and the smallest gain that it could prove.
pub fn preflight(
    expected: SpendEstimate,
    jobs: usize,
    caps: (f64, u64),
    (objective, sensitivity): (Objective, Sensitivity),
) -> [(&'static str, String); 3] {
    let time = expected.time_s.map_or_else(
        || "not known before the first runs".to_owned(),
        |time| format!("up to about {}, {jobs} at a time", text::seconds(time)),
    );
    let tokens = expected.tokens.map(|tokens| format!("{tokens:.0} tokens"));
    let known: Vec<String> = expected.cost_usd.map(dollars).into_iter().chain(tokens).collect();
    let cost = if known.is_empty() { "not known".to_owned() } else { format!("up to about {}", known.join(" and ")) };
    let saving = sensitivity.smallest_gain.filter(|share| *share < 1.0 && objective != Objective::Pass);
    let saving = saving.map(|share| format!("{} less {}", percent(share), objective.noun()));
    let passes = sensitivity.smallest_pass_gain.map(|share| format!("{:.0} points more passes", 100.0 * share));
    let gain = match Vec::from_iter(saving.into_iter().chain(passes)).join(", or ") {
        gains if gains.is_empty() => "no gain four times in five".to_owned(),
        gains => format!("{gains}, four times in five"),
    };
    [
        ("time", time),
        ("cost", format!("{cost}; the caps are {} and {} tokens", dollars(caps.0), caps.1)),
        ("can prove", gain),
    ]
}

/// What was run and spent, and the cap that ended it early.
pub fn spent(runs: Vec<String>, usage: Usage, capped: Option<&str>) -> String {
    let capped = capped.map(|cap| format!("; cut short by {cap}")).unwrap_or_default();
    runs.into_iter().chain(verdict::usage(usage)).collect::<Vec<_>>().join(", ") + &capped
}

/// The plan of a comparison or an ablation.
pub fn two_way(title: &str, plan: &TwoWayPreflight) -> String {
    let each = if plan.subjects.len() > 1 { " for each" } else { "" };
    let runs = format!("up to {}{each}, from {}", count(plan.pairs, "pair"), count(plan.tasks, "task"));
    let figures =
        preflight(plan.estimate, plan.jobs, (plan.max_cost_usd, plan.max_tokens), (plan.objective, plan.sensitivity));
    sheet(title, [("tries", plan.subjects.join(", ")), ("runs", runs)].into_iter().chain(figures))
}

/// Passes, money, time and tokens for each side. `None` for evidence in format 1.
pub fn sides(found: &PairedEvidence) -> Option<String> {
    let rows = Vec::from_iter(found.breakdown?.rows().into_iter().map(Vec::from));
    Some(table(&["A RUN", "AS IT IS", "CHANGED", "ON A TYPICAL TASK", "INTERVAL"], &rows))
}
