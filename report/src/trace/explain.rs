//! Which parts of its prompts a run's outcome depends on, found by replaying it with each left out.

use std::collections::BTreeSet;

use pipe_engine::agent::Usage;
use pipe_engine::record::{Report, Status, StoredRun};
use pipe_engine::run::Runner;
use pipe_engine::run::replay::{Edit, Replay};
use pipe_engine::run::steps::{AgentCall, Part};
use pipe_engine::summary::{Summary, holm};
use pipe_host::{Result, text};
use serde::Serialize;
use statrs::function::factorial::ln_binomial;

use super::model::{Role, Trace};
use super::replay::{Change, ReplayPlan};

/// The chance of calling any part helpful or harmful where none is.
const ALPHA: f64 = 0.05;
/// The engine's title for what a stage's template gives.
const TASK: &str = "Task";
/// A task of more paragraphs than this is no set of instructions, and is not taken apart.
const MOST_PARAGRAPHS: usize = 8;
const UNSURE_TOKENS: usize = 5;

/// The replays that an explanation takes: first one with nothing left out, then one for each part.
pub struct Experiment {
    pub from: usize,
    pub parts: Vec<Subject>,
    pub replays: Vec<Replay>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Subject {
    pub title: String,
    pub block: Option<String>,
    pub tokens: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Count {
    pub verified: usize,
    /// Those that reached a verdict. One that ended in an error says nothing.
    pub judged: usize,
}

#[derive(Debug, Serialize)]
pub struct Attribution {
    #[serde(flatten)]
    pub part: Subject,
    /// The replays without the part.
    #[serde(flatten)]
    pub count: Count,
    /// The pass rate with the part, less that without it, and its 95% interval.
    pub effect: Option<f64>,
    pub interval: Option<(f64, f64)>,
    /// By Fisher's exact test, adjusted by Holm's method for the number of parts.
    pub p: f64,
    /// `helps`, `hurts` or `unknown`.
    pub verdict: &'static str,
    pub runs: Vec<String>,
}

/// How unsure the model was of one reply, in nats.
#[derive(Debug, Serialize)]
pub struct Entropy {
    pub step: usize,
    pub tokens: usize,
    pub mean: f64,
    /// The tokens of the highest entropy, each with the text before it.
    pub highest: Vec<Unsure>,
}

#[derive(Debug, Serialize)]
pub struct Unsure {
    pub after: String,
    pub token: String,
    pub entropy: f32,
}

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub run: String,
    pub original: Status,
    pub from: usize,
    /// The replays with nothing left out.
    pub control: Count,
    /// The largest effect first.
    pub parts: Vec<Attribution>,
    pub entropy: Vec<Entropy>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Experiment {
    /// With no `from` it starts at the first prompt. Where no gate judged the run there is no outcome to explain.
    pub fn new(runner: &Runner, run: &StoredRun, trace: &Trace, from: Option<usize>) -> Result<Self> {
        let first = trace.steps.iter().find(|step| step.facts().role == Some(Role::Prompt)).map(|step| step.step_id);
        let plan = ReplayPlan::new(runner, run, from.or(first).unwrap_or(1), &Change::default())?;
        let (mut parts, mut replays, mut seen) = (Vec::new(), vec![plan.replay.clone()], BTreeSet::new());
        let has_one_task = plan.calls.iter().all(|call| call.stage != "question");
        for call in plan.calls.iter().filter(|_| run.report.status != Status::Unverified) {
            for part in call.sections.iter().filter(|part| seen.insert(part.title.to_lowercase())) {
                let cuts = match part.block.is_none() && part.title == TASK {
                    true if has_one_task => paragraphs(call, part),
                    true => Vec::new(),
                    false => vec![(
                        Subject { title: part.title.clone(), block: part.block.clone(), tokens: part.tokens },
                        None,
                    )],
                };
                for (subject, text) in cuts {
                    parts.push(subject);
                    replays.push(Replay {
                        edits: vec![Edit::Section { name: part.title.clone(), text }],
                        ..plan.replay.clone()
                    });
                }
            }
        }
        if parts.is_empty() {
            replays.clear();
        }
        Ok(Self { from: plan.from, parts, replays })
    }

    /// The fewest replays of each kind with which a part that alone decides the outcome could be shown to.
    pub fn times_needed(&self) -> usize {
        let all = |times| (Count { verified: times, judged: times }, Count { verified: 0, judged: times });
        (1..100).find(|times| fisher(all(*times).0, all(*times).1) * self.parts.len() as f64 <= ALPHA).unwrap_or(100)
    }

    /// `reports` are those of [`Self::replays`], in their order.
    pub fn conclude(self, run: &StoredRun, trace: &Trace, reports: &[Vec<Report>]) -> Explanation {
        let control = reports.first().map(|reports| Count::of(reports)).unwrap_or_default();
        let arms = self.parts.into_iter().zip(reports.iter().skip(1));
        let mut parts: Vec<Attribution> = arms.map(|(part, reports)| attribute(part, control, reports)).collect();
        adjust(&mut parts);
        let size = |part: &Attribution| part.effect.unwrap_or(0.0).abs();
        parts.sort_by(|left, right| size(right).total_cmp(&size(left)));
        let (usage, report) = (Summary::of(reports.iter().flatten()).usage, &run.report);
        Explanation {
            run: report.id.clone(),
            original: report.status,
            from: self.from,
            control,
            parts,
            entropy: entropy(trace),
            usage,
        }
    }
}

/// Each paragraph of the task, with the task's text less that paragraph. With no task at all an agent can only guess.
fn paragraphs(call: &AgentCall, part: &Part) -> Vec<(Subject, Option<String>)> {
    let task = call.prompt.get(part.start..part.end).unwrap_or_default();
    let task = task.strip_prefix(&format!("# {TASK}\n\n")).unwrap_or(task);
    let all: Vec<&str> = task.split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()).collect();
    let without = |place: usize| {
        let title = format!("{TASK}: {}", text::headline(all[place], 40));
        let rest = [&all[..place], &all[place + 1..]].concat().join("\n\n");
        (Subject { title, block: None, tokens: text::tokens(all[place]) }, Some(rest))
    };
    if (2..=MOST_PARAGRAPHS).contains(&all.len()) { (0..all.len()).map(without).collect() } else { Vec::new() }
}

impl Count {
    fn of(reports: &[Report]) -> Self {
        let Summary { verified, judged, .. } = Summary::of(reports);
        Self { verified, judged }
    }

    /// The pass rate and its interval.
    fn rate(self) -> Option<(f64, (f64, f64))> {
        let summary = Summary { verified: self.verified, judged: self.judged, ..Summary::default() };
        summary.pass_rate().zip(summary.interval())
    }
}

fn attribute(part: Subject, control: Count, reports: &[Report]) -> Attribution {
    let (count, runs) = (Count::of(reports), reports.iter().map(|report| report.id.clone()).collect());
    let (effect, interval) = difference(control, count).unzip();
    Attribution { part, count, effect, interval, p: fisher(control, count), verdict: "unknown", runs }
}

/// With Newcombe's interval, which joins the two Wilson intervals.
fn difference(with: Count, without: Count) -> Option<(f64, (f64, f64))> {
    let ((first, (first_low, first_high)), (second, (second_low, second_high))) = with.rate().zip(without.rate())?;
    let (below, above) =
        ((first - first_low).hypot(second_high - second), (first_high - first).hypot(second - second_low));
    Some((first - second, (first - second - below, first - second + above)))
}

/// Two-sided.
fn fisher(with: Count, without: Count) -> f64 {
    let passes = with.verified + without.verified;
    let ways = |among: usize, chosen: usize| ln_binomial(among as u64, chosen as u64);
    let chance = |own: usize| {
        (ways(with.judged, own) + ways(without.judged, passes - own) - ways(with.judged + without.judged, passes)).exp()
    };
    let (possible, seen) = (passes.saturating_sub(without.judged)..=passes.min(with.judged), chance(with.verified));
    possible.map(chance).filter(|other| *other <= seen * (1.0 + 1e-9)).sum::<f64>().min(1.0)
}

fn adjust(parts: &mut [Attribution]) {
    let adjusted = holm(&Vec::from_iter(parts.iter().map(|part| part.p)));
    for (part, p) in parts.iter_mut().zip(adjusted) {
        part.p = p;
        if part.p <= ALPHA {
            part.verdict = if part.effect > Some(0.0) { "helps" } else { "hurts" };
        }
    }
}

/// For each reply whose agent recorded it.
pub fn entropy(trace: &Trace) -> Vec<Entropy> {
    let of_reply = |step: usize, tokens: Vec<(String, f32)>| {
        let mut places: Vec<usize> = (0..tokens.len()).collect();
        places.sort_by(|left, right| tokens[*right].1.total_cmp(&tokens[*left].1));
        let unsure = |place: usize| {
            let after = tokens[place.saturating_sub(6)..place].iter().map(|(token, _)| token.as_str()).collect();
            Unsure { after, token: tokens[place].0.clone(), entropy: tokens[place].1 }
        };
        let mean = tokens.iter().map(|(_, entropy)| f64::from(*entropy)).sum::<f64>() / tokens.len() as f64;
        Entropy {
            step,
            tokens: tokens.len(),
            mean,
            highest: places.into_iter().take(UNSURE_TOKENS).map(unsure).collect(),
        }
    };
    let replies = trace.steps.iter().filter_map(|step| Some((step.step_id, step.facts().entropy?)));
    replies.filter(|(_, tokens)| !tokens.is_empty()).map(|(step, tokens)| of_reply(step, tokens)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(verified: usize, judged: usize) -> Count {
        Count { verified, judged }
    }

    #[test]
    fn the_test_is_fishers_and_the_interval_newcombes() {
        // The tables' chances by hand: 2 of 252, 34 of 70, and all of them.
        for (with, without, p) in [
            (count(5, 5), count(0, 5), 2.0 / 252.0),
            (count(3, 4), count(1, 4), 34.0 / 70.0),
            (count(0, 0), count(1, 2), 1.0),
        ] {
            assert!((fisher(with, without) - p).abs() < 1e-9, "{with:?} {without:?}");
        }
        // Wilson's bound for 0 of 5 is 0.4345, so the interval starts at 1 - 0.4345 * sqrt(2).
        let (effect, (low, high)) = difference(count(5, 5), count(0, 5)).unwrap();
        assert!(effect == 1.0 && (low - 0.3855).abs() < 1e-3 && (high - 1.0).abs() < 1e-9, "{low} {high}");
    }

    #[test]
    fn a_result_that_would_count_alone_does_not_among_many_parts() {
        let verdict = |parts: usize| {
            let part = |p| Attribution {
                p,
                effect: Some(1.0),
                ..attribute(Subject { title: String::new(), block: None, tokens: 0 }, count(0, 0), &[])
            };
            let mut all: Vec<Attribution> = (0..parts).map(|place| part(if place == 0 { 0.02 } else { 1.0 })).collect();
            adjust(&mut all);
            all[0].verdict
        };
        assert_eq!((verdict(2), verdict(3)), ("helps", "unknown"));
    }
}
