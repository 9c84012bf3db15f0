//! The figures that studies and ablations both show.

use pipe_engine::agent::Usage;
use pipe_evolve::trials::SpendEstimate;
use pipe_host::text::{self, dollars, percent};

use crate::terminal::verdict;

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
    gain: Option<f64>,
) -> [(&'static str, String); 3] {
    let time = expected.time_s.map_or_else(
        || "not known before the first runs".to_owned(),
        |time| format!("about {}, {jobs} at a time", text::seconds(time)),
    );
    let tokens = expected.tokens.map(|tokens| format!("{tokens:.0} tokens"));
    let known: Vec<String> = expected.cost_usd.map(dollars).into_iter().chain(tokens).collect();
    let cost = if known.is_empty() { "not known".to_owned() } else { format!("about {}", known.join(" and ")) };
    let gain = gain.map_or_else(
        || "no gain, or only one that nearly every pair shows".to_owned(),
        |gain| format!("a gain of about {} or more, and a smaller one if the agent is steady", percent(gain)),
    );
    [
        ("time", time),
        ("cost", format!("{cost}; at most {} and {} tokens", dollars(caps.0), caps.1)),
        ("can prove", gain),
    ]
}

/// What was run and spent, and the cap that ended it early.
pub fn spent(runs: Vec<String>, usage: Usage, capped: Option<&str>) -> String {
    let capped = capped.map(|cap| format!("; cut short by {cap}")).unwrap_or_default();
    runs.into_iter().chain(verdict::usage(usage)).collect::<Vec<_>>().join(", ") + &capped
}
