# shellcheck shell=bash
# OpenAI's official SDKs and schemathesis, which are run against the API.

python_env api-clients openai==3.76.1 schemathesis==4.32.5 hypothesis==6.179.0
export HERMES_TEST_API_CLIENTS=$CI_CACHE/api-clients/bin
npm ci --silent --no-audit --no-fund --prefix hermes-cli/tests/api
hermes-cli/tests/api/node_modules/.bin/tsc --project hermes-cli/tests/api
