#!/bin/sh
# Installs Assize outside the checkout, from its packages and from a git URL, and runs the demo with
# each. Both are debug builds in the usual target directory, so that few dependencies are built again.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install() {
    name=$1
    shift
    cargo install --quiet --debug --root "$scratch/$name" --target-dir "$checkout/target" "$@"
    mkdir "$scratch/$name/home"
}

try() {
    env -i PATH="$scratch/$1/bin:$PATH" HOME="$scratch/$1/home" \
        assize demo --dir "$scratch/$1/demo" >"$scratch/$1/said"
    grep 'ended as merged' "$scratch/$1/said"
}

cargo package --quiet --workspace --locked --no-verify --allow-dirty --target-dir "$scratch/made"
cd "$scratch"
mkdir sources
# The packaged libraries stand in for the registry's, while every other version stays as locked.
echo '[patch.crates-io]' >patch.toml
for package in made/package/*.crate; do
    crate=$(basename "${package%-[0-9]*}")
    mkdir "sources/$crate"
    tar -xzf "$package" -C "sources/$crate" --strip-components 1
    test -s "sources/$crate/LICENSE"
    [ "$crate" = assize ] || echo "$crate.path = '$scratch/sources/$crate'" >>patch.toml
done
install packaged --offline --path sources/assize --config patch.toml
rm -r sources
try packaged

# A repository of its own, because the checkout may be shallow.
git init --quiet repository
git -C "$checkout" archive HEAD | tar -x -C repository
git -C repository add --all
git -C repository -c user.name=CI -c user.email=ci@example.invalid commit --quiet -m Assize
install cloned --locked --git "file://$scratch/repository" assize
try cloned
