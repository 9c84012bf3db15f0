#!/bin/sh
# Tests `pipe init` and `pipe tasks mine` on Python and JavaScript projects. Needs Python 3 and Node, and installs nothing.
set -eu
cd "$(dirname "$0")/.."

[ "${1:-}" != install ] || exit 0

cargo test --workspace --test init --test mine -- --ignored "$@"
