#!/usr/bin/env bash
# Writes hermes-cli/hot-code.ld anew, from a build with symbols. It needs valgrind.
set -euo pipefail
cd "$(dirname "$0")/.."
release=$PWD/target/release
cargo build --release --locked -p hermes-cli -p hermes-bench
cargo rustc --release --locked -p hermes-cli -- -Cstrip=none "-Clink-arg=-Wl,--no-demangle,-Map=$release/hermes.map"
exec {address}< <(exec "$release/hermes-bench" serve)
server=$!
trap 'kill "$server"' EXIT
read -r url <&"$address"
python3 benches/compare/hot_code.py "$release/hermes" "$release/hermes.map" "$release/hermes-bench" "$url"
