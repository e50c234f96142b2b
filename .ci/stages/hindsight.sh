# shellcheck shell=bash
# The conformance suite for memory providers, against a real Hindsight.

conda_env pgvector postgresql pgvector
python_env hindsight --no-compile hindsight-api-slim==1.1.0
# shellcheck source=.ci/memory/stage.sh
source .ci/memory/stage.sh hindsight
