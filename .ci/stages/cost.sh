# shellcheck shell=bash
# Dependencies, cold build time and binary size of each crate, beside rig's. About an hour of CPU.

python3 benches/cost.py target/cost
