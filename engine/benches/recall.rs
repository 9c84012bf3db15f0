//! Recall must take at most twice as long with 100,000 remembered runs as with 1,000.

use std::process::ExitCode;
use std::time::Instant;

use pipe_engine::memory::{Draft, Memory, Writer, recall};
use pipe_engine::record::Record;
use pipe_engine::summary::median;
use pipe_host::{Context, Result};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const SIZES: [usize; 2] = [1000, 100_000];
const QUERIES: usize = 300;
const VOCABULARY: f64 = 20_000.0;
const MOST: f64 = 2.0;

/// Three words that every text has, and nine whose frequencies follow Zipf's law.
fn text(rng: &mut StdRng) -> String {
    let words: Vec<String> = (0..9).map(|_| format!("w{}", VOCABULARY.powf(rng.random()) as u32)).collect();
    format!("the test fails {}", words.join(" "))
}

fn main() -> Result<ExitCode> {
    let (mut rng, mut records) = (StdRng::seed_from_u64(1), Vec::new());
    for size in SIZES {
        let folder = tempfile::tempdir().doing("make a folder")?;
        let record = Record::open(folder.path())?;
        let writer = Writer::person(&record, "benchmark", "filled it");
        for number in 0..size {
            let cue = text(&mut rng);
            writer.put(Draft { cue: cue.clone(), ..Draft::new("block", "case", number.to_string(), cue) })?;
        }
        records.push((record, Vec::new(), folder));
    }
    // In turns, so that the machine's load falls on both alike.
    for query in (0..QUERIES).map(|_| text(&mut rng)) {
        for (record, times, _) in &mut records {
            let began = Instant::now();
            assert!(!recall(Memory::live(record), "block", "case", &query)?.is_empty());
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
    }
    let [small, large] = [0, 1].map(|size| median(records[size].1.iter().copied()).unwrap_or(f64::NAN));
    println!(
        "recall: {small:.2} ms with 1,000, {large:.2} ms with 100,000: {:.2} times (at most {MOST})",
        large / small
    );
    Ok(if large / small <= MOST { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
