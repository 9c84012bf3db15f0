//! Regret of the recommendation after so many trials, four in flight: `cargo bench --bench regret -- [SEEDS]`.

mod landscape;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use landscape::{Landscape, SHAPES, Shape};

const BUDGETS: [usize; 4] = [50, 150, 200, 300];

fn regrets(shape: Shape, seed: u64) -> [f64; BUDGETS.len()] {
    let landscape = Landscape::new(shape, seed);
    BUDGETS.map(|budget| {
        let (mut search, mut rng) = (landscape::search(budget, seed), ChaCha8Rng::seed_from_u64(!seed));
        landscape::advance(&mut search, budget, |trial| landscape.run(trial, &mut rng));
        landscape.regret(search.recommend().candidate.levels())
    })
}

fn main() {
    let seeds: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(20).max(1);
    println!("mean regret and its standard error on {seeds} landscapes of each shape (0: the best, 1: the incumbent)");
    println!("{:10}{}", "trials", BUDGETS.map(|budget| format!("{budget:>13}")).concat());
    for shape in SHAPES {
        let runs: Vec<_> = (0..seeds).map(|seed| regrets(shape, seed)).collect();
        print!("{:10}", shape.name);
        for column in 0..BUDGETS.len() {
            let mean = runs.iter().map(|run| run[column]).sum::<f64>() / seeds as f64;
            let error = runs.iter().map(|run| (run[column] - mean).powi(2)).sum::<f64>().sqrt() / seeds as f64;
            print!("{mean:>7.2} ±{error:.2}");
        }
        println!();
    }
}
