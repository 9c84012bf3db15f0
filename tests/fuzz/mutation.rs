//! Seeded mutation, with no guide but the samples.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::Target;

const ROUNDS: usize = 200;
/// A piece is repeated to this size now and then, which finds deep recursion. libFuzzer would not.
const STRETCHED_BYTES: usize = 100_000;
const AWKWARD: [&str; 16] = [
    "\u{feff}",
    "\r\n",
    "\r",
    "\n",
    "\0",
    "é",
    "İ",
    "𝄞",
    "\u{a0}",
    "\"",
    "\\",
    "-1",
    "1e999",
    "null",
    "18446744073709551615",
    "9223372036854775807",
];

pub fn run(target: &Target) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    let (samples, mut random) = ((target.samples)(), ChaCha8Rng::seed_from_u64(1));
    let mutants = (0..rounds).map(|_| mutant(&samples, &mut random));
    for input in samples.iter().cloned().chain(mutants) {
        assert!(std::panic::catch_unwind(|| (target.check)(&input)).is_ok(), "on {}", shown(&input));
    }
}

fn shown(input: &[u8]) -> String {
    format!("{:?}", pipe_host::text::excerpt(&String::from_utf8_lossy(input), 2000))
}

fn mutant(samples: &[Vec<u8>], random: &mut ChaCha8Rng) -> Vec<u8> {
    let piece = |of: &[u8], random: &mut ChaCha8Rng| {
        let (start, longest) = (random.random_range(0..=of.len()), *[2, 8, 60].choose(random).unwrap());
        start..of.len().min(start + random.random_range(1..=longest))
    };
    let mut input = samples.choose(random).unwrap().clone();
    for _ in 0..random.random_range(1..=3) {
        let (place, other) = (piece(&input, random), samples.choose(random).unwrap());
        let (place, new) = match random.random_range(0..6) {
            0 => (place, Vec::new()),
            1 => (place, vec![random.random()]),
            2 => (place, AWKWARD.choose(random).unwrap().as_bytes().to_vec()),
            3 => (place.start..place.start, AWKWARD.choose(random).unwrap().as_bytes().to_vec()),
            4 => (place, other[piece(other, random)].to_vec()),
            _ => (place.start..place.start, other[piece(other, random)].to_vec()),
        };
        input.splice(place, new);
    }
    if random.random_ratio(1, 50) {
        let place = piece(&input, random);
        let stretched = input[place.clone()].repeat(STRETCHED_BYTES / place.len().max(1));
        input.splice(place, stretched);
    }
    input
}
