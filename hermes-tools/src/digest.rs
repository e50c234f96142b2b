//! Short, stable names for arbitrary text.

use sha2::{Digest, Sha256};

/// The first `bytes` of the SHA-256 of `text`, in hexadecimal.
pub(crate) fn hex(text: &str, bytes: usize) -> String {
    Sha256::digest(text).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
