# shellcheck shell=bash
# The original, for tests that check that it opens what we write. Tests run it inside `unshare -n`.

python_env original hermes-agent==0.19.0
export HERMES_ORIGINAL_PYTHON=$CI_CACHE/original/bin/python
