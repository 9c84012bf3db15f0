#!/bin/sh
# Tests the phoenix example with the real default model, which is downloaded into the Hugging Face cache on first use.
set -eu
cd "$(dirname "$0")/.."
[ "${1:-}" != install ] || exit 0

# One thread for the model: its threads wait for each other by spinning, which a busy machine makes slow.
RAYON_NUM_THREADS="${RAYON_NUM_THREADS:-1}" cargo test --workspace --test phoenix -- --ignored "$@"
