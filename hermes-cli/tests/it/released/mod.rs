//! What a release promises to keep: its stored formats, its help, its JSON and its tools' schemas.
//!
//! `tests/homes/` has a home from each release, which every later one must open. To add one, run
//! these from the release's tree, the second after `source .ci/lib.sh; source .ci/setup/postgres.sh`:
//!
//! ```sh
//! homes=$PWD/hermes-cli/tests/homes
//! HERMES_KEEP_HOME=$homes/VERSION.tar.gz cargo test -p hermes-cli --test it released::homes::a_fresh
//! HERMES_KEEP_DUMP=$homes/VERSION.sql.gz cargo test -p hermes-cli --test it released::postgres::a_fresh -- --ignored
//! ```
//!
//! A new format gets a step in `write.rs` and a check in `read.rs`, which the homes from before it
//! must skip. `INSTA_UPDATE=always` rewrites the snapshots, if a change to them is meant.

mod archive;
mod help;
mod homes;
mod json;
mod model;
mod postgres;
mod read;
mod service;
mod shape;
mod tools;
mod world;
mod write;
