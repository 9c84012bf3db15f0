#!/bin/sh
# Tests `pipe` on projects set up by pip, uv and npm. `install` only fetches the Python tools. Needs Python 3 and Node.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

uv=uv==0.13.15
wheels="pytest==9.2.0 setuptools==84.2.1 hatchling==1.33.0 editables==0.6 colorama==0.4.6"

fetch() {
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet "$uv"
    # The tests install from these alone, with no network.
    # shellcheck disable=SC2086
    "$tools/bin/pip" download --quiet --dest "$tools/wheels" $wheels
}
install_once projects "$uv $wheels"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_PYTHON_TOOLS="$tools" cargo test --workspace --test projects -- --ignored "$@"
