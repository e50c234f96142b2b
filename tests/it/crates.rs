//! The arrows between the crates.

use std::collections::BTreeSet;
use std::process::Command;

const LEAVES: [&str; 4] = ["hermes-providers", "hermes-memory", "hermes-skills", "hermes-tools"];

/// The names of all that `package` pulls in.
fn tree(package: &str, features: &str) -> BTreeSet<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "tree",
        "--locked",
        "--prefix=none",
        "--edges=normal,build",
        "-p",
        package,
        features,
    ]);
    let output = cargo.env("CARGO_RESOLVER_FEATURE_UNIFICATION", "selected").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().skip(1).filter_map(|line| line.split(' ').next()).map(Into::into).collect()
}

#[test]
fn no_leaf_depends_on_another() {
    for leaf in LEAVES {
        let tree = tree(leaf, "--all-features");
        assert!(tree.contains("hermes-types"));
        assert!(
            !LEAVES.iter().chain(&["hermes-core"]).any(|other| tree.contains(*other)),
            "{leaf}: {tree:?}"
        );
    }
}

#[test]
fn the_bare_core_has_no_http_client_sqlite_or_tantivy() {
    let (bare, full) =
        (tree("hermes-core", "--no-default-features"), tree("hermes-core", "--features=default"));
    for heavy in ["reqwest", "hyper", "rustls", "rusqlite", "libsqlite3-sys", "tantivy"] {
        assert!(full.contains(heavy) && !bare.contains(heavy), "{heavy}");
    }
}

#[test]
fn building_needs_no_cmake_or_openssl() {
    let tree = tree("hermes-cli", "--all-features");
    assert!(tree.contains("ring"));
    for banned in ["aws-lc-sys", "cmake", "openssl-sys", "native-tls"] {
        assert!(!tree.contains(banned), "{banned}");
    }
}
