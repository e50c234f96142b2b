# shellcheck shell=bash
# Checks that the public API has only grown since the commit that .ci/api-baseline names.
# SEMVER_BASELINE names another commit, and SEMVER_CRATE limits the check to one crate.

baseline=${SEMVER_BASELINE:-$(sed -e '/^#/d' .ci/api-baseline | xargs)}
if [[ -z $baseline ]]; then
  echo "No baseline is named in .ci/api-baseline, so the API was not checked."
  return
fi

# It is not on conda-forge. Without optimisation it builds in a third of the time.
CARGO_PROFILE_DEV_DEBUG=false cargo install -q --locked --debug --root "$CI_CACHE/semver" cargo-semver-checks@0.51.0
scope=(--workspace)
[[ -z ${SEMVER_CRATE:-} ]] || scope=(--package "$SEMVER_CRATE")
# The release type is fixed, so that raising the version excuses no break.
"$CI_CACHE/semver/bin/cargo-semver-checks" semver-checks "${scope[@]}" --all-features \
  --baseline-rev "$baseline" --release-type minor
