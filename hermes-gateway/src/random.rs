//! Values that nobody can guess, and hashes.

use ring::rand::{SecureRandom, SystemRandom};

use crate::{GatewayError, GatewayErrorKind};

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N], GatewayError> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| {
        GatewayError::new(GatewayErrorKind::Unavailable, "the system gives no random numbers")
    })?;
    Ok(bytes)
}

/// Sixteen hex digits.
pub(crate) fn id() -> Result<String, GatewayError> {
    Ok(hex(&bytes::<8>()?))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// In hex.
pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()).as_ref())
}
