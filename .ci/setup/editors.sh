# shellcheck shell=bash
# The official ACP SDK for Python, which plays the editor.

python_env acp agent-client-protocol==1.2.0
export HERMES_TEST_ACP_PYTHON=$CI_CACHE/acp/bin/python
