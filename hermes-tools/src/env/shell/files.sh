# shellcheck shell=bash disable=SC2154
# File access on the target. The host appends a call of one function.
#
# Given: path, which is absolute.
# Statuses: 3 there is no such file, 4 it is not a regular file, 5 the content did not all arrive.

export LC_ALL=C

# Follows every symbolic link in $path, also where the last parts do not exist yet.
follow() {
  local rest=${path#/} part link hops=0
  path=
  while [[ $rest ]]; do
    part=${rest%%/*}
    rest=${rest#"$part"}
    rest=${rest#/}
    if [[ $part == .. ]]; then
      path=${path%/*}
    elif [[ ! $part || $part == . ]]; then
      continue
    elif [[ -L $path/$part ]]; then
      ((hops++ < 40)) || { echo 'Too many levels of symbolic links' >&2 && exit 1; }
      link=$(readlink -n "$path/$part" && echo .) || exit
      [[ $link != /* ]] || path=
      rest=${link%.}/$rest
    else
      path+=/$part
    fi
  done
  path=${path:-/}
}

must_exist() {
  [[ -e $path ]] && return
  [[ $(ls -dL "$path" 2>&1) == *'Permission denied' ]] || exit 3
  echo 'Permission denied' >&2
  exit 1
}

canonical() {
  follow
  printf %s "$path"
}

# Prints the kind, the size, the mode in octal and the time of the last change.
describe() {
  must_exist
  if [[ -f $path ]]; then echo file; elif [[ -d $path ]]; then echo folder; else echo other; fi
  stat -L -c '%s %a %Y' "$path" 2>/dev/null || stat -L -f '%z %Mp%Lp %m' "$path"
}

# read_part OFFSET LIMIT
read_part() {
  must_exist
  [[ -f $path ]] || exit 4
  exec <"$path" || exit
  if (($1 == 0)); then exec head -c "$2"; fi
  tail -c "+$(($1 + 1))" | head -c "$2"
}

# replace SIZE: writes the input aside, then renames it, so that a failure leaves the old content.
replace() {
  follow
  local folder=${path%/*}/ links=1
  [[ ! -e $path || -f $path ]] || exit 4
  [[ -d $folder ]] || mkdir -p "$folder" || exit
  aside=$folder.hermes-$$-$RANDOM.tmp
  trap 'rm -f "$aside"' EXIT
  if [[ -e $path ]]; then
    : >>"$path" || exit
    links=$(stat -c %h "$path" 2>/dev/null || stat -f %l "$path")
    # A rename would detach other hard links or change the owner, and needs a folder that we may write to.
    if ((links > 1)) || [[ ! -w $folder || ! -O $path && $EUID != 0 ]]; then
      aside=$(mktemp) || exit
      links=2
    else
      cp -p "$path" "$aside" || exit
    fi
  fi
  cat >"$aside" || exit
  (($(wc -c <"$aside") == $1)) || exit 5
  # The rename also fails on a file that is mounted by itself.
  if ((links > 1)) || ! mv -f "$aside" "$path" 2>/dev/null; then cat "$aside" >"$path"; fi
}

remove() {
  [[ -L $path ]] || must_exist
  if [[ -d $path && ! -L $path ]]; then rmdir "$path"; else rm -f "$path"; fi
}

# Replaces the folder with the tar archive on the input.
unpack() {
  aside=$path.$$-$RANDOM.tmp
  trap 'rm -rf "$aside"' EXIT
  mkdir -p "$aside" && tar -xmof - -C "$aside" && cat >/dev/null && rm -rf "$path" && mv "$aside" "$path"
}
