# shellcheck shell=bash
# Each feature of each crate compiles with no other.

for manifest in hermes-*/Cargo.toml; do
  for feature in $(sed -n '/^\[features]/,/^$/s/^\([a-z][a-z0-9-]*\) = .*/\1/p' "$manifest" | xargs); do
    echo "--- ${manifest%/*}: $feature"
    cargo clippy --locked -q -p "${manifest%/*}" --no-default-features --features "$feature" -- -D warnings
  done
done
