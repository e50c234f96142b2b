# shellcheck shell=bash
# Builds and runs examples/custom_provider.rs as a user's own crate, which gets hermes-core from git.

outside=$(mktemp -d)
at_exit "rm -rf '$outside'"
mkdir "$outside/src"
cp examples/custom_provider.rs "$outside/src/main.rs"
cp Cargo.lock "$outside"
cat >"$outside/Cargo.toml" <<TOML
[package]
name = "outside"
edition = "2024"

[dependencies]
hermes-core = { git = "file://$PWD", rev = "$(git rev-parse HEAD)", default-features = false, features = ["testing"] }
schemars = "1"
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }

[profile.dev]
debug = false
TOML
cargo run -q --manifest-path "$outside/Cargo.toml" --target-dir target
