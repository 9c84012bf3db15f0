#!/bin/sh
# Checks that the Rust code compiles for macOS. Nothing is linked or run. `install` only installs the toolchain.
set -eu
cd "$(dirname "$0")/.."
. .ci/tools

rust=1.96.0
target=aarch64-apple-darwin

fetch() {
    micromamba create --quiet --yes --no-deps --prefix "$tools" --channel conda-forge \
        "rust=$rust" "rust-std-x86_64-unknown-linux-gnu=$rust" "rust-std-$target=$rust"
}
install_once macos "$rust"
[ "${1:-}" != install ] || exit 0

# There is no macOS SDK here, and a check needs no object code, so the dependencies' C becomes empty archives.
cat >"$tools/no-ar" <<'SCRIPT'
#!/bin/sh
for word in "$@"; do
    case $word in *.a) echo '!<arch>' >"$word" ;; esac
done
SCRIPT
chmod +x "$tools/no-ar"

PATH="$tools/bin:$PATH" CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin="$tools/no-ar" SDKROOT=/ \
    cargo check --workspace --target "$target" --target-dir "$tools/target"
