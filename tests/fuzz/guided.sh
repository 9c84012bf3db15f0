#!/bin/sh
# Coverage-guided fuzzing: sh tests/fuzz/guided.sh SECONDS [TARGET...], with SECONDS for each target (default: all).
# Needs Linux and libFuzzer: Debian's libclang-rt-dev, or LIBFUZZER=/path/to/libclang_rt.fuzzer-ARCH.a.
# Corpora, logs and failing inputs go to target/fuzz.
set -eu

# Cargo calls this script in place of rustc for this workspace's crates, so that no dependency is built again.
if [ -n "${FUZZ_WRAPPING:-}" ]; then
    exec "$@" --cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares -Cdebug-assertions -Cstrip=none \
        -Clink-arg="$LIBFUZZER" -Clink-arg=-lstdc++ -Clink-arg=-lgcc
fi

cd "$(dirname "$0")/../.."
seconds=${1:?how many seconds for each target?}
shift
LIBFUZZER=${LIBFUZZER:-$(find /usr/lib/llvm-* -name "libclang_rt.fuzzer-$(uname -m).a" | head -n 1)}
export LIBFUZZER="${LIBFUZZER:?install libclang-rt-dev}"

fuzzer=$(FUZZ_WRAPPING=1 RUSTC_WORKSPACE_WRAPPER="$PWD/tests/fuzz/guided.sh" CARGO_INCREMENTAL=0 \
    cargo test --workspace --test fuzz --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\/fuzz-[^"]*\)".*/\1/p')
: "${fuzzer:?the build failed}"

status=0
for target in ${*:-$("$fuzzer")}; do
    place=target/fuzz/$target
    mkdir -p "$place"
    # The stack is that of a worker thread.
    FUZZ_TARGET=$target FUZZ_CORPUS=$place prlimit --stack=2097152 "$fuzzer" "$place" -max_total_time="$seconds" \
        -max_len=8192 -timeout=10 -rss_limit_mb=1024 -print_final_stats=1 -artifact_prefix="$place." 2>"$place.log" ||
        { status=1 && echo "$target FAILED: see $place.log"; }
    echo "$target: $(sed -n 's/^stat::number_of_executed_units: *//p' "$place.log") inputs"
done
exit $status
