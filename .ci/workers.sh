#!/bin/sh
# Lints and tests the feature `temporal`, with a real Temporal server and a real S3 server. `install` only installs them.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

packages="temporalio-cli=1.7.0 seaweedfs=4.18"

fetch() {
    # shellcheck disable=SC2086 # one word a package
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge $packages
}
install_once workers "$packages"
[ "${1:-}" != install ] || exit 0

# Clippy compiles the workspace's own crates here, since `cargo clippy` would go through all dependencies once more.
# No test here needs the local model, so this is also the check of a build without it.
RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings PIPE_TEST_SERVERS="$tools/bin" \
    cargo test --workspace --no-default-features --features temporal --test workers -- --include-ignored --test-threads 4 "$@"
