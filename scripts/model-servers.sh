#!/usr/bin/env bash
# Real llama.cpp and Ollama servers on loopback, for tests and benchmarks.
set -euo pipefail

usage() {
  cat <<'EOF'
Serves granite-4.0-350m (8 bits) with llama.cpp and with Ollama.

  eval "$(scripts/model-servers.sh start)"   install what is missing, start both, set REAL_*
  scripts/model-servers.sh status            print the variables; fails unless both answer
  scripts/model-servers.sh stop

Settings, with their defaults:
  MODEL_SERVERS_CACHE=~/.cache/hermes-ci/model-servers   programs, model, logs (about 3 GB)
  HERMES_MODEL_CACHE=$MODEL_SERVERS_CACHE/models         the files from Hugging Face
  MODEL_SERVERS_OLLAMA_PORT=23434   MODEL_SERVERS_LLAMACPP_PORT=23435
  MODEL_SERVERS_CONTEXT=8192        MODEL_SERVERS_THREADS=1
  MODEL_SERVERS_REPLY=1024          tokens at most, unless a request sets a limit of its own

Needs Linux, curl, micromamba, and python3 with venv.
EOF
}

here=$(dirname "$(realpath "$0")")
root=$(realpath -m "${MODEL_SERVERS_CACHE:-${CI_CACHE:-$HOME/.cache/hermes-ci}/model-servers}")
context=${MODEL_SERVERS_CONTEXT:-8192}
threads=${MODEL_SERVERS_THREADS:-1}
# A small model that repeats itself goes on until its context is full, which takes minutes.
reply=${MODEL_SERVERS_REPLY:-1024}
model=granite-4.0-350m
declare -A port=(
  [ollama]=${MODEL_SERVERS_OLLAMA_PORT:-23434}
  [llamacpp]=${MODEL_SERVERS_LLAMACPP_PORT:-23435}
)
declare -A health=([ollama]=api/version [llamacpp]=health)
# One prefix each: both bring a ggml library, and the two do not mix.
declare -A package=([ollama]='ollama=0.24.*=cpu*' [llamacpp]='llama.cpp=9222=cpu*')

fail() {
  echo "model-servers: $*" >&2
  exit 1
}

url() { echo "http://127.0.0.1:${port[$1]}"; }

answers() { curl -fs --noproxy '*' -m 10 -o /dev/null "$(url "$1")/${health[$1]}"; }

# A server holds a lock for as long as it lives, so a stale pid file is never believed.
alive() { [[ -e $root/$1.lock ]] && ! flock -n "$root/$1.lock" true; }

install() {
  local name
  for name in "${!package[@]}"; do
    [[ -e $root/$name/.installed ]] && continue
    command -v micromamba >/dev/null || fail "install micromamba first"
    micromamba create -qy -p "$root/$name" --override-channels -c conda-forge "${package[$name]}"
    touch "$root/$name/.installed"
  done
  [[ -e $root/$model.gguf ]] && return
  python3 -m venv "$root/python"
  "$root/python/bin/pip" -q install gguf==0.19.0 huggingface_hub==2.8.0
  "$root/python/bin/python" "$here/export_granite.py" "ibm-granite/$model" \
    "${HERMES_MODEL_CACHE:-$root/models}" "$root/$model.gguf"
}

# serve NAME [VARIABLE=VALUE]... PROGRAM...: none of the caller's keys or proxies reach it.
serve() {
  local name=$1 deadline=$((SECONDS + 180))
  shift
  answers "$name" && fail "another server has port ${port[$name]}; see --help"
  {
    flock -n 3 || fail "$name is running already"
    setsid env -i "HOME=$root" PATH=/usr/bin:/bin "$@" </dev/null &>"$root/$name.log" &
    echo $! >"$root/$name.pid"
  } 3>"$root/$name.lock"
  until answers "$name"; do
    if ! alive "$name" || ((SECONDS > deadline)); then
      tail "$root/$name.log" >&2
      fail "$name did not start; see $root/$name.log"
    fi
    sleep 0.3
  done
}

start() {
  local ollama=$root/ollama/bin/ollama
  local address=OLLAMA_HOST=127.0.0.1:${port[ollama]}
  mkdir -p "$root"
  stop
  install
  trap stop EXIT
  serve llamacpp "MKL_NUM_THREADS=$threads" "$root/llamacpp/bin/llama-server" \
    -m "$root/$model.gguf" -a "$model" -c "$context" -t "$threads" -n "$reply" -np 1 --cache-ram 256 \
    --jinja --offline --host 127.0.0.1 --port "${port[llamacpp]}"
  serve ollama "$address" OLLAMA_NO_CLOUD=1 OLLAMA_NUM_PARALLEL=1 OLLAMA_KEEP_ALIVE=1h \
    "OLLAMA_CONTEXT_LENGTH=$context" "$ollama" serve
  printf 'FROM %s\nPARAMETER num_thread %s\nPARAMETER num_predict %s\nTEMPLATE """%s"""\n' \
    "$root/$model.gguf" "$threads" "$reply" "$(<"$root/$model.gotmpl")" >"$root/Modelfile"
  env -i "HOME=$root" "$address" "$ollama" create "$model" -f "$root/Modelfile" &>"$root/create.log" ||
    fail "Ollama did not take the model; see $root/create.log"
  trap - EXIT
}

stop() {
  local name signal
  for name in "${!port[@]}"; do
    for signal in TERM KILL; do
      alive "$name" || break
      kill -s "$signal" -- "-$(<"$root/$name.pid")" || true
      flock -w 10 "$root/$name.lock" true || true
    done
  done
}

is_up() { alive ollama && alive llamacpp && answers ollama && answers llamacpp; }

variables() {
  local name
  echo "export REAL_MODEL=$model REAL_OLLAMA_NATIVE=$(url ollama)/api/chat"
  echo "export REAL_OLLAMA_PID=$(<"$root/ollama.pid")"
  for name in ollama llamacpp; do
    printf "export REAL_${name^^}_%s=$(url "$name")%s\n" \
      URL '' CHAT /v1/chat/completions RESPONSES /v1/responses MESSAGES /v1/messages
  done
}

for number in "${port[@]}" "$context" "$threads" "$reply"; do
  [[ $number =~ ^[1-9][0-9]*$ ]] || fail "'$number' is not a positive number; see --help"
done
case ${1:-} in
  start)
    is_up || start >&2
    variables
    ;;
  status)
    is_up || fail "not running"
    variables
    ;;
  stop) stop ;;
  --help | -h) usage ;;
  *)
    usage >&2
    exit 2
    ;;
esac
