#!/bin/sh
# Installs the hermes command. It never touches ~/.hermes.
set -eu

usage() {
  cat <<'TEXT'
Usage: install.sh [--git URL | --release URL] [--dir DIR] [--name NAME] [--force]

  (neither)      build the checkout that this script is in; needs Rust and a C compiler
  --git URL      build that repository
  --release URL  download a binary from the release whose files are at URL
  --dir DIR      install into DIR (default: ~/.local/bin)
  --name NAME    call the command NAME (default: hermes), to keep it beside the Python one
  --force        replace another program of that name
TEXT
}

fail() {
  echo "install.sh: $1" >&2
  exit 1
}

git_url='' release_url='' dir=${HOME:?}/.local/bin name=hermes force=''
while [ $# -gt 0 ]; do
  case $1 in
    --git | --release | --dir | --name) [ $# -ge 2 ] || fail "$1 needs a value" ;;
  esac
  case $1 in
    --git) git_url=$2 && shift ;;
    --release) release_url=${2%/} && shift ;;
    --dir) dir=$2 && shift ;;
    --name) name=$2 && shift ;;
    --force) force=1 ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done

# The Python program's command is a script, or a link to one.
if [ -z "$force" ] && { [ -L "$dir/$name" ] || [ "$(head -c 2 "$dir/$name" 2>/dev/null)" = '#!' ]; }; then
  fail "$dir/$name is another program; pass --name hermes-rs to keep both, or --force"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

download() {
  case $(uname -s) in
    Linux) system=unknown-linux-gnu ;;
    Darwin) system=apple-darwin ;;
    *) fail "there is no binary for $(uname -s); build from source" ;;
  esac
  archive=hermes-$(uname -m | sed s/arm64/aarch64/)-$system.tar.gz
  for file in "$archive" "$archive.sha256"; do
    curl -fsSL -o "$work/$file" "$release_url/$file" || fail "cannot download $release_url/$file"
  done
  checker=sha256sum
  command -v sha256sum >/dev/null || checker='shasum -a 256'
  (cd "$work" && $checker -c "$archive.sha256" >/dev/null) || fail "$archive does not match its checksum"
  mkdir "$work/bin"
  tar -xzf "$work/$archive" -C "$work/bin" hermes
}

build() {
  command -v cargo >/dev/null || fail "cargo is missing; install Rust from https://rustup.rs"
  PATH=$work/bin:$PATH cargo install --locked --root "$work" "$@"
}

if [ -n "$release_url" ]; then
  download
elif [ -n "$git_url" ]; then
  build --git "$git_url" hermes-cli
elif [ -d "$(dirname "$0")/hermes-cli" ]; then
  build --path "$(dirname "$0")/hermes-cli"
else
  fail "this script is not in a checkout; pass --git URL or --release URL"
fi

version=$("$work/bin/hermes" --version) || fail "the binary does not run on this system; build from source"
# Renamed into place, so that a running copy is not disturbed.
mkdir -p "$dir"
install -m 755 "$work/bin/hermes" "$dir/.$name.new"
mv -f "$dir/.$name.new" "$dir/$name"

echo "Installed $version as $dir/$name"
if [ "$(command -v "$name")" = "$dir/$name" ]; then
  echo "Next: $name setup"
else
  echo "Put $dir first on your PATH, then run: $name setup"
fi
