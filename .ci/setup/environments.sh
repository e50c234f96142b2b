# shellcheck shell=bash
# A real sshd and real Apptainer for the environment suite, and the SDKs that the fakes are held to.

apt_install openssh-server openssh-client procps
conda_env apptainer apptainer=1.4.5
python_env modal modal==1.7.1
python_env daytona daytona==0.155.0
export HERMES_TEST_MODAL_PYTHON=$CI_CACHE/modal/bin/python
export HERMES_TEST_DAYTONA_PYTHON=$CI_CACHE/daytona/bin/python

environments_dir=$(mktemp -d)
at_exit "rm -rf '$environments_dir'"

# Listens on a free loopback port, takes one throwaway key, and gives sessions a throwaway home.
start_sshd() {
  local dir=$environments_dir port
  port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  mkdir -p /run/sshd "$dir/home"
  ssh-keygen -q -t ed25519 -N '' -f "$dir/host_key"
  ssh-keygen -q -t ed25519 -N '' -f "$dir/key"
  cat >"$dir/sshd_config" <<END
ListenAddress 127.0.0.1:$port
HostKey $dir/host_key
AuthorizedKeysFile $dir/key.pub
PidFile $dir/sshd.pid
SetEnv HOME=$dir/home
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
END
  /usr/sbin/sshd -f "$dir/sshd_config" -E "$dir/sshd.log"
  timeout 60 bash -c "until [[ -s '$dir/sshd.pid' ]]; do sleep 0.1; done"
  at_exit "kill $(cat "$dir/sshd.pid")"
  HERMES_TEST_SSH=$(id -un)@127.0.0.1
  export HERMES_TEST_SSH HERMES_TEST_SSH_PORT=$port HERMES_TEST_SSH_KEY=$dir/key
}

# An image made of this machine's own programs, so that no registry is needed.
make_apptainer_image() {
  local image=$environments_dir/rootfs name program library
  mkdir -p "$image"/{bin,dev,etc,proc,root,sys,tmp,usr,var/tmp}
  ln -s ../bin "$image/usr/bin"
  touch "$image"/etc/{passwd,group,hosts,resolv.conf,localtime}
  for name in bash cat chmod cp dd env find grep head ln ls mkdir mkfifo mktemp mv readlink rm \
    rmdir script seq setsid sh sleep stat stty tail tar touch true wc xargs yes; do
    program=$(type -P "$name")
    cp "$program" "$image/bin/"
    for library in $(ldd "$program" | grep -o '/[^ ]*'); do
      [[ -e $image$library ]] || cp --parents "$library" "$image"
    done
  done
  export HERMES_TEST_APPTAINER=$CI_CACHE/apptainer/bin/apptainer HERMES_TEST_APPTAINER_IMAGE=$environments_dir/image
  "$HERMES_TEST_APPTAINER" --silent build --sandbox "$HERMES_TEST_APPTAINER_IMAGE" "$image"
}

start_sshd
make_apptainer_image
