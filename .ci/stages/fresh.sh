# shellcheck shell=bash
# Runs the README's first block of commands as written, as a newcomer would: in a fresh clone of the
# committed tree, with an empty home, and so with no cache, key, model or test data.

fresh=$(mktemp -d)
at_exit "rm -rf '$fresh'"
git clone -q . "$fresh/hermes"
mkdir "$fresh/home"
awk '/^```sh/ { inside = 1; next } inside && /^```/ { exit } inside' "$fresh/hermes/README.md" >"$fresh/commands"
grep -q '^cargo ' "$fresh/commands"
(
  cd "$fresh/hermes" || exit
  export RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup} HOME=$fresh/home
  unset "${!HERMES_@}" "${!XDG_@}" CARGO_HOME CARGO_TARGET_DIR {ANTHROPIC,OPENAI,GEMINI,OPENROUTER}_API_KEY
  while read -r command; do stage "$command" bash -c "$command" </dev/null; done <"$fresh/commands"
)
