# shellcheck shell=bash
# Recall on LoCoMo, with and without embeddings. It fails below the targets.

HERMES_MODEL_CACHE=${HERMES_MODEL_CACHE:-$CI_CACHE/models} cargo bench --locked --features embeddings --bench recall
