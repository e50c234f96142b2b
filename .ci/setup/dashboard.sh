# shellcheck shell=bash
# Chromium and its driver for the dashboard's test, and the type check of the dashboard's scripts.

apt_install chromium
npm ci --silent --no-audit --no-fund --prefix hermes-cli/tests/browser
hermes-cli/tests/browser/node_modules/.bin/tsc --project hermes-cli/tests/browser
