# shellcheck shell=bash
# 200 users write at once while the gateway is killed 10 times.

cargo nextest run --workspace --all-features --run-ignored only --no-capture -E 'test(gateway::soak::full_)'
