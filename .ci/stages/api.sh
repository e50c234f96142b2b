# shellcheck shell=bash
# Every phase of schemathesis against the API of the real binary.

cargo nextest run --workspace --all-features --run-ignored only --no-capture -E 'test(/^api::full_/)'
