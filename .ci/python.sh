#!/bin/sh
# Lints all Python, and checks the types of all but the tests. `install` only installs the tools.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

packages="ruff==0.17.8 mypy==2.5.0"

fetch() {
    python3 -m venv "$tools"
    # shellcheck disable=SC2086 # one word a package
    "$tools/bin/pip" install --quiet $packages
}
install_once python "$packages"
[ "${1:-}" != install ] || exit 0

"$tools/bin/ruff" check .
"$tools/bin/ruff" format --check .
# A folder at a time, as the scripts are no package and their names can repeat.
for folder in $(git ls-files '*.py' | grep -v '/test_[^/]*$' | xargs -n 1 dirname | sort -u); do
    find "$folder" -maxdepth 1 -name '*.py' ! -name 'test_*' -print0 |
        xargs -0 "$tools/bin/mypy" --strict --ignore-missing-imports --cache-dir "$tools/cache"
done
