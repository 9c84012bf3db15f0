#!/bin/sh
# Stands first on PATH under a program's name, so that `pipe` learns each test's result, and runs the real program.
# Logs go beside its folder. A runner's children get no _PIPE_TEST_RESULTS, so runners that tests start do not count.
program=${0##*/}
bin=${0%/*}
here=${bin%/*}
end=$(printf '\036')

# From the folders after this one, so that two such stand-ins never call each other.
later=":$PATH"
real=$(PATH=${later#*":$bin:"} command -v "$program")

# relay KIND ARGUMENTS: runs the program, and copies its standard output and exit code to a new log.
# A plain `tee` would wait for whatever a test has left running.
relay() {
    kind=$1
    shift
    log=${log:-$(mktemp "$here/$kind.XXXXXX")}
    unset _PIPE_TEST_RESULTS
    { "$real" "$@"; echo "$end$?"; } | while IFS= read -r line; do
        printf '%s\n' "$line" >&8
        case $quiet$line in
        *"$end"[0-9] | *"$end"[0-9][0-9] | *"$end"[0-9][0-9][0-9]) printf %s "${line%"$end"*}"; exit "${line##*"$end"}" ;;
        "quiet:test "*" ... ok" | "quiet:test "*" ... ignored"*) ;;
        *) printf '%s\n' "$line" ;;
        esac
    done 8>>"$log"
}

# Sets `command` and `action` to the first two arguments that are no options.
find_command() {
    command='' action='' skip=''
    for word; do
        case $skip$word in
        skip:*) skip='' ;;
        --color | --config | -C | -Z) skip=skip: ;;
        -* | +*) ;;
        *) [ -z "$command" ] || { action=$word; return; }; command=$word ;;
        esac
    done
}

# Has every target run and every test named. What `-q` would have hidden, `relay` hides.
cargo_test() {
    more=--no-fail-fast
    case " $* " in *" --no-fail-fast "*) more='' ;; esac
    for word; do
        shift
        case $word in
        -q | --quiet | --format=terse) quiet=quiet: ;;
        "$command") set -- "$@" "$word" $more; more='' ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    [ -n "$quiet" ] || { relay cargo "$@"; exit; }
    { { relay cargo "$@" 2>&1 >&9 9>&-; echo "$end$?"; } | while IFS= read -r line; do
        case $line in
        *"$end"[0-9]*) exit "${line##*"$end"}" ;;
        "   Compiling "* | "    Finished "* | "     Running "* | "   Doc-tests "*) ;;
        *) printf '%s\n' "$line" >&2 ;;
        esac
    done; } 9>&1
}

# A tool's settings rank below the project's own, so where that names a report, the report is fetched from there.
cargo_nextest() {
    log=$(mktemp "$here/nextest.XXXXXX")
    printf '[profile.default]\nfail-fast = false\njunit = { path = "%s", store-success-output = true }\n' \
        "$log.xml" >"$log.toml"
    more="--tool-config-file=pipe:$log.toml"
    for word; do
        shift
        set -- "$@" "$word"
        [ "$word" != "$action" ] || { set -- "$@" ${more:+"$more"}; more=''; }
    done
    relay nextest "$@"
    code=$?
    if [ ! -e "$log.xml" ] && manifest=$("$real" locate-project --workspace --message-format plain 2>/dev/null); then
        find "${manifest%/*}/target/nextest" -name '*.xml' -newer "$log.toml" -exec cp {} "$log.xml" \; 2>/dev/null
    fi
    exit $code
}

# `go test` starts each package's test program through `pipe-go-test`, and takes no result from its cache.
go_test() {
    export PIPE_GO_RESULTS="$here" PIPE_GOFLAGS="${GOFLAGS-}"
    GOFLAGS="-count=1 -exec=pipe-go-test $("$real" env GOFLAGS)"
    export GOFLAGS
    relay go "$@"
}

# Has a Go test program name every test in the log, and prints only what it was asked to print.
go_package() {
    GOFLAGS=$PIPE_GOFLAGS
    [ -n "$GOFLAGS" ] || unset GOFLAGS
    log=$(mktemp "$PIPE_GO_RESULTS/package.XXXXXX")
    unset PIPE_GOFLAGS PIPE_GO_RESULTS
    tests=$1
    shift
    case " $* " in
    *" -test.bench="* | *" -test.fuzz="* | *" -test.list="*) rm "$log"; exec "$tests" "$@" ;;
    *" -test.v=test2json "*) show=all ;;
    *" -test.v=true "*) show=tests ;;
    *) show=failures ;;
    esac
    for word; do
        shift
        [ "$word" = -test.v=true ] || set -- "$@" "$word"
    done
    # Since Go 1.20 it can mark its own lines, which tells them from whatever a test prints.
    style=true
    ! LC_ALL=C grep -q test2json "$tests" || style=test2json
    printf '%s\n%s\n' "$PWD" "$*" >"$log"
    "$tests" "-test.v=$style" "$@" >>"$log" 2>&1
    code=$?
    tail -n +3 "$log" | LC_ALL=C awk -v show=$show '
        show == "all" { print; next }
        { gsub(/[\016\017\026]/, "") }
        show == "tests" && /^=== NAME/ { heading = $0 "\n"; next }
        show == "tests" { printf "%s%s\n", (/^    / ? heading : ""), $0; heading = ""; next }
        /^=== (RUN|NAME|CONT|PAUSE)/ { test = $3; next }
        /^ *--- FAIL: / { printf "%s\n%s", $0, logged[$3] }
        /^ *--- (PASS|FAIL|SKIP): / { delete logged[$3]; test = ""; next }
        /^    / && test != "" { logged[test] = logged[test] $0 "\n"; next }
        { print }'
    printf '\n%s\n' "$end$code" >>"$log"
    exit $code
}

quiet='' log=''
[ "$program" != pipe-go-test ] || go_package "$@"
[ -n "$real" ] || { echo "$program: not found" >&2; exit 127; }
[ -n "${_PIPE_TEST_RESULTS-}" ] || exec "$real" "$@"
find_command "$@"
case $program:$command:$action in
cargo:test:* | cargo:t:*) cargo_test "$@" ;;
cargo:nextest:run | cargo:nextest:r) cargo_nextest "$@" ;;
go:test:*) go_test "$@" ;;
cargo:* | go:*) exec "$real" "$@" ;;
# The command has set the variable that loads the reporter, which is put back.
node:*)
    case ${NODE_OPTIONS-} in *"$here"*) ;; *) export NODE_OPTIONS="${NODE_OPTIONS-} --require \"$here/preload.cjs\"" ;; esac
    exec "$real" "$@"
    ;;
*)
    case ${PYTHONPATH-} in "$here"*) ;; *) export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}" ;; esac
    exec "$real" "$@"
    ;;
esac
