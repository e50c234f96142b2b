# shellcheck shell=bash
# Our speed and memory beside the original's and rig's. Run it on an idle machine with 6 GB of disk.
# COMPARISONS names a subset, such as "turns library". The chart is written to target/benchmarks.svg.

# shellcheck source=.ci/setup/original.sh
source .ci/setup/original.sh
apt_install iproute2 time valgrind

cargo build --release --locked -p hermes-cli -p hermes-bench
cp Cargo.lock benches/peers/hermes/
for peer in hermes rig; do
  cargo build --release --manifest-path "benches/peers/$peer/Cargo.toml" --target-dir "target/peers/$peer"
done
cargo tree --manifest-path benches/peers/rig/Cargo.toml --depth 1 | grep ' rig v'

scratch=$(mktemp -d)
at_exit "rm -rf '$scratch'"
read -ra comparisons <<<"${COMPARISONS:-}"
benches/compare/run.sh "$PWD/target/release/hermes-bench" "${comparisons[@]}" --scratch "$scratch" --chart target/benchmarks.svg \
  --hermes "$PWD/target/release/hermes" --original "$CI_CACHE/original/bin" \
  --library-turn "$PWD/target/peers/hermes/release/hermes-turn" --rig-turn "$PWD/target/peers/rig/release/rig-turn"
