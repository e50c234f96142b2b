# shellcheck shell=bash
# Three gateways serve 1,000 sessions from PostgreSQL under faults, and its recall with embeddings.

conda_env compose docker-compose
POSTGRES_PASSWORD=x API_SERVER_KEY=y "$CI_CACHE/compose/bin/docker-compose" config --quiet

source .ci/setup/postgres.sh
HERMES_MODEL_CACHE=${HERMES_MODEL_CACHE:-$CI_CACHE/models} cargo test --workspace --all-features --locked --test it -- \
  --ignored --nocapture full_replicas full_recall_on_postgres
