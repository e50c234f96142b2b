# shellcheck shell=bash disable=SC2016,SC2154
# Runs one command in a process group of its own, and kills all that it started when our input ends.
# That happens on a timeout or cancellation, and also when the host dies or the connection breaks.
#
# Given: id (marks our records), size (of the command's script, which follows on the input),
# input and pty (1 or empty).
# Descriptors: 7 is our input, 8 takes records for the host, 4 and 6 are the ends of the command's
# input, and 18 delivers its script. The command has 8 as 17 and 18 as 19.

refuse() {
  echo "$1" >&2
  exit 1
}

body=$(head -c "$size" && echo .) || exit
exec 18< <(printf %s "${body%.}")

run='eval "$(cat <&19)"'
if [[ ! $pty ]]; then
  launch=("$BASH" --norc -c "$run" bash)
elif [[ $(script --version 2>/dev/null) == *util-linux* ]]; then
  launch=(env SHELL="$BASH" script -qefc "$run" /dev/null)
elif command -v python3 >/dev/null; then
  launch=(python3 -Ic 'import os, pty, sys
status = pty.spawn(sys.argv[1:])
sys.exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))'
    "$BASH" --norc -c "$run" bash)
else
  refuse 'a terminal needs `script` (util-linux) or `python3`; install one, or run without pty'
fi

fifo=
if [[ $input ]]; then
  fifo=${TMPDIR:-/tmp}/hermes-input-$id
  mkfifo -m 600 "$fifo" || exit
  # shellcheck disable=SC2094
  exec 5<>"$fifo" 4<"$fifo" 6>"$fifo" 5<&-
else
  exec 4</dev/null 6>/dev/null
fi
exec 7<&0 8>&2 </dev/null 2>/dev/null

# Prints each process with its parent. One that still holds descriptor 19 counts as the command's
# child, wherever it has moved since.
processes() {
  local entry line
  [[ -r /proc/self/stat ]] || {
    ps -A -o pid= -o ppid=
    return
  }
  for entry in /proc/[0-9]*; do
    if [[ $entry/fd/19 -ef /proc/self/fd/18 ]]; then
      echo "${entry#/proc/} $job"
    elif read -r line <"$entry/stat"; then
      line=${line##*) ? }
      echo "${entry#/proc/} ${line%% *}"
    fi
  done
}

# Adds the descendants of those in $tree to it.
grow_tree() {
  local table before='' pid parent
  table=$(processes)
  while [[ $tree != "$before" ]]; do
    before=$tree
    while read -r pid parent; do
      [[ $tree == *" $parent "* && $tree != *" $pid "* ]] && tree+="$pid "
    done < <(echo "$table")
  done
}

# shellcheck disable=SC2086
kill_tree() {
  local tries pid alive
  tree=" $job "
  grow_tree
  kill -TERM -- "-$job" $tree
  for ((tries = 0; tries < 20; tries++)); do
    alive=
    for pid in "-$job" $tree; do kill -0 -- "$pid" && alive=1; done
    [[ $alive ]] || break
    sleep 0.05
  done
  grow_tree
  kill -KILL -- "-$job" $tree
}

set -m
(
  # Sent from here, so that it cannot land in the middle of the command's own record.
  printf '%s:started\0%s\0%s\0' "$id" "${BASHPID:-$(exec sh -c 'echo $PPID')}" "$fifo" >&17
  exec "${launch[@]}"
) <&4 2>&1 17>&8 19<&18 4<&- 6>&- 7<&- 8>&- 18<&- &
job=$!
(
  set +m
  trap '' HUP PIPE
  # A line from the host ends the command's input.
  while read -r _; do exec 6>&-; done
  trap '' TERM
  kill_tree
  [[ ! $fifo ]] || rm -f "$fifo"
) <&7 >/dev/null 4<&- 8>&- &
watcher=$!
set +m
exec 4<&- 6>&- 7<&-

wait "$job"
status=$?
kill "$watcher"
wait "$watcher"
[[ ! $fifo ]] || rm -f "$fifo"
# Children may hold both streams open, so each gets an explicit end.
printf '%s:ended\0' "$id" >&8
printf '\036%s:%03d' "$id" "$status"
