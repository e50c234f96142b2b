# shellcheck shell=bash
# The official Python SDK, on which the MCP tests' server is written.

python_env mcp mcp==2.4.1
export HERMES_TEST_MCP_PYTHON=$CI_CACHE/mcp/bin/python
