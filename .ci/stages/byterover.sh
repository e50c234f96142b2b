# shellcheck shell=bash
# The conformance suite for memory providers, against a real ByteRover.

if ! installed_from byterover 3.14.0; then
  npm install --silent --no-audit --no-fund --prefix "$CI_CACHE/byterover" byterover-cli@3.14.0
  echo 3.14.0 >"$CI_CACHE/byterover/.installed"
fi
# shellcheck source=.ci/memory/stage.sh
source .ci/memory/stage.sh byterover
