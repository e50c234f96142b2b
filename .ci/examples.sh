# shellcheck shell=bash
# Runs the examples that no other stage does, those that need a model on the real Ollama server.

examples_home=$(mktemp -d)
at_exit "rm -rf '$examples_home'"
# `evolve` makes some thirty requests, and any of them may set the small model repeating itself.
cat >"$examples_home/config.yaml" <<YAML
model:
  provider: ollama
  base_url: "$REAL_OLLAMA_URL"
  default: "$REAL_MODEL"
  context_length: 8192
  max_tokens: 256
YAML

run_example() { HERMES_HOME=$examples_home timeout --verbose 300 "target/debug/examples/$1"; }

channel_answers_a_guest() {
  printf 'eve: Let me in.\nbo: Say hello.\n' | run_example custom_channel | grep '^to bo: '
}

cargo build -q --workspace --all-features --locked --examples
for example in custom_env custom_store learning memory_only own_loop skills_only support_bot; do
  echo "--- $example"
  run_example "$example"
done
for example in custom_tool evolve hooks streaming subagents typed_output; do
  echo "--- $example"
  three_tries run_example "$example"
done
echo "--- custom_channel"
three_tries channel_answers_a_guest
