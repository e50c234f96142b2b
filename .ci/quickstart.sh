# shellcheck shell=bash
# The quickstart, at temperature 0, on the real servers and on the embedded model.
# Sourced after .ci/setup/model-servers.sh.

# quickstart_with CONFIG: at most three tries with that config.yaml, and none of the caller's keys.
quickstart_with() {
  local home try
  home=$(mktemp -d)
  at_exit "rm -rf '$home'"
  echo "$1" >"$home/config.yaml"
  for try in 1 2 3; do
    env -i "PATH=$PATH" "HOME=$home" "HERMES_HOME=$home" "HERMES_MODEL_CACHE=$HERMES_MODEL_CACHE" \
      "$quickstart_program" && return
    echo "quickstart: try $try of 3 failed" >&2
  done
  return 1
}

cargo build --locked --workspace --all-features --example quickstart
quickstart_program=${CARGO_TARGET_DIR:-target}/debug/examples/quickstart

quickstart_with "model: {provider: custom, base_url: '$REAL_LLAMACPP_URL/v1', default: $REAL_MODEL}"
quickstart_with "model: {provider: ollama, base_url: '$REAL_OLLAMA_URL', default: $REAL_MODEL}"
quickstart_with ""
