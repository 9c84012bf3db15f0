#!/bin/sh
# Tests a person's prompt on a pseudo-terminal, and the manual's custom block. Both need python3 and nothing installed.
set -eu
cd "$(dirname "$0")/.."

[ "${1:-}" != install ] || exit 0

cargo test --workspace --test govern --test library -- --ignored "$@"
