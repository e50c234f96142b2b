#!/usr/bin/env bash
# Usage: package.sh BINARY TARGET FOLDER
# Writes the release archive for TARGET, and its checksum, into FOLDER. install.sh reads both.
set -euo pipefail

binary=$1 archive=hermes-$2.tar.gz folder=$3
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$folder"
tar -cf - -C "$(dirname "$binary")" hermes -C "$root" LICENSE-APACHE LICENSE-MIT | gzip "-${GZIP_LEVEL:-9}" >"$folder/$archive"

cd "$folder"
if command -v sha256sum >/dev/null; then sha256sum "$archive"; else shasum -a 256 "$archive"; fi >"$archive.sha256"
