#!/bin/sh
# Tests the `api` agent with the official MCP filesystem server, and with llama.cpp's server and a small real model.
# `install` only installs them. Needs Node 20 or later.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

package=@modelcontextprotocol/server-filesystem@2026.8.31

fetch() {
    mkdir -p "$tools"
    npm install --prefix "$tools" --ignore-scripts --no-audit --no-fund "$package"
}
install_once mcp "$package"
mcp="$tools"

llama=9222
converter="gguf==0.19.0 huggingface_hub==2.8.0 safetensors==0.8.0"

fetch() {
    python3 -m venv "$tools/python"
    # shellcheck disable=SC2086 # one word a package
    "$tools/python/bin/pip" install --quiet $converter
    "$tools/python/bin/python" -B tests/llama/convert.py "$tools/model.gguf"
    micromamba create --quiet --yes --prefix "$tools/server" --channel conda-forge "llama.cpp=$llama=cpu*"
}
install_once llama "$llama $converter"
[ "${1:-}" != install ] || exit 0

PIPE_TEST_MCP_SERVER="$mcp/node_modules/.bin/mcp-server-filesystem" PIPE_TEST_LLAMA="$tools" \
    cargo test --workspace --test api_agent -- --ignored "$@"
