#!/bin/sh
# Tests the presets and `acp` with the real agent CLIs, against the mock provider. `install` only installs them.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

node=24.16.0
packages="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5"

fetch() {
    mkdir -p "$tools"
    micromamba create --quiet --yes --prefix "$tools/node" --channel conda-forge "nodejs=$node"
    # shellcheck disable=SC2086 # one word a package
    PATH="$tools/node/bin:$PATH" npm install --prefix "$tools" --no-audit --no-fund $packages
}
install_once agents "$node $packages"
[ "${1:-}" != install ] || exit 0

# The tests start these copies by their absolute paths, and never look for an agent on PATH.
PIPE_TEST_AGENTS="$tools" cargo test --workspace --test cli_agents -- --ignored --test-threads 2 "$@"
