# shellcheck shell=bash
# Installs the committed tree as a new user would, by `cargo install --git`, outside the checkout.

install_dir=$(mktemp -d)
at_exit "rm -rf '$install_dir'"
repository=file://$PWD
(
  cd "$install_dir" || exit
  "$OLDPWD/install.sh" --git "$repository" --dir "$install_dir/bin"
  HERMES_HOME=$install_dir/home bin/hermes profile create fresh
  HERMES_HOME=$install_dir/home bin/hermes -p fresh config check
)
