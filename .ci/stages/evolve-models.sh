# shellcheck shell=bash
# One whole `hermes evolve` on a real model in the process. It downloads 6 GB, and fails without a gain.
# HERMES_BINARY names a build to use in place of a new release build.

evolve_home=$(mktemp -d)
at_exit "rm -rf '$evolve_home'"
mkdir "$evolve_home/skills"
cp benches/evolve/config.yaml "$evolve_home"
cp -R benches/evolve/capital-city "$evolve_home/skills"

[[ -n ${HERMES_BINARY:-} ]] || cargo build --locked --release -p hermes-cli
HERMES_HOME=$evolve_home HERMES_MODEL_CACHE=${HERMES_MODEL_CACHE:-$CI_CACHE/models} \
  "${HERMES_BINARY:-target/release/hermes}" evolve capital-city \
  --eval benches/evolve/capitals.jsonl --metric exact --yes

rm -rf "${CI_CACHE:?}/evolve-report"
cp -R "$evolve_home"/evolve/capital-city/*/ "$CI_CACHE/evolve-report"
cat "$CI_CACHE/evolve-report/report.md"
echo "The report and the traces are in $CI_CACHE/evolve-report."
grep -q '^Improved on the test split' "$CI_CACHE/evolve-report/report.md"
