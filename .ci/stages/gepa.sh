# shellcheck shell=bash
# Our optimiser beside PyPI's gepa on simulated models. It counts metric calls, so the build is a debug one.

python_env gepa gepa==0.1.4
GEPA_PYTHON=$CI_CACHE/gepa/bin/python \
  cargo nextest run --workspace --all-features --locked --run-ignored only --no-capture -E 'test(peer::full_)'
