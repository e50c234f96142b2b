# shellcheck shell=bash
# The official SDKs that vouch for the fakes of the hosted memory services.

python_env memory-sdks --no-compile honcho-ai==2.7.0 mem0ai==2.2.1 supermemory==5.0.1 hindsight-client==1.1.0
export HERMES_TEST_MEMORY_SDKS=$CI_CACHE/memory-sdks/bin/python
# Without numpy the original's Holographic stores no vectors, so it borrows the SDKs' copy.
HERMES_TEST_NUMPY=$("$HERMES_TEST_MEMORY_SDKS" -c 'import site; print(site.getsitepackages()[0])')
export HERMES_TEST_NUMPY
