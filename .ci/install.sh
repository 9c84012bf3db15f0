#!/bin/sh
# Installs pipe from git and from its packages, and runs the README's example with each, outside the checkout.
# Both are debug builds that share the checkout's built dependencies.
set -eu
cd "$(dirname "$0")/.."
[ "${1:-}" != install ] || exit 0

checkout=$PWD
target=${CARGO_TARGET_DIR:-$checkout/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIPE_CACHE_DIR="$scratch/cache" RAYON_NUM_THREADS="${RAYON_NUM_THREADS:-1}"

# install_and_use NAME SOURCE...
install_and_use() {
    name=$1
    shift
    cargo install --quiet --debug --target-dir "$target" --root "$scratch/$name" "$@"
    rm -rf "$scratch/packages"
    (
        cd "$scratch/$name"
        PATH="$PWD/bin:$PATH"
        pipe example sql
        pipe -C sql run --rng-seed 1 "How many customers live in Paris?"
        echo '{extends: autonomous, agent: local, blocks: {seed: {file: "builtin:seeds/taxonomy.md"}}}' >harness.yaml
        pipe check >/dev/null
        pipe completions bash | bash -n
    )
}

# A repository of the files as they are now, committed or not. Its place is fixed, since cargo keeps a clone for each URL.
repository=$target/ci-tools/install.git
rm -rf "$repository"
git init --quiet --bare "$repository"
git --git-dir "$repository" --work-tree . add --all
git --git-dir "$repository" --work-tree . -c user.name=ci -c user.email=ci@example.invalid commit --quiet --message Files
install_and_use from-git --locked --git "file://$repository"

cargo package --quiet --workspace --no-verify --allow-dirty --target-dir "$scratch/packed"
mkdir "$scratch/packages"
set --
for package in "$scratch"/packed/package/*.crate; do
    # With today's times, or cargo could take what it built from older packages for up to date.
    tar -xmzf "$package" -C "$scratch/packages"
    folder=$scratch/packages/$(basename "$package" .crate)
    test -s "$folder/LICENSE"
    name=$(basename "${folder%-*}")
    case $name in
        pipe-harness) set -- "$@" --path "$folder" ;;
        *) set -- "$@" --config "patch.crates-io.$name.path=\"$folder\"" ;;
    esac
done
install_and_use from-packages --locked "$@"
