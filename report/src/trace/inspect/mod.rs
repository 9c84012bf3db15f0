//! What happened in a trace: its episodes, its decision points, and the step that most likely made it fail.

mod activity;
mod blame;
pub mod second_opinion;

use pipe_host::text;
use serde::{Deserialize, Serialize};

use self::activity::{Activity, Reading};
use super::model::{Role, Source, Trace};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Inspection {
    /// They cover each step once, in order.
    pub episodes: Vec<Episode>,
    pub decisions: Vec<usize>,
    pub failure_step: Option<usize>,
    pub failure_reason: Option<String>,
    /// `rules` or `model`.
    pub by: &'static str,
    pub steps: Vec<Line>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub name: String,
    pub from: usize,
    pub to: usize,
    /// From 0 to 1: how direct the evidence for its name is. It is no calibrated probability.
    pub confidence: f64,
}

/// A step, on one line that is safe to print.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Line {
    pub step: usize,
    pub source: Source,
    pub summary: String,
    pub failed: bool,
    /// What was decided here, if anything.
    pub decision: Option<String>,
}

/// By rule alone.
pub fn inspect(trace: &Trace) -> Inspection {
    let readings = activity::read(trace);
    let line = |(place, reading): (usize, &Reading<'_>)| Line {
        step: reading.step.step_id,
        source: reading.step.source,
        summary: text::headline(&reading.summary, 160),
        failed: reading.failed,
        decision: decision(&readings[..place], reading).map(String::from),
    };
    let steps: Vec<Line> = readings.iter().enumerate().map(line).collect();
    let decisions = steps.iter().filter(|line| line.decision.is_some()).map(|line| line.step).collect();
    let (failure_step, reason) = blame::blame(trace, &readings).unzip();
    let failure_reason = reason.map(|reason| text::headline(&reason, 400));
    Inspection { episodes: episodes(&readings), decisions, failure_step, failure_reason, by: "rules", steps }
}

/// Stretches of one activity. A notice joins the stretch that it falls in.
fn episodes(readings: &[Reading<'_>]) -> Vec<Episode> {
    let mut stretches: Vec<(Episode, Vec<f64>)> = Vec::new();
    for reading in readings {
        let (name, step) = (reading.episode(), reading.step.step_id);
        match stretches.last_mut() {
            Some((episode, _)) if reading.activity == Activity::Notice => episode.to = step,
            Some((episode, evidence)) if episode.name == name => {
                episode.to = step;
                evidence.push(reading.confidence);
            }
            _ => stretches.push((Episode { name, from: step, to: step, confidence: 0.0 }, vec![reading.confidence])),
        }
    }
    let mean = |evidence: &[f64]| (evidence.iter().sum::<f64>() / evidence.len() as f64 * 100.0).round() / 100.0;
    stretches.into_iter().map(|(episode, evidence)| Episode { confidence: mean(&evidence), ..episode }).collect()
}

/// A step at which the run could have gone another way.
fn decision(before: &[Reading<'_>], reading: &Reading<'_>) -> Option<&'static str> {
    if reading.facts.role == Some(Role::Decision) {
        return Some("a person decides");
    }
    if reading.step.source != Source::Agent || reading.step.error().is_some() {
        return None;
    }
    let in_call = before.iter().rev().take_while(|earlier| earlier.step.source != Source::User);
    let mut acts = in_call.filter(|earlier| earlier.step.source == Source::Agent);
    let last = acts.clone().next();
    match (reading.activity, last) {
        (Activity::Answer, Some(last)) if last.failed => Some("answers though the last step failed"),
        (Activity::Answer, None) => Some("gives its answer in one go"),
        (Activity::Answer, _) => {
            let checked = acts.find(|act| matches!(act.activity, Activity::Edit | Activity::Test | Activity::Run));
            checked.filter(|act| act.activity == Activity::Edit).map(|_| "answers without trying its change")
        }
        (_, Some(last)) if last.failed && last.action == reading.action => Some("repeats what has just failed"),
        (_, Some(last)) if last.failed => Some("changes course after a failure"),
        (Activity::Edit, last) if last.is_none_or(|last| last.activity != Activity::Edit) => {
            Some("settles on a change")
        }
        (Activity::Delegate, _) => Some("hands work to a subagent"),
        _ => None,
    }
}
