# shellcheck shell=bash disable=SC2154
# Gives a process three binary-safe streams, which the toolbox's text-only calls do not have. The
# host appends a call of one function.
#
# Given: spool, a folder for this process. It holds the named pipes out, err and control, the
# uploaded pieces of input, and in the end the exit status.

prepare() {
  mkdir -m 700 "$spool" && mkfifo "$spool/out" "$spool/err" "$spool/control"
}

# Holds the pipes open and obeys the host: a number is a piece of input, `end` ends the input, and
# an empty line says that the host is still there.
relay() {
  exec 3<>"$spool/out" 4<>"$spool/err" 5<>"$spool/control"
  while read -r -t 180 -u 5 order && [[ $order != quit ]]; do
    if [[ $order == end ]]; then
      exec >/dev/null
    elif [[ $order ]]; then
      cat "$spool/$order"
      rm -f "$spool/$order"
    fi
  done
  rm -rf "$spool"
}

# run SCRIPT
run() {
  relay 2>/dev/null | {
    bash --norc -c "$1" >"$spool/out" 2>"$spool/err"
    echo $? >"$spool/status"
  }
}

# tell ORDER
tell() {
  [[ -p $spool/control ]] && echo "$1" 1<>"$spool/control"
}

# Waits a few seconds for something to happen. Prints `err` or `out` and what has arrived there, or
# `exit` and the status.
poll() {
  [[ -p $spool/out ]] || exit
  exec 3<>"$spool/out" 4<>"$spool/err"
  while ((SECONDS < 5)) && [[ -d $spool ]]; do
    status=
    [[ ! -s $spool/status ]] || read -r status <"$spool/status"
    if read -r -t 0 -u 4; then
      echo err
      drain <&4 | base64
    elif read -r -t 0 -u 3; then
      echo out
      drain <&3 | base64
    elif [[ $status ]]; then
      echo exit
      echo "$status"
    else
      sleep 0.05
      continue
    fi
    return
  done
}

drain() {
  for ((pieces = 0; pieces < 16; pieces++)); do
    read -r -t 0 || break
    dd bs=65536 count=1 2>/dev/null
  done
}

# Ends the input, and leaves the process the time it needs to kill its children.
release() {
  tell end
  while ((SECONDS < 4)) && [[ ! -s $spool/status ]]; do sleep 0.1; done
  tell quit
  rm -rf "$spool"
}
