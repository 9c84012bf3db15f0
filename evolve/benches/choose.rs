//! The time to choose a trial after 2,000 of them: `cargo bench --bench choose`. Fails at 50 ms.

#[expect(dead_code, reason = "regret is not measured here")]
mod landscape;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use landscape::{Landscape, SHAPES};

const HISTORY: usize = 2000;
const CHOICES: usize = 100;
const LIMIT: Duration = Duration::from_millis(50);

fn main() -> ExitCode {
    let (landscape, mut rng) = (Landscape::new(SHAPES[0], 0), ChaCha8Rng::seed_from_u64(0));
    let mut search = landscape::search(HISTORY + CHOICES, 0);
    // A second search hears the same trials without choosing any, so that its first choice is that of a resume.
    landscape::advance(&mut landscape::search(HISTORY, 0), HISTORY, |trial| {
        let observation = landscape.run(trial, &mut rng);
        search.tell(observation.clone()).expect("both searches have the same space");
        observation
    });
    let mut times = [(); CHOICES].map(|()| {
        let start = Instant::now();
        landscape::advance(&mut search, 1, |trial| landscape.run(trial, &mut rng));
        start.elapsed()
    });
    let first = times[0];
    times.sort();
    let (median, slowest) = (times[CHOICES / 2], times[CHOICES - 1]);
    println!("after {HISTORY} trials: median {median:.1?}, first after a resume {first:.1?}, slowest {slowest:.1?}");
    if median.max(first) < LIMIT { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
