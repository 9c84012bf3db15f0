//! Where the marks of a chart go. Places are percentages of the plot, so the SVG takes any width with text unscaled.

use pipe_engine::time::Moment;
use pipe_host::text::{self, dollars, percent};
use serde::Serialize;

use super::findings::Study;
use super::overview::{Figures, Overview, Period};

/// A gain below this is drawn at the edge: one wide interval would flatten the rest.
const LEAST_GAIN: f64 = -1.0;

/// One measure over time.
#[derive(Debug, Serialize)]
pub struct Trend {
    name: &'static str,
    meaning: &'static str,
    /// Over all the runs.
    figure: Option<String>,
    /// The value at the top of the plot. That at the bottom is 0.
    top: String,
    points: Vec<Point>,
    promotions: Vec<(usize, f64)>,
}

#[derive(Debug, Serialize)]
struct Point {
    x: f64,
    y: f64,
    /// The top and bottom of its interval.
    whisker: Option<[f64; 2]>,
    label: String,
    runs: usize,
    from: Moment,
}

struct Measure {
    name: &'static str,
    meaning: &'static str,
    value: fn(&Figures) -> Option<f64>,
    show: fn(f64) -> String,
    /// It is a rate: it has an interval, and its plot ends at 1.
    is_rate: bool,
}

const fn time(name: &'static str, meaning: &'static str, value: fn(&Figures) -> Option<f64>) -> Measure {
    Measure { name, meaning, value, show: text::seconds, is_rate: false }
}

const MEASURES: [Measure; 5] = [
    Measure {
        name: "Pass rate",
        meaning: "verified of judged",
        value: |all| all.pass_rate,
        show: percent,
        is_rate: true,
    },
    Measure { name: "Cost", meaning: "mean per run", value: |all| all.cost_per_run_usd, show: dollars, is_rate: false },
    time("TTQ", "median time to question", |all| all.ttq_s),
    time("TTA", "median time to answer", |all| all.tta_s),
    time("TTU", "median time to understand", |all| all.ttu_s),
];

pub fn trends(overview: &Overview) -> Vec<Trend> {
    MEASURES.iter().map(|measure| measure.trend(overview)).collect()
}

impl Measure {
    fn trend(&self, overview: &Overview) -> Trend {
        let periods = &overview.periods;
        let highest = periods.iter().filter_map(|period| (self.value)(&period.figures)).fold(0.0, f64::max);
        let top = if self.is_rate { 1.0 } else { round_up(highest) };
        let (x, y) = (|place: f64| 100.0 * place / periods.len() as f64, |value: f64| 100.0 * (1.0 - value / top));
        let point = |(place, Period { figures, from, .. }): (usize, &Period)| {
            let value = (self.value)(figures)?;
            let whisker = figures.interval.filter(|_| self.is_rate).map(|(low, high)| [y(high), y(low)]);
            let (label, runs, from) = ((self.show)(value), figures.runs, *from);
            Some(Point { x: x(place as f64 + 0.5), y: y(value), whisker, label, runs, from })
        };
        let promotions = overview.findings.promotions.iter().enumerate().filter_map(|(earlier, promotion)| {
            let before = periods.iter().filter(|period| period.generation <= earlier).count();
            (before > 0).then(|| (promotion.generation, x(before as f64)))
        });
        Trend {
            name: self.name,
            meaning: self.meaning,
            figure: (self.value)(&overview.figures).map(self.show),
            top: (self.show)(top),
            points: periods.iter().enumerate().filter_map(point).collect(),
            promotions: promotions.collect(),
        }
    }
}

/// The least round number that is at least `value`, and above 0.
fn round_up(value: f64) -> f64 {
    let unit = 10_f64.powf(value.max(0.01).log10().floor());
    [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0]
        .map(|step| step * unit)
        .into_iter()
        .find(|top| *top >= value)
        .unwrap_or(10.0 * unit)
}

/// A study's effects on one scale, and then its held-out gain.
#[derive(Debug, Serialize)]
pub struct ForestPlot {
    zero: f64,
    /// The low end, the estimate and the high end.
    effects: Vec<[f64; 3]>,
    holdout: Option<[f64; 3]>,
}

pub fn forest(study: &Study) -> ForestPlot {
    let three = |gain: f64, [low, high]: [f64; 2]| [low, gain, high].map(|gain| gain.clamp(LEAST_GAIN, 1.0));
    let effects: Vec<[f64; 3]> = study.effects.iter().map(|effect| three(effect.gain, effect.interval)).collect();
    let holdout = study.holdout.as_ref().map(|holdout| three(holdout.gain, holdout.interval));
    let gains = || effects.iter().chain(&holdout).flatten().copied();
    let (low, high) = (gains().fold(-0.1, f64::min), gains().fold(0.1, f64::max));
    let place = |gain: f64| 3.0 + 94.0 * (gain - low) / (high - low);
    ForestPlot {
        zero: place(0.0),
        effects: effects.iter().map(|gains| gains.map(place)).collect(),
        holdout: holdout.map(|gains| gains.map(place)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plot_ends_at_a_round_number_above_its_points() {
        assert_eq!([0.0, 1.0, 41.2, 95.0, 1200.0].map(round_up), [0.01, 1.0, 60.0, 100.0, 1500.0]);
    }
}
