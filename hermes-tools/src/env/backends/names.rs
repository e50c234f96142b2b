//! Names for the folders and containers of a scope.

use hermes_types::Scope;
use sha2::{Digest, Sha256};

/// A name that is safe in a path or a label, and that no other scope has.
pub(super) fn scope_key(scope: &Scope) -> String {
    match scope.user_id().map(|user| user.name()) {
        Some(None) => "default".to_owned(),
        Some(Some(name)) => format!("user-{}", fingerprint([name])),
        None => "shared".to_owned(),
    }
}

/// 24 hexadecimal digits that stand for a list of texts.
pub(super) fn fingerprint(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hash.finalize()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_stable_and_no_guest_gets_the_owners() {
        assert_eq!(scope_key(&Scope::owner()), "default");
        // Folders and sandboxes carry this name, so it must never change.
        assert_eq!(scope_key(&Scope::user("default")), "user-5effd8a25a8aa8e18a59e73a");
        assert_ne!(fingerprint(["ab", "c"]), fingerprint(["a", "bc"]));
    }
}
