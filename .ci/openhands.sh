#!/bin/sh
# Installs the pinned OpenHands Agent Server in target/parts/openhands, with uv or micromamba.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/target/parts/openhands

if cmp -s .ci/openhands.txt "$prefix/installed.txt"; then
    exit 0
fi
rm -rf "$prefix"
if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge python=3.12 uv
    PATH=$prefix/bin:$PATH
else
    uv venv --python 3.12 "$prefix"
fi
uv pip install --quiet --python "$prefix/bin/python" --requirement .ci/openhands.txt
cp .ci/openhands.txt "$prefix/installed.txt"
