//! Has the linker put the code that every run needs in one place, since the system maps a program
//! in large pieces. `benches/compare/hot_code.py` writes the list; a stale one only costs memory.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=hot-code.ld");
    let is = |name, value| var(name).is_ok_and(|found| found == value);
    // lld and GNU ld take the script. mold and gold do not.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let own_linker =
        var("RUSTC_LINKER").is_ok() || flags.contains("linker") || flags.contains("link-arg");
    if is("PROFILE", "release")
        && is("TARGET", "x86_64-unknown-linux-gnu")
        && !own_linker
        && let Ok(folder) = var("CARGO_MANIFEST_DIR")
    {
        println!("cargo::rustc-link-arg-bins=-T{folder}/hot-code.ld");
    }
}
