# shellcheck shell=bash
# Kills the real binary at 200 points of a turn, and resumes it each time.

cargo nextest run --workspace --all-features --run-ignored only --no-capture -E 'test(crash::full_)'
