#!/bin/sh
# Kills pipe, fills its disks and makes its folders read-only. Needs Linux with ptrace and user namespaces, and
# util-linux. Nothing is installed. FAULTS_SEED=N chooses other moments for the 200 kills.
set -eu
cd "$(dirname "$0")/.."

[ "${1:-}" != install ] || exit 0

cargo test --workspace --test faults -- --ignored "$@"
