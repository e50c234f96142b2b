# shellcheck shell=bash
# The embedded model's tokens a second beside Ollama's. Run it on an idle machine.

# shellcheck source=.ci/setup/model-servers.sh
source .ci/setup/model-servers.sh
RAYON_NUM_THREADS=${RAYON_NUM_THREADS:-2} cargo bench --locked --bench embedded
