#!/bin/sh
# Tests the `api` agent with the official MCP filesystem server. `install` only installs it. Needs Node 20 or later.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

package=@modelcontextprotocol/server-filesystem@2026.8.31

fetch() {
    mkdir -p "$tools"
    npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund "$package"
}
install_once mcp "$package"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_MCP_SERVER="$tools/node_modules/.bin/mcp-server-filesystem" \
    cargo test --workspace --test api_agent -- --ignored "$@"
