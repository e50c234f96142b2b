# shellcheck shell=bash
# Packages every crate, then builds and runs the examples of extending and embedding as a user's own
# crate, against the packages alone.

# A package has no profile of ours.
CARGO_PROFILE_DEV_DEBUG=false cargo package --workspace --locked

scratch=$(mktemp -d)
at_exit "rm -rf '$scratch'"
mkdir -p "$scratch/src/bin" "$scratch/packages"
programs=(custom_provider custom_store custom_env own_loop support_bot)
for program in "${programs[@]}"; do cp "examples/$program.rs" "$scratch/src/bin"; done
cp Cargo.lock "$scratch"
version=$(cargo pkgid hermes-core | sed 's/.*[#@]//')
cat >"$scratch/Cargo.toml" <<TOML
[package]
name = "scratch"
edition = "2024"

[dependencies]
hermes-core = { version = "=$version", features = ["testing"] }
hermes-memory = "=$version"
hermes-skills = "=$version"
axum = "0.8"
schemars = "1"
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tempfile = "3"
tokio = { version = "1", features = ["full"] }

[profile.dev]
debug = false

# An unrelated crate holds the name hermes-core on the registry.
[patch.crates-io]
TOML
for package in target/package/hermes-*-"$version".crate; do
  name=$(basename "$package" "-$version.crate")
  if [[ ! -d $name ]] || grep -q '^publish = false' "$name/Cargo.toml"; then continue; fi
  tar -xzf "$package" -C "$scratch/packages"
  echo "$name = { path = \"packages/$name-$version\" }" >>"$scratch/Cargo.toml"
done

for program in "${programs[@]}"; do
  echo "--- $program"
  cargo run -q --manifest-path "$scratch/Cargo.toml" --target-dir target --bin "$program"
done
if grep -A 2 '^name = "hermes-' "$scratch/Cargo.lock" | grep '^source = '; then
  echo "A hermes crate came from the registry, and not from our packages." >&2
  exit 1
fi
