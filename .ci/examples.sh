# shellcheck shell=bash
# Runs the examples that no other stage does, those that need a model on the real Ollama server.

examples_home=$(mktemp -d)
at_exit "rm -rf '$examples_home'"
printf 'model: {provider: ollama, base_url: "%s", default: "%s", context_length: 8192}\n' \
  "$REAL_OLLAMA_URL" "$REAL_MODEL" >"$examples_home/config.yaml"

cargo build -q --workspace --all-features --locked --examples
for example in custom_env custom_store custom_tool evolve hooks learning memory_only own_loop skills_only streaming \
  subagents support_bot typed_output; do
  echo "--- $example"
  HERMES_HOME=$examples_home timeout 300 "target/debug/examples/$example"
done
echo "--- custom_channel"
printf 'eve: Let me in.\nbo: Say hello.\n' |
  HERMES_HOME=$examples_home timeout 300 target/debug/examples/custom_channel | grep '^to bo: '
