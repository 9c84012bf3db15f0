//! Synthetic harnesses whose true fitness is known: nine switches, four three-level settings and 40 tasks.

use std::collections::VecDeque;
use std::f64::consts::PI;

use pipe_evolve::search::{Factor, Objective, Observation, Problem, Search, Space, Trial};
use rand::rngs::ChaCha8Rng;
use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use statrs::function::erf::erfc;

const SWITCHES: usize = 9;
const SETTINGS: usize = 4;
const TASKS: usize = 40;
const ATTEMPTS: u32 = 3;
/// A trial fails if it spends more, and a failure counts as twice this.
const CAP: f64 = 1800.0;
const NOISE: f64 = 0.4;

/// The name and make-up of a family of landscapes.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    mains: usize,
    pairs: usize,
    strength: f64,
    /// Four switches must match a pattern, whose parts alone are small losses.
    needle: bool,
    /// Each switch acts differently on each task.
    per_task: bool,
    /// Pairs act when their switches differ, rather than when both are on.
    exclusive: bool,
    /// The spread of the tasks' logits, and what a retry loses against a first attempt.
    hardness: f64,
    retry_loss: f64,
}

const SPARSE: Shape = Shape {
    name: "sparse",
    mains: 4,
    pairs: 3,
    strength: 1.0,
    needle: false,
    per_task: false,
    exclusive: false,
    hardness: 1.5,
    retry_loss: 0.0,
};

pub const SHAPES: [Shape; 6] = [
    SPARSE,
    Shape { name: "needle", mains: 2, pairs: 10, strength: 0.6, needle: true, ..SPARSE },
    Shape { name: "pertask", per_task: true, ..SPARSE },
    Shape { name: "dense", mains: 9, pairs: 12, strength: 0.6, ..SPARSE },
    Shape { name: "exclusive", mains: 2, pairs: 5, exclusive: true, ..SPARSE },
    Shape { name: "stubborn", strength: 2.0, per_task: true, hardness: 3.5, retry_loss: 2.0, ..SPARSE },
];

type Effect = Box<dyn Fn(&[usize]) -> f64>;

/// An attempt's logit or log cost: a part that all tasks share, and each task's level and response to the switches.
struct Surface {
    shared: Vec<Effect>,
    tasks: Vec<(f64, [f64; SWITCHES])>,
}

fn normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

impl Surface {
    fn new(shape: Shape, scale: f64, levels: &[f64], rng: &mut ChaCha8Rng) -> Self {
        let width = scale * shape.strength;
        let mut shared: Vec<Effect> = Vec::new();
        for switch in sample(rng, SWITCHES, shape.mains) {
            let size = width * normal(rng);
            shared.push(Box::new(move |x| size * x[switch] as f64));
        }
        for _ in 0..shape.pairs {
            let (pair, size) = (sample(rng, SWITCHES, 2).into_vec(), 0.8 * width * normal(rng));
            let on = if shape.exclusive { 1 } else { 2 };
            shared.push(Box::new(move |x| size * f64::from(x[pair[0]] + x[pair[1]] == on)));
        }
        for setting in sample(rng, SETTINGS, 2) {
            let (peak, slope) = (rng.random_range(0..3usize), normal(rng).abs());
            let values =
                [0, 1, 2].map(|level| if setting < 2 { -slope * peak.abs_diff(level) as f64 } else { normal(rng) });
            let mean = values.iter().sum::<f64>() / 3.0;
            shared.push(Box::new(move |x| 0.5 * width * (values[x[SWITCHES + setting]] - mean) * x[setting] as f64));
        }
        let spread = if shape.per_task { scale } else { 0.0 };
        Self {
            shared,
            tasks: levels.iter().map(|&level| (level, [(); SWITCHES].map(|()| spread * normal(rng)))).collect(),
        }
    }

    fn by_task(&self, x: &[usize]) -> Vec<f64> {
        let shared: f64 = self.shared.iter().map(|effect| effect(x)).sum();
        let own = |slopes: &[f64]| slopes.iter().zip(x).map(|(slope, &on)| slope * on as f64).sum::<f64>();
        self.tasks.iter().map(|(level, slopes)| shared + level + own(slopes)).collect()
    }
}

pub struct Landscape {
    shape: Shape,
    logit: Surface,
    log_cost: Surface,
    /// The fitness of the incumbent and of the best candidate.
    range: (f64, f64),
}

impl Landscape {
    /// Drawn again until a gain of 20% exists.
    pub fn new(shape: Shape, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(shape.name.bytes().map(u64::from).sum());
        loop {
            let mut landscape = Self::draw(shape, &mut rng);
            let best = candidates().map(|x| landscape.fitness(&x)).fold(f64::INFINITY, f64::min);
            landscape.range = (landscape.fitness(&[0; SWITCHES + SETTINGS]), best);
            if best - landscape.range.0 < 0.8f64.ln() {
                return landscape;
            }
        }
    }

    fn draw(shape: Shape, rng: &mut ChaCha8Rng) -> Self {
        let hardness = [(); TASKS].map(|()| normal(rng));
        let costs = hardness.map(|hardness| 150f64.ln() + 0.4 * hardness + 0.55 * normal(rng));
        let mut logit = Surface::new(shape, 0.5, &hardness.map(|hardness| -shape.hardness * hardness), rng);
        let mut log_cost = Surface::new(shape, -0.15, &costs, rng);
        if shape.needle {
            let chosen = sample(rng, SWITCHES, 4).into_vec();
            for (surface, hit, part) in [(&mut logit, 1.2, -0.1), (&mut log_cost, -0.25, 0.03)] {
                let chosen = chosen.clone();
                surface.shared.push(Box::new(move |x| {
                    let parts = x[chosen[0]] + x[chosen[1]] + x[chosen[2]];
                    hit * f64::from(parts == 3 && x[chosen[3]] == 0) + part * parts as f64
                }));
            }
        }
        Self { shape, logit, log_cost, range: (0.0, 0.0) }
    }

    fn chance(&self, logit: f64, attempt: u32) -> f64 {
        1.0 / (1.0 + (self.shape.retry_loss * f64::from(attempt > 1) - logit).exp())
    }

    /// The mean of log(loss / failure penalty), with the noise and the cap integrated out.
    fn fitness(&self, x: &[usize]) -> f64 {
        let mut total = 0.0;
        for (logit, log_cost) in self.logit.by_task(x).into_iter().zip(self.log_cost.by_task(x)) {
            let mut reached = 1.0;
            for attempt in 1..=ATTEMPTS {
                let mean = log_cost + f64::from(attempt).ln();
                let (z, chance) = ((CAP.ln() - mean) / NOISE, self.chance(logit, attempt));
                let mut saved = mean - (2.0 * CAP).ln();
                if z < 4.0 {
                    saved = saved * erfc(-z / 2f64.sqrt()) / 2.0 - NOISE * (-z * z / 2.0).exp() / (2.0 * PI).sqrt();
                }
                total += reached * chance * saved;
                reached *= 1.0 - chance;
            }
        }
        total / TASKS as f64
    }

    /// 0 for the best candidate and 1 for the incumbent.
    pub fn regret(&self, x: &[usize]) -> f64 {
        (self.fitness(x) - self.range.1) / (self.range.0 - self.range.1)
    }

    pub fn run(&self, Trial { candidate, task }: Trial, rng: &mut ChaCha8Rng) -> Observation {
        let logit = self.logit.by_task(candidate.levels())[task];
        let cost = (self.log_cost.by_task(candidate.levels())[task] + NOISE * normal(rng)).exp();
        let passing = (1..=ATTEMPTS).find(|&n| rng.random_bool(self.chance(logit, n)) && f64::from(n) * cost <= CAP);
        let attempts = passing.unwrap_or(ATTEMPTS);
        Observation { candidate, task, passed: passing.is_some(), attempts, spent: f64::from(attempts) * cost }
    }
}

fn candidates() -> impl Iterator<Item = [usize; SWITCHES + SETTINGS]> {
    let every = (0..(1 << SWITCHES) * 3usize.pow(SETTINGS as u32)).map(|code| {
        std::array::from_fn(|factor| match factor.checked_sub(SWITCHES) {
            None => code >> factor & 1,
            Some(setting) => (code >> SWITCHES) / 3usize.pow(setting as u32) % 3,
        })
    });
    every.filter(|x| (0..SETTINGS).all(|setting| x[setting] == 1 || x[SWITCHES + setting] == 0))
}

pub fn search(budget: usize, seed: u64) -> Search {
    let switches = (0..SWITCHES).map(|index| Factor::switch(format!("switch {index}"), false));
    let settings = (0..SETTINGS).map(|index| Factor::ordered(format!("setting {index}"), 3, 0).when(index, [1]));
    let space = Space::new(switches.chain(settings).collect()).expect("the factors are sound");
    let problem = Problem::new(space, Objective::Spend { failure_penalty: 2.0 * CAP }, TASKS);
    Search::new(problem.expect("the problem is sound").with_attempts(|_| ATTEMPTS), budget, seed)
}

/// Runs this many trials, four at a time.
pub fn advance(search: &mut Search, trials: usize, mut run: impl FnMut(Trial) -> Observation) {
    let mut flying = VecDeque::new();
    for index in 0..trials + 3 {
        if index < trials {
            flying.extend(search.ask());
        }
        if index >= 3
            && let Some(trial) = flying.pop_front()
        {
            search.tell(run(trial)).expect("the trial was asked for");
        }
    }
}
