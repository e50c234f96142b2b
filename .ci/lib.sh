# shellcheck shell=bash
# Helpers for .ci/run, .ci/full and the scripts that they source.

export CI_CACHE=${CI_CACHE:-$HOME/.cache/hermes-ci}
mkdir -p "$CI_CACHE"

exit_commands=()
run_exit_commands() {
  local status=$? i
  ((status == 0)) || echo "error: ${current_stage:-the script} failed with status $status" >&2
  for ((i = ${#exit_commands[@]} - 1; i >= 0; i--)); do eval "${exit_commands[i]}" || true; done
}
trap run_exit_commands EXIT

# at_exit COMMAND: runs it when the script ends, the last one first.
at_exit() { exit_commands+=("$1"); }

# stage NAME COMMAND...: runs it in this shell and prints how long it took.
stage() {
  local stage_name=$1 stage_start=$SECONDS
  shift
  current_stage="the stage \"$stage_name\""
  echo "==> $stage_name"
  "$@"
  current_stage=
  echo "<== $stage_name: $((SECONDS - stage_start)) s"
}

# three_tries COMMAND...: for a program whose outcome depends on what a small model samples.
three_tries() {
  local try
  for try in 1 2 3; do
    "$@" && return
    echo "Try $try of 3 failed with status $?." >&2
  done
  return 1
}

# apt_install PACKAGE...: installs Debian packages that are missing.
apt_install() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >/dev/null
}

# True if $CI_CACHE/NAME was completely installed from the same list.
installed_from() { [[ $(cat "$CI_CACHE/$1/.installed" 2>/dev/null) == "$2" ]]; }

# conda_env NAME SPEC...: installs conda-forge packages into $CI_CACHE/NAME.
conda_env() {
  local name=${1:?}
  shift
  installed_from "$name" "$*" && return
  rm -rf "${CI_CACHE:?}/$name"
  micromamba create -y -q -p "$CI_CACHE/$name" --override-channels -c conda-forge "$@" >&2
  echo "$*" >"$CI_CACHE/$name/.installed"
}

# python_env NAME PACKAGE...: installs PyPI packages into a virtual environment at $CI_CACHE/NAME.
python_env() {
  local name=${1:?}
  shift
  installed_from "$name" "$*" && return
  python3 -m venv --clear "$CI_CACHE/$name"
  "$CI_CACHE/$name/bin/pip" -q install "$@" >&2
  echo "$*" >"$CI_CACHE/$name/.installed"
}

# Installs and starts all that the ignored tests need.
set_up_services() {
  local setup_script
  for setup_script in .ci/setup/*.sh; do stage "set up $(basename -s .sh "$setup_script")" source "$setup_script"; done
}
