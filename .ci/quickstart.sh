# shellcheck shell=bash
# The quickstart, at temperature 0, on the real servers and on the embedded model.
# Sourced after .ci/setup/model-servers.sh.

# quickstart_with CONFIG: runs it with that config.yaml, and none of the caller's keys.
quickstart_with() {
  local home
  home=$(mktemp -d)
  at_exit "rm -rf '$home'"
  echo "$1" >"$home/config.yaml"
  three_tries env -i "PATH=$PATH" "HOME=$home" "HERMES_HOME=$home" \
    "HERMES_MODEL_CACHE=$HERMES_MODEL_CACHE" timeout --verbose 300 "$quickstart_program"
}

cargo build --locked --workspace --all-features --example quickstart
quickstart_program=${CARGO_TARGET_DIR:-target}/debug/examples/quickstart

quickstart_with "model: {provider: custom, base_url: '$REAL_LLAMACPP_URL/v1', default: $REAL_MODEL}"
quickstart_with "model: {provider: ollama, base_url: '$REAL_OLLAMA_URL', default: $REAL_MODEL}"
quickstart_with ""
