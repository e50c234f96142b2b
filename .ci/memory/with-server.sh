#!/usr/bin/env bash
# with-server.sh hindsight|openviking|byterover COMMAND...
#
# Runs COMMAND beside a real, empty memory server. Both are in new namespaces that have only
# loopback, so no telemetry or update check leaves, and every process ends with COMMAND.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${CI_CACHE:-$HOME/.cache/hermes-ci}

if [[ $1 != --inside ]]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  unshare --net --pid --fork --kill-child --mount-proc "$0" --inside "$work" "$@" && exit
  tail -n 30 "$work"/*.log >&2
  exit 1
fi
work=$2 server=$3
shift 3
ip link set lo up
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY all_proxy XDG_{CONFIG,DATA,STATE,CACHE}_HOME
model=http://127.0.0.1:8900/v1
python3 "$here/model.py" 8900 >"$work/model.log" 2>&1 &

wait_for() {
  curl -fs -o /dev/null --retry 400 --retry-delay 1 --retry-all-errors "$1"
}
wait_for "$model/models"
export HOME=$work

case $server in
hindsight)
  # PostgreSQL refuses to run as root.
  postgres() { unshare --map-user=1000 --map-group=1000 "$cache/pgvector/bin/$1" "${@:2}"; }
  postgres initdb -D "$work/data" -U hindsight -A trust -E UTF8 --no-sync >"$work/postgres.log" 2>&1
  postgres pg_ctl -D "$work/data" -w -o "-k '' -c fsync=off" start >>"$work/postgres.log" 2>&1
  HINDSIGHT_API_DATABASE_URL=postgresql://hindsight@127.0.0.1:5432/postgres \
    HINDSIGHT_API_LLM_PROVIDER=mock HINDSIGHT_API_RERANKER_PROVIDER=rrf \
    HINDSIGHT_API_EMBEDDINGS_PROVIDER=openai HINDSIGHT_API_EMBEDDINGS_OPENAI_BASE_URL=$model \
    HINDSIGHT_API_EMBEDDINGS_OPENAI_API_KEY=none HINDSIGHT_API_EMBEDDINGS_OPENAI_MODEL=copy \
    LITELLM_LOCAL_MODEL_COST_MAP=True \
    "$cache/hindsight/bin/hindsight-api" --host 127.0.0.1 --port 8888 >"$work/server.log" 2>&1 &
  export HERMES_TEST_HINDSIGHT_URL=http://127.0.0.1:8888
  wait_for "$HERMES_TEST_HINDSIGHT_URL/health"
  ;;
openviking)
  endpoint="\"provider\": \"openai\", \"model\": \"copy\", \"api_key\": \"none\", \"api_base\": \"$model\""
  cat >"$work/ov.conf" <<JSON
{"storage": {"workspace": "$work/data"}, "vlm": {$endpoint},
 "embedding": {"dense": {$endpoint, "dimension": 384, "input": "text"}}}
JSON
  LITELLM_LOCAL_MODEL_COST_MAP=True "$cache/openviking/bin/openviking-server" \
    --config "$work/ov.conf" --host 127.0.0.1 --port 1933 >"$work/server.log" 2>&1 &
  export HERMES_TEST_OPENVIKING_URL=http://127.0.0.1:1933
  wait_for "$HERMES_TEST_OPENVIKING_URL/health"
  ;;
byterover)
  # Its daemon does not start until it has asked its sign-in service for its routes.
  export BRV_IAM_BASE_URL=${model%/v1} BRV_DISABLE_AUTOUPDATE=1 NO_UPDATE_NOTIFIER=1
  export HERMES_TEST_BRV=$cache/byterover/node_modules/.bin/brv
  mkdir "$work/project"
  (cd "$work/project" && "$HERMES_TEST_BRV" providers connect openai-compatible \
    --base-url "$model" --api-key none --model copy) >"$work/server.log" 2>&1
  ;;
*)
  echo "unknown server: $server" >&2
  exit 2
  ;;
esac
"$@"
