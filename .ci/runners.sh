#!/bin/sh
# Reads each test's result from the real test runners. `install` only installs them.
# Needs Python 3, Node 20 or later, make, a JDK and cargo-nextest.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

python="pytest==9.2.0 pytest-xdist==3.9.0 tox==4.71.1 uv==0.13.15"
node="jest@30.5.2 vitest@4.1.12 mocha@12.0.3 prettier@3.10.3"
conda="go=1.26.3 gradle=9.3.1"
debian="maven junit4 libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java"

# shellcheck disable=SC2086 # one word a package
if ! dpkg -s $debian >/dev/null 2>&1; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $debian
fi
# shellcheck disable=SC2086
fetch() {
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet $python
    npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund $node
    micromamba create --quiet --yes --no-deps --prefix "$tools/conda" --channel conda-forge $conda
}
install_once runners "$python $node $conda"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_RUNNERS="$tools" cargo test --workspace --test runners -- --ignored "$@"
