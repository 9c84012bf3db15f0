#!/bin/sh
# Tests `pipe` on projects set up by pip, uv, npm, Cargo and Git LFS. `install` only fetches the tools.
# Needs Python 3, Node and micromamba.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

uv=uv==0.13.15
wheels="pytest==9.2.0 setuptools==84.2.1 hatchling==1.33.0 editables==0.6 colorama==0.4.6"
wheels="$wheels hatch-vcs==0.5.0 setuptools-scm==10.3.4"
lfs=git-lfs=3.7.1

fetch() {
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet "$uv"
    # The tests install from these alone, with no network.
    # shellcheck disable=SC2086
    "$tools/bin/pip" download --quiet --dest "$tools/wheels" $wheels
    micromamba create --quiet --yes --no-deps --prefix "$tools/lfs" --channel conda-forge "$lfs"
}
install_once projects "$uv $wheels $lfs"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_PYTHON_TOOLS="$tools" cargo test --workspace --test projects -- --ignored "$@"
