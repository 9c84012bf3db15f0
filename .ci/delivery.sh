#!/bin/sh
# Tests pull requests with the real `gh`, against a stand-in for GitHub on loopback. `install` only installs it.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

fetch() {
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge "gh=2"
}
install_once gh 2
[ "${1:-}" != install ] || exit 0

PIPE_TEST_GH="$tools/bin" cargo test --workspace --test deliver -- --ignored "$@"
