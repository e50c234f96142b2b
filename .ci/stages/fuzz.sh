# shellcheck shell=bash
# Runs libFuzzer on each target of fuzz/, or those in FUZZ_TARGETS, for FUZZ_SECONDS each.
# An input that fails is left in target/fuzz/found. Mend the fault, and move it to fuzz/cases.

apt_install g++
host=$(rustc --print host-tuple)
coverage=(level=4 inline-8bit-counters pc-table trace-compares)
# Naming the target keeps these flags away from build scripts and macros.
RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}" \
  CARGO_PROFILE_DEV_OPT_LEVEL=1 cargo build --locked -p hermes-fuzz --examples --target "$host"

# Every input of some targets is written and synced, so their files are kept in memory.
scratch=$(mktemp -d -p /dev/shm)
at_exit "rm -rf '$scratch'"

fuzz() {
  local log=target/fuzz/$1.log
  mkdir -p "target/fuzz/corpus/$1" target/fuzz/found
  if FUZZ_TARGET=$1 TMPDIR=$scratch "target/$host/debug/examples/fuzz" \
    -max_total_time="${FUZZ_SECONDS:-300}" -max_len=4096 -timeout=10 -dict=fuzz/words.dict \
    -artifact_prefix="target/fuzz/found/$1-" "target/fuzz/corpus/$1" "fuzz/cases/$1" 2>"$log"; then
    echo "$1: $(tail -n 1 "$log")"
  else
    echo "$1 failed:"
    tail -n 30 "$log"
    return 1
  fi
}
export -f fuzz
export host scratch
# shellcheck disable=SC2016
xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$0"' <<<"${FUZZ_TARGETS:-$(ls fuzz/cases)}"
