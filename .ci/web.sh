#!/bin/sh
# Installs the browser of the conformance tier. Then checks the format, the lints and the types of the
# web board's page, with pinned tools that npm puts in target/parts/web. `--write` formats it.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/target/parts/web
packages='eslint@10.17.0 @eslint/js@10.0.1 globals@17.15.1 prettier@3.10.3 typescript@7.1.2'

if ! { command -v chromium && command -v chromedriver; } >/dev/null; then
    apt-get update -qq
    apt-get install -qq -y --no-install-recommends chromium chromium-driver
fi

if [ "$(cat "$prefix/installed.txt" 2>/dev/null)" != "$packages" ]; then
    rm -rf "$prefix"
    mkdir -p "$prefix"
    echo "$packages" |
        xargs npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel error
    echo "$packages" >"$prefix/installed.txt"
fi

export NODE_PATH="$prefix/node_modules" PATH="$prefix/node_modules/.bin:$PATH"
cd cli/web
prettier --log-level warn --print-width 100 "${1:---check}" .
eslint --max-warnings 0 page
tsc --project .
