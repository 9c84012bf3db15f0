#!/bin/sh
# Checks exported traces with Harbor's validator and OpenTelemetry's definitions. `install` only installs them.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

# Of all that Harbor depends on, its validator needs pydantic alone.
harbor=harbor==0.25.0
packages="pydantic==2.14.4 opentelemetry-proto==1.46.2"

fetch() {
    micromamba create --quiet --yes --prefix "$tools" --channel conda-forge python=3.12 pip
    # shellcheck disable=SC2086 # one word a package
    "$tools/bin/python" -m pip install --quiet $packages
    "$tools/bin/python" -m pip install --quiet --no-compile --no-deps "$harbor"
}
install_once traces "$harbor $packages"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_TRACE_PYTHON="$tools/bin/python" cargo test --workspace --test trace -- --ignored "$@"
