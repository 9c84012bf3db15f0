//! The project's parsers, on input that nobody wrote. Each target must end, not panic, and keep its invariants.
//!
//! `cargo test` gives each a few hundred seeded mutations of its samples, or `FUZZ_ROUNDS` of them.
//! `sh tests/fuzz/guided.sh` hands the same targets to libFuzzer.
#![allow(clippy::unwrap_used, reason = "a test may panic")]
#![allow(unexpected_cfgs, reason = "guided.sh sets `fuzzing`")]
#![cfg_attr(fuzzing, no_main)]

mod files;
mod findings;
#[cfg(fuzzing)]
mod guided;
mod harness;
mod mutation;
mod outputs;
mod sources;

use std::path::Path;

pub struct Target {
    /// Valid inputs, from which the others are made.
    samples: fn() -> Vec<Vec<u8>>,
    check: fn(&[u8]),
}

macro_rules! targets {
    ($($module:ident: $($name:ident $target:ident),*;)*) => {
        $($(
            #[test]
            fn $name() {
                mutation::run(&$module::$target);
            }
        )*)*

        #[cfg(fuzzing)]
        const TARGETS: &[(&str, Target)] = &[$($((stringify!($name), $module::$target),)*)*];
    };
}

targets! {
    harness: yaml YAML, harness HARNESS, overrides OVERRIDES, template TEMPLATE, schedule SCHEDULE, span SPAN,
        scripts SCRIPTS;
    files: text TEXT, tasks TASKS, patch PATCH, patterns PATTERNS, manifests MANIFESTS, markdown MARKDOWN;
    sources: inline_tests INLINE_TESTS, imports IMPORTS;
    outputs: junit JUNIT, verdicts VERDICTS, git_log GIT_LOG, streams STREAMS, traces TRACES;
}

fn texts(samples: &[&str]) -> Vec<Vec<u8>> {
    samples.iter().map(|sample| sample.as_bytes().to_vec()).collect()
}

/// The files in a folder of this repository whose names end so.
fn files_in(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.to_string_lossy().ends_with(ending));
    paths.sort();
    assert!(!paths.is_empty(), "no sample in {}", folder.display());
    paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
}

/// One input as `N`, with `§` between them. Those that it lacks are empty.
fn parts<const N: usize>(input: &[u8]) -> [String; N] {
    let input = String::from_utf8_lossy(input);
    let mut parts = input.splitn(N, '§');
    [(); N].map(|()| parts.next().unwrap_or_default().to_owned())
}
