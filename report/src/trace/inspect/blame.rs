//! The step that most likely made a trace fail. Each rule looks back from what showed the failure to what caused it.

use pipe_engine::gate;
use pipe_host::text;

use super::activity::{Activity, Reading};
use crate::trace::model::{Role, Source, Trace};

/// So many equal calls with equal results are a loop.
const LOOP: usize = 3;

/// A step, and why it is blamed.
type Blame = (usize, String);

pub fn blame(trace: &Trace, readings: &[Reading<'_>]) -> Option<Blame> {
    let is_known_to_fail = trace.error().is_some() || matches!(trace.status(), Some("failed" | "skipped"));
    if trace.is_run() && !is_known_to_fail {
        return None;
    }
    let objects = |it: &Reading<'_>| it.facts.passed == Some(false) || it.step.error().is_some();
    let found = match readings.iter().rposition(objects).filter(|place| is_known_to_fail || place + 1 == readings.len())
    {
        Some(last) if trace.status() != Some("stopped") || readings[last].step.error().is_some() => {
            Some(behind_objection(readings, last))
        }
        _ => {
            // An agent that finished by itself may well have expected its last command to fail.
            let matters = |(step, _): &Blame| {
                trace.status() != Some("completed")
                    || matches!(readings[step - 1].activity, Activity::Edit | Activity::Test)
            };
            in_a_loop(readings).or_else(|| left_failing(readings).filter(matters))
        }
    };
    let ending = || format!("it ended here: {}", trace.error().or(trace.status()).unwrap_or_default());
    found.or_else(|| is_known_to_fail.then(|| (readings.len(), ending())))
}

/// `last` is the place of the last gate or person that objected, or call that broke off.
fn behind_objection(readings: &[Reading<'_>], last: usize) -> Blame {
    // Durations and line numbers differ between failures that are the same.
    let gist =
        |it: &Reading<'_>| format!("{}{}", it.summary, it.step.output()).replace(|it: char| it.is_ascii_digit(), "");
    let peers = (0..=last).rev().filter(|place| readings[*place].facts.role == readings[last].facts.role);
    let same: Vec<usize> = peers.take_while(|place| gist(&readings[*place]) == gist(&readings[last])).collect();
    let first = same.last().copied().unwrap_or(last);
    let objection = &readings[first];
    let attempt = attempt_before(readings, first);
    let (step, why) = match (objection.facts.role, objection.step.error()) {
        (Some(Role::Pipe), _) => (objection.step.step_id, objection.summary.clone()),
        (_, Some(error)) => {
            let cause = in_a_loop(&attempt).or_else(|| left_failing(&attempt));
            cause.map_or((objection.step.step_id, error.into()), |(step, why)| (step, format!("{why}; then {error}")))
        }
        _ => {
            let (step, why) = cause_of(objection, &attempt).unwrap_or((1, "the signal was judged as it came".into()));
            let said = Some(last_words(objection)).filter(|said| !said.is_empty()).map(|said| format!(" ({said})"));
            (
                step,
                format!("{why}; at step {}, {}{}", objection.step.step_id, objection.summary, said.unwrap_or_default()),
            )
        }
    };
    (step, if same.len() > 1 { format!("{why}; it failed the same way {} times", same.len()) } else { why })
}

/// The steps of the call that the step at `place` judges, or is the end of.
fn attempt_before<'a, 'b>(readings: &'b [Reading<'a>], place: usize) -> Vec<&'b Reading<'a>> {
    let candidate = readings[place].facts.candidate;
    let acted =
        |it: &&Reading<'_>| it.step.source == Source::Agent && (candidate.is_none() || it.facts.candidate == candidate);
    let key = readings[..=place].iter().rfind(acted).map(|it| &it.facts.key);
    readings[..=place].iter().filter(|it| it.step.source == Source::Agent && Some(&it.facts.key) == key).collect()
}

fn cause_of(objection: &Reading<'_>, attempt: &[&Reading<'_>]) -> Option<Blame> {
    let reply = attempt.last()?;
    let edits = || attempt.iter().filter(|it| it.activity == Activity::Edit && !it.failed);
    let edit_of = |path: &str| edits().rfind(|edit| edit.action.contains(path)).unwrap_or(reply).step.step_id;
    if let Some(path) = reply.facts.discarded.iter().flatten().next() {
        return Some((edit_of(path), format!("it changed {path}, which is protected, so that change was discarded")));
    }
    if let Some(looped) = in_a_loop(attempt) {
        return Some(looped);
    }
    let (printed, changed) = (objection.step.output(), reply.facts.changed.as_deref().unwrap_or_default());
    if let Some(path) = changed.iter().find(|path| printed.contains(path.as_str())) {
        return Some((edit_of(path), format!("it changed {path}, which the failing check names")));
    }
    let last_edit =
        edits().next_back().map(|edit| (edit.step.step_id, "it made the last change before the gate".into()));
    let changes =
        Some(changed.join(", ")).filter(|paths| !paths.is_empty()).map(|paths| format!(", with changes to {paths},"));
    let answer = (reply.step.step_id, format!("this answer{} did not do the task", changes.unwrap_or_default()));
    left_failing(attempt).or(last_edit).or(Some(answer))
}

/// The first repeat of a call that was made again and again, with the same result and no change in between.
fn in_a_loop<'a>(readings: &[impl std::borrow::Borrow<Reading<'a>>]) -> Option<Blame> {
    let mut seen = std::collections::HashMap::<(&str, String), Vec<usize>>::new();
    let mut looped = None;
    for reading in readings.iter().map(|it| it.borrow()).filter(|it| !it.action.is_empty()) {
        let key = (reading.action.as_str(), reading.step.output());
        if reading.activity == Activity::Edit && !reading.failed && !seen.contains_key(&key) {
            (seen, looped) = (Default::default(), None);
        }
        let steps = seen.entry(key).or_default();
        steps.push(reading.step.step_id);
        if steps.len() >= LOOP {
            let action = text::headline(&reading.action, 80);
            looped =
                Some((steps[1], format!("it repeated `{action}`, {} times in all, with the same result", steps.len())));
        }
    }
    looped
}

/// The change behind tests that never passed again, an edit that was never made good, or a last tool call that failed.
fn left_failing<'a>(readings: &[impl std::borrow::Borrow<Reading<'a>>]) -> Option<Blame> {
    let acts: Vec<&Reading<'a>> = readings.iter().map(|it| it.borrow()).filter(|it| !it.action.is_empty()).collect();
    let last = |acts: &[&Reading<'a>], activity| acts.iter().rposition(|it| it.activity == activity);
    let (test, edit) = (last(&acts, Activity::Test), last(&acts, Activity::Edit));
    let failure = |it: &Reading<'_>| format!("`{}` failed ({})", text::headline(&it.action, 80), last_words(it));
    if let Some(edit) = edit.filter(|edit| acts[*edit].failed) {
        return Some((acts[edit].step.step_id, format!("{}, and no later change succeeded", failure(acts[edit]))));
    }
    if let Some((edit, test)) = edit.zip(test).filter(|(edit, test)| edit < test && acts[*test].failed) {
        let why = format!("after this change {} at step {}", failure(acts[test]), acts[test].step.step_id);
        return Some((acts[edit].step.step_id, why));
    }
    acts.last()
        .filter(|it| it.failed)
        .map(|it| (it.step.step_id, format!("{}, and nothing was tried after it", failure(it))))
}

/// Of its failed results, where it has any.
fn last_words(reading: &Reading<'_>) -> String {
    let failed = reading.step.results().iter().filter(|result| crate::trace::model::is_error(result));
    let output =
        Some(crate::trace::model::output_of(failed)).filter(|it| !it.is_empty()).unwrap_or(reading.step.output());
    text::headline(gate::last_words(&output), 100)
}
