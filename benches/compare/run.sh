#!/usr/bin/env bash
# Starts the model server and the comparison in a network namespace that has only loopback.
# usage: run.sh SUITE [arguments of benches/compare]
set -euo pipefail
if [[ ${1:-} != --inside ]]; then exec unshare -n "$0" --inside "$@"; fi
suite=$2
shift 2
ip link set lo up
exec {address}< <(exec "$suite" serve)
server=$!
trap 'kill "$server"' EXIT
read -r url <&"$address"
python3 "$(dirname "$0")" --server "$url" --suite-path "$suite" "$@"
