# shellcheck shell=bash
# The conformance suite for memory providers, against a real OpenViking.

python_env openviking --no-compile openviking==0.5.2
# shellcheck source=.ci/memory/stage.sh
source .ci/memory/stage.sh openviking
