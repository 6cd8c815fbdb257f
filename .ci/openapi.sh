#!/bin/sh
# Puts GitHub's pinned OpenAPI description in target/parts/openapi, with npm.
set -eu
cd "$(dirname "$0")/.."
version=24.0.0
directory=target/parts/openapi

if [ "$(cat "$directory/installed.txt" 2>/dev/null)" = "$version" ]; then
    exit 0
fi
rm -rf "$directory"
mkdir -p "$directory"
cd "$directory"
# The package describes every edition of GitHub, and only one file of it is needed.
archive=$(npm pack --silent "@octokit/openapi@$version")
tar -xzf "$archive" --strip-components 2 package/generated/api.github.com.json
rm "$archive"
echo "$version" >installed.txt
