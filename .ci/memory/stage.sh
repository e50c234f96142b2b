# shellcheck shell=bash
# source stage.sh SERVER: runs that server's test beside it. The test is built first, since there
# is no network and no cargo home where it runs.

apt_install iproute2 jq
memory_tests=$(cargo test --workspace --all-features --test it --no-run --message-format json |
  jq -r 'select(.executable and .profile.test and (.manifest_path | contains("/hermes-memory/"))) | .executable')
# A filter that matches nothing would pass.
[[ $("$memory_tests" --list --ignored "full_$1_") == *": test"* ]]
.ci/memory/with-server.sh "$1" "$memory_tests" --ignored "full_$1_"
