#!/bin/sh
# Lints and type-checks the benchmarks, with the Python and the uv that openhands.sh has provided.
set -eu
cd "$(dirname "$0")/.."
PATH=$PWD/target/parts/openhands/bin:$PATH
export RUFF_CACHE_DIR="$PWD/target/ruff" MYPY_CACHE_DIR="$PWD/target/mypy"

uv tool run --quiet ruff@0.17.8 format --check benches/peers
uv tool run --quiet ruff@0.17.8 check benches/peers
uv tool run --quiet mypy@2.5.0 --strict benches/peers
