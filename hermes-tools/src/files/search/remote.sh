# shellcheck shell=bash
# Searching on the target. The host appends a call of one function.

# list PRUNED: prints the files to search, each ended by a NUL. Git knows which it ignores.
list() {
  if git rev-parse --is-inside-work-tree && ! git check-ignore -q .; then
    git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard >&3 && return
  fi 3>&1 >/dev/null 2>&1
  find . -path . -o -name "$1" -prune -o -type f -print0 2>/dev/null
  return 0
}

# Passes on the names that are regular files. A link could lead to a file that is off limits.
regular() {
  local name
  while IFS= read -r -d '' name; do
    if [[ -f $name && ! -L $name ]]; then printf '%s\0' "$name"; fi
  done
}

# scan PATTERN CONTEXT: for the files named on the input, prints NAME, a NUL, and grep's line.
scan() {
  local dialect=-P name line
  { export LC_ALL=C.UTF-8; } 2>/dev/null
  echo 1 | grep -qP '\d' 2>/dev/null || dialect=-E
  grep "$dialect" -e "$1" </dev/null
  (($? < 2)) || exit 2
  if type -P xargs >/dev/null && echo a | grep -q --null a 2>/dev/null; then
    xargs -0 grep "$dialect" --null -HnIs -C "$2" -e "$1" -- /dev/null 2>/dev/null
  else
    while IFS= read -r -d '' name; do
      grep "$dialect" -ns -C "$2" -e "$1" -- "$name" |
        while IFS= read -r line; do printf '%s\0%s\n' "$name" "$line"; done
    done
  fi
  return 0
}
