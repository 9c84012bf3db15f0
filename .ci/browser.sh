#!/bin/sh
# Tests the dashboard in headless Chromium. `install` only installs what that needs. Needs Node 20 or later.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

package=playwright-core@1.64.1

if [ -z "${PIPE_TEST_CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends chromium fonts-dejavu-core
fi
fetch() {
    mkdir -p "$tools"
    npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund "$package"
}
install_once browser "$package"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_CHROMIUM="${PIPE_TEST_CHROMIUM:-$(command -v chromium)}" PIPE_TEST_PLAYWRIGHT="$tools/node_modules/playwright-core" \
    cargo test --workspace --test browser -- --ignored "$@"
