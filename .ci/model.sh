#!/bin/sh
# Tests the SQL example with the real default model, which is downloaded into the Hugging Face cache on first use.
set -eu
cd "$(dirname "$0")/.."
[ "${1:-}" != install ] || exit 0

python3 -B -m unittest discover --quiet examples/sql
# One thread for the model: its threads wait for each other by spinning, which a busy machine makes slow.
RAYON_NUM_THREADS="${RAYON_NUM_THREADS:-1}" cargo test --workspace --test local_model -- --ignored --test-threads 1 "$@"
