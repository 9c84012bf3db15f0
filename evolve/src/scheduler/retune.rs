//! Retuning how often studies run and how many trials they get, from how they have ended. Pure.
//!
//! These rules are fixed, and nothing retunes them in turn: the loop is one level deep.

use std::fmt::Display;
use std::time::Duration;

use pipe_engine::time::{Moment, Span};
use serde::{Deserialize, Serialize};

use super::schedule::Bounds;
use crate::study::{StudyResult, StudyVerdict};

/// How many of the latest studies are read.
pub(super) const STUDIES: u32 = 8;
const SOONER: f64 = 0.5;
const LATER: f64 = 1.5;
const MORE: f64 = 1.5;
const FEWER: f64 = 0.75;

/// How a study ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StudyOutcome {
    /// It proved a gain, which was put in effect or not.
    Gain {
        adopted: bool,
    },
    /// Its challenger was ahead, by too little to prove.
    Promise,
    Nothing,
}

impl StudyOutcome {
    /// `None` for a study whose challenger was never tested on held-out tasks.
    pub fn of(study: &StudyResult) -> Option<Self> {
        match &study.holdout {
            _ if study.verdict == StudyVerdict::Proven => Some(Self::Gain { adopted: study.promoted }),
            Some(found) if found.is_promising() => Some(Self::Promise),
            None if !study.changes.is_empty() => None,
            _ => Some(Self::Nothing),
        }
    }
}

/// Names the studies that a retuning rests on. They are newest first.
pub(super) fn evidence(studies: &[StudyResult]) -> String {
    let latest = studies.first().map(|study| format!("study {}; ", study.id)).unwrap_or_default();
    let proven = studies.iter().filter(|study| study.verdict == StudyVerdict::Proven).count();
    format!("{latest}{proven} of the last {} proved a gain", studies.iter().filter_map(StudyOutcome::of).count())
}

/// What the latest studies say of their schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StudySignal {
    Drift,
    Promise,
    Quiet,
    /// An execution found nothing new to study.
    Idle,
}

impl StudySignal {
    /// `yields` are newest first.
    pub fn of(yields: &[StudyOutcome]) -> Option<Self> {
        match yields {
            // A first gain, or one that was there last time too, says nothing about how fast the work changes.
            [StudyOutcome::Gain { .. }, StudyOutcome::Gain { adopted: true } | StudyOutcome::Nothing, ..] => {
                Some(Self::Drift)
            }
            [StudyOutcome::Promise, ..] => Some(Self::Promise),
            [StudyOutcome::Nothing, StudyOutcome::Nothing, ..] => Some(Self::Quiet),
            _ => None,
        }
    }

    /// What it does to the interval and to the trials, and why.
    fn effect(self) -> (f64, f64, &'static str) {
        match self {
            Self::Drift => (SOONER, 1.0, "the composition went stale between two studies"),
            Self::Promise => (1.0, MORE, "the last challenger was ahead, but by too little to prove"),
            Self::Quiet => (LATER, FEWER, "two studies in a row found nothing better"),
            Self::Idle => (LATER, 1.0, "nothing had changed since the last study"),
        }
    }
}

/// A value that the loop has moved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Retuned<T> {
    /// What the harness said then. An edit to that wins.
    written: T,
    value: T,
    pub reason: String,
    pub at: Moment,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tuning {
    pub every: Option<Retuned<Span>>,
    pub trials: Option<Retuned<u32>>,
}

/// The values that a harness states.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stated {
    pub every: Option<Span>,
    pub trials: u32,
    pub bounds: Bounds,
}

impl Tuning {
    pub fn every(&self, written: Span, bounds: Bounds) -> Span {
        in_effect(self.every.as_ref(), written, bounds.every)
    }

    pub fn trials(&self, written: u32, bounds: Bounds) -> u32 {
        in_effect(self.trials.as_ref(), written, bounds.trials)
    }

    /// Less what the user has overruled since, by an edit to the value or by taking away its bounds.
    pub fn under(self, Stated { every, trials, bounds }: Stated) -> Self {
        Self {
            every: self.every.filter(|moved| Some(moved.written) == every && bounds.every.is_some()),
            trials: self.trials.filter(|moved| moved.written == trials && bounds.trials.is_some()),
        }
    }

    /// Moves what `sign` and the bounds allow, and gives the reason for each move. `evidence` names the studies.
    pub fn follow(&mut self, sign: StudySignal, evidence: &str, stated: Stated, at: Moment) -> Vec<String> {
        let (interval, budget, why) = sign.effect();
        let (why, Stated { every, trials, bounds }) = (format!("{why} ({evidence})"), stated);
        let more = |trials: u32| (f64::from(trials) * budget).round() as u32;
        let cadence = every.and_then(|written| {
            shift(&mut self.every, ("the interval", written, bounds.every), |now| scaled(now, interval), &why, at)
        });
        cadence
            .into_iter()
            .chain(shift(&mut self.trials, ("the trials", trials, bounds.trials), more, &why, at))
            .collect()
    }
}

fn in_effect<T: Copy + Ord>(moved: Option<&Retuned<T>>, written: T, bounds: Option<[T; 2]>) -> T {
    let Some([least, most]) = bounds else { return written };
    moved.filter(|moved| moved.written == written).map_or(written, |moved| moved.value).clamp(least, most)
}

fn shift<T: Copy + Ord + Display>(
    moved: &mut Option<Retuned<T>>,
    (name, written, bounds): (&str, T, Option<[T; 2]>),
    change: impl Fn(T) -> T,
    why: &str,
    at: Moment,
) -> Option<String> {
    let (before, [least, most]) = (in_effect(moved.as_ref(), written, bounds), bounds?);
    let value = Some(change(before).clamp(least, most)).filter(|value| *value != before)?;
    let reason = format!("{name} went from {before} to {value}, as {why}");
    Some(moved.insert(Retuned { written, value, reason, at }).reason.clone())
}

/// In round units, as a person would write it.
fn scaled(span: Span, factor: f64) -> Span {
    if factor == 1.0 {
        return span;
    }
    let seconds = span.0.as_secs_f64() * factor;
    let unit = [86_400.0, 3600.0, 60.0].into_iter().find(|unit| seconds >= 3.0 * unit).unwrap_or(1.0);
    Span(Duration::from_secs((((seconds / unit).round() * unit) as u64).max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days(days: u64) -> Span {
        Span::seconds(days * 86_400)
    }

    fn stated() -> Stated {
        let bounds = Bounds { every: Some([days(2), days(30)]), trials: Some([50, 400]) };
        Stated { every: Some(days(14)), trials: 200, bounds }
    }

    fn after(signs: &[StudySignal], stated: Stated) -> Tuning {
        let mut tuning = Tuning::default();
        signs.iter().for_each(|sign| drop(tuning.follow(*sign, "", stated, Moment(0))));
        tuning
    }

    #[test]
    fn only_a_gain_that_is_new_since_the_last_study_is_drift() {
        let [adopted, ignored] = [true, false].map(|adopted| StudyOutcome::Gain { adopted });
        assert_eq!(
            [&[adopted][..], &[ignored, ignored], &[adopted, StudyOutcome::Promise]].map(StudySignal::of),
            [None; 3]
        );
        assert_eq!(
            [&[ignored, adopted][..], &[adopted, StudyOutcome::Nothing]].map(StudySignal::of),
            [Some(StudySignal::Drift); 2]
        );
        assert_eq!(StudySignal::of(&[StudyOutcome::Nothing, adopted]), None);
    }

    #[test]
    fn values_move_to_their_bounds_and_no_further() {
        let values = |sign| {
            let (tuning, bounds) = (after(&[sign; 12], stated()), stated().bounds);
            (tuning.every(days(14), bounds), tuning.trials(200, bounds))
        };
        let expected = [(days(2), 200), (days(14), 400), (days(30), 50), (days(30), 200)];
        assert_eq!(
            [StudySignal::Drift, StudySignal::Promise, StudySignal::Quiet, StudySignal::Idle].map(values),
            expected
        );
    }

    #[test]
    fn nothing_moves_without_bounds() {
        assert_eq!(
            after(&[StudySignal::Quiet, StudySignal::Drift], Stated { bounds: Bounds::default(), ..stated() }),
            Tuning::default()
        );
    }

    #[test]
    fn the_users_edits_win_over_what_was_retuned() {
        let (tuning, bounds) = (after(&[StudySignal::Drift], stated()), stated().bounds);
        assert_eq!(tuning.every(days(14), bounds), days(7));
        assert_eq!(tuning.every(days(20), bounds), days(20));
        assert_eq!(tuning.every(days(14), Bounds::default()), days(14));
        assert_eq!(tuning.every(days(14), Bounds { every: Some([days(10), days(30)]), ..bounds }), days(10));
    }
}
