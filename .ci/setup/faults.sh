# shellcheck shell=bash
# strace, which kills the binary at a chosen system call.

apt_install strace
