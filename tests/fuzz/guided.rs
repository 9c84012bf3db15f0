//! What libFuzzer calls. `FUZZ_TARGET` names the target, and `FUZZ_CORPUS` the folder for its samples.
#![allow(unsafe_code, reason = "libFuzzer is called through C")]

use std::sync::LazyLock;

use crate::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let Some((_, target)) = TARGETS.iter().find(|(name, _)| *name == wanted) else {
        TARGETS.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(i32::from(!wanted.is_empty()));
    };
    target
});

#[unsafe(no_mangle)]
extern "C" fn LLVMFuzzerInitialize() -> i32 {
    for (number, sample) in (TARGET.samples)().iter().enumerate() {
        std::fs::write(format!("{}/sample-{number}", std::env::var("FUZZ_CORPUS").unwrap()), sample).unwrap();
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(input: *const u8, length: usize) -> i32 {
    // SAFETY: libFuzzer lends that many bytes for the call.
    (TARGET.check)(unsafe { std::slice::from_raw_parts(input, length) });
    0
}
