# shellcheck shell=bash
# Real llama.cpp and Ollama servers, and the folder into which tests download models.
# Servers that the REAL_* variables name already are used as they are.

export HERMES_MODEL_CACHE=${HERMES_MODEL_CACHE:-$CI_CACHE/models}

if [[ -z ${REAL_LLAMACPP_URL:-} || -z ${REAL_OLLAMA_URL:-} ]]; then
  scripts/model-servers.sh status &>/dev/null || at_exit 'scripts/model-servers.sh stop'
  model_server_variables=$(scripts/model-servers.sh start)
  eval "$model_server_variables"
fi
