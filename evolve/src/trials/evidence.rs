//! What the pairs of a comparison show. Jobs store it, so a field can be added, with a default, and none removed.

use pipe_host::text::{self, count, percent};
use serde::{Deserialize, Serialize};

use crate::settings::Objective;
use crate::stats::{ComparisonVerdict, Design, Noise, Pair, Saving, SequentialTest};

/// A lead that chance would match less often than this is promising.
const PROMISING: f64 = 0.25;

/// What one run took, or the mean of several. `None` is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures<T> {
    pub cost_usd: Option<T>,
    pub seconds: Option<T>,
    pub tokens: Option<T>,
}

impl Objective {
    /// What a run spent of it. Seconds for [`Self::Pass`].
    pub(crate) fn of(self, measures: Measures<f64>) -> Option<f64> {
        match self {
            Self::Time | Self::Pass => measures.seconds,
            Self::Cost => measures.cost_usd,
            Self::Tokens => measures.tokens,
        }
    }
}

impl<T: Copy> Measures<T> {
    pub fn from_fn(each: impl FnMut(usize) -> Option<T>) -> Self {
        let [cost_usd, seconds, tokens] = std::array::from_fn(each);
        Self { cost_usd, seconds, tokens }
    }

    pub fn all(&self) -> [Option<T>; 3] {
        [self.cost_usd, self.seconds, self.tokens]
    }
}

/// One side of a pair.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SideResult {
    pub run: String,
    pub passed: bool,
    /// Seconds, dollars or tokens, as the objective has it. Seconds for `pass`.
    pub spent: f64,
    #[serde(flatten)]
    pub measures: Measures<f64>,
    /// It ended in an error twice, and the other side did not.
    #[serde(default)]
    pub error: bool,
}

/// Two trials of one task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairResult {
    pub task: Option<String>,
    /// Pairs of one unit count together.
    pub unit: String,
    pub incumbent: SideResult,
    pub challenger: SideResult,
}

impl PairResult {
    pub fn sides(&self) -> [&SideResult; 2] {
        [&self.incumbent, &self.challenger]
    }
}

/// One side's means for a run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SideFigures {
    pub passed: f64,
    #[serde(flatten)]
    pub measures: Measures<f64>,
    /// How many of its trials ended in an error.
    pub errors: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sides {
    pub incumbent: SideFigures,
    pub challenger: SideFigures,
}

/// Passes, money, time and tokens, each apart.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    pub sides: Sides,
    /// Of the challenger's pass rate less the incumbent's.
    pub pass_interval: [f64; 2],
    pub savings: Measures<Saving>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairedEvidence {
    pub pairs: usize,
    /// The tasks or groups among them.
    pub groups: usize,
    /// The share of the incumbent's spend that the challenger saves on a typical task, or of its failures.
    pub gain: f64,
    /// It allows for the early stopping.
    pub interval: [f64; 2],
    /// Against "the challenger is no better".
    pub p: f64,
    /// Against "the challenger is no worse".
    pub p_worse: f64,
    pub alpha: f64,
    pub pass_incumbent: f64,
    pub pass_challenger: f64,
    /// The pairs, each on a task of its own, that would prove a difference of this size four times in five.
    pub pairs_needed: Option<usize>,
    /// Format 1 has none.
    #[serde(flatten)]
    pub breakdown: Option<Breakdown>,
}

impl PairedEvidence {
    /// `test` has seen `pairs`, which are `results` as it takes them. `None` without pairs.
    pub(super) fn of(
        test: &SequentialTest,
        design: &Design,
        pairs: &[Pair],
        results: &[PairResult],
        errors: [usize; 2],
    ) -> Option<Self> {
        results.first()?;
        let figures = |side: usize| {
            let of_side = || results.iter().map(move |result| result.sides()[side]);
            SideFigures {
                passed: mean(of_side().map(|it| f64::from(it.passed))).unwrap_or(0.0),
                measures: Measures::from_fn(|kind| mean(of_side().filter_map(|it| it.measures.all()[kind]))),
                errors: errors[side],
            }
        };
        let sides = Sides { incumbent: figures(0), challenger: figures(1) };
        let savings = Measures::from_fn(|kind| {
            let both = |result: &PairResult| {
                Some([result.incumbent.measures.all()[kind]?, result.challenger.measures.all()[kind]?])
            };
            test.saving_of(pairs.iter().zip(results).filter_map(|(pair, result)| Some((pair.group, both(result)?))))
        });
        let Saving { gain, interval } = test.saving();
        let [p, p_worse] = test.p_values();
        let (noise, points) = (Noise::of(pairs), sides.challenger.passed - sides.incumbent.passed);
        // A loss is as hard to prove as the gain that undoes it.
        let mirrored = noise.pairs_needed(design, 1.0 - 1.0 / (1.0 - gain), -points).filter(|_| design.both_ways);
        Some(Self {
            pairs: results.len(),
            groups: test.groups(),
            gain,
            interval,
            p,
            p_worse,
            alpha: design.alpha,
            pass_incumbent: sides.incumbent.passed,
            pass_challenger: sides.challenger.passed,
            pairs_needed: noise.pairs_needed(design, gain, points).into_iter().chain(mirrored).min(),
            breakdown: Some(Breakdown { sides, pass_interval: test.pass_interval(), savings }),
        })
    }

    /// Whether a challenger that was not proven is far enough ahead to be worth a closer look.
    pub(crate) fn is_promising(&self) -> bool {
        self.p <= PROMISING && self.pairs_needed.is_some()
    }

    /// Such as "passed 38 of 50 against 36, and saved 25% of the cost".
    pub fn summary(&self, objective: Objective) -> String {
        let [before, after] =
            [self.pass_incumbent, self.pass_challenger].map(|rate| (rate * self.pairs as f64).round());
        let spend = match (objective.noun(), percent(self.gain.abs())) {
            _ if objective == Objective::Pass => String::new(),
            (noun, _) if self.gain.abs() < 0.005 => format!(", with the same {noun}"),
            (noun, share) if self.gain > 0.0 => format!(", and saved {share} of the {noun}"),
            (noun, share) => format!(", and added {share} to the {noun}"),
        };
        format!("passed {after} of {} against {before}{spend}", self.pairs)
    }

    /// Why the test has given `verdict`, as the end of a sentence.
    pub fn grounds(&self, verdict: ComparisonVerdict, max_pass_drop: f64) -> String {
        let p = self.p.min(self.p_worse);
        let chance = format!("p = {p:.digits$}", digits = (1.0 - p.log10().floor()).clamp(2.0, 9.0) as usize);
        let drop = format!("{:.0} points (evolve.max_pass_drop)", 100.0 * max_pass_drop);
        match verdict {
            ComparisonVerdict::Better | ComparisonVerdict::Worse => {
                format!("which chance would hardly give ({chance})")
            }
            ComparisonVerdict::Same => format!("which rules out a difference in passes of {drop}"),
            _ if p <= self.alpha => {
                format!("but {} cannot rule out a drop in passes of {drop}", count(self.groups, "task"))
            }
            _ => "which may be chance".into(),
        }
    }

    /// What more evidence would take.
    pub fn needed(&self) -> Option<String> {
        let (needed, had) = (self.pairs_needed.filter(|needed| *needed > self.groups)?, count(self.groups, "task"));
        Some(format!(
            "Proving a difference of this size takes about {needed} pairs, each on a task of its own; these had {had}."
        ))
    }
}

impl Breakdown {
    /// For each measure that is known: its name, the incumbent's, the challenger's, the change and its interval.
    pub fn rows(&self) -> Vec<[String; 5]> {
        let Sides { incumbent, challenger } = self.sides;
        let points = |difference: f64| format!("{:+}", (100.0 * difference).round() + 0.0);
        let [low, high] = self.pass_interval.map(points);
        let difference = format!("{} points", points(challenger.passed - incumbent.passed));
        let mut rows = vec![[
            "passes".into(),
            percent(incumbent.passed),
            percent(challenger.passed),
            difference,
            format!("{low} to {high}"),
        ]];
        let whole: fn(f64) -> String = |tokens| format!("{tokens:.0}");
        let shown = [("cost", text::dollars as fn(f64) -> String), ("time", text::seconds), ("tokens", whole)];
        rows.extend(shown.into_iter().enumerate().filter_map(|(kind, (name, show))| {
            let Saving { gain, interval: [low, high] } = self.savings.all()[kind]?;
            let [before, after] = [incumbent, challenger].map(|side| side.measures.all()[kind].map(show));
            Some([
                name.into(),
                before?,
                after?,
                text::gain(-gain),
                format!("{} to {}", text::gain(-high), text::gain(-low)),
            ])
        }));
        rows.push([
            "errors".into(),
            incumbent.errors.to_string(),
            challenger.errors.to_string(),
            String::new(),
            String::new(),
        ]);
        rows
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
