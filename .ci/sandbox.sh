#!/bin/sh
# Tests the sandbox's guards, and real package managers inside it: with namespaces and with them forbidden, as this
# user and as an ordinary one. `install` only installs the tools. Needs Linux with user namespaces, util-linux,
# iproute2, procps, curl, Python 3, Node with Corepack, and a JDK.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

python="poetry==2.5.3 pre-commit==4.7.0"

fetch() {
    python3 -m venv "$tools"
    # shellcheck disable=SC2086 # one word a package
    "$tools/bin/pip" install --quiet $python
}
install_once sandbox "$python"
# For uv, Go and Gradle.
sh .ci/runners.sh install
[ "${1:-}" != install ] || exit 0

cat >"$tools/as-user" <<'SCRIPT'
#!/bin/sh
exec unshare --map-user=1000 --map-group=1000 "$@"
SCRIPT
# The one namespace that is left goes to becoming that user.
cat >"$tools/forbidden" <<'SCRIPT'
#!/bin/sh
exec unshare --map-root-user sh -c 'echo 1 >/proc/sys/user/max_user_namespaces && exec "$@"' - "${0%/*}/as-user" "$@"
SCRIPT
chmod +x "$tools/as-user" "$tools/forbidden"

# check RUNNER MECHANISM FILTER...
check() {
    runner=$1 mechanism=$2
    shift 2
    PIPE_TEST_TOOLS="${tools%/*}" PIPE_TEST_MECHANISM=$mechanism \
        cargo test --workspace --test sandbox --config "target.'cfg(unix)'.runner=['$runner']" -- --include-ignored "$@"
}
check env namespaces --skip tools::
check "$tools/as-user" namespaces --skip hosts::
check "$tools/forbidden" landlock --skip hosts::
