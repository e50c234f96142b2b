//! The providers that come with this crate.
#![allow(dead_code, reason = "each provider, built alone, uses a part of what they share")]

#[cfg(feature = "byterover")]
pub(crate) mod byterover;
#[cfg(feature = "hindsight")]
pub(crate) mod hindsight;
#[cfg(feature = "holographic")]
pub(crate) mod holographic;
#[cfg(feature = "honcho")]
pub(crate) mod honcho;
#[cfg(feature = "_services-http")]
pub(crate) mod http;
#[cfg(feature = "mem0")]
pub(crate) mod mem0;
#[cfg(feature = "openviking")]
pub(crate) mod openviking;
#[cfg(feature = "retaindb")]
pub(crate) mod retaindb;
#[cfg(feature = "supermemory")]
pub(crate) mod supermemory;
mod tools;

use hermes_types::{SessionId, UserId};
use serde_json::Value;

use super::FinishedTurn;
use crate::disk::{digest, user_key};
use crate::{MemoryError, MemoryErrorKind};

/// The id under which a service keeps a user: `owners` itself, or one made from it for a guest.
fn space_of(owners: &str, user: &UserId) -> String {
    user.name()
        .map_or_else(|| owners.to_owned(), |name| format!("{owners}_guest_{}", user_key(name)))
}

/// A session's id in the few characters that every service accepts.
fn session_key(session: &SessionId) -> String {
    let id = session.as_str();
    let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if plain && (1..=40).contains(&id.len()) { id.to_owned() } else { digest(id.as_bytes()) }
}

/// The owner's space may hold what other programs put there, so it is never deleted from here.
fn guests_only(user: &UserId) -> Result<(), MemoryError> {
    let message = "the owner's external memory is not deleted from here; do that in the service";
    if user.is_owner() {
        Err(MemoryError::new(MemoryErrorKind::Unsupported, message))
    } else {
        Ok(())
    }
}

/// When a turn finished, in whole seconds and ending in `Z`.
fn timestamp(turn: &FinishedTurn) -> String {
    let at = jiff::Timestamp::try_from(turn.at).unwrap_or(jiff::Timestamp::UNIX_EPOCH);
    format!("{at:.0}")
}

/// A turn as text, for services that take documents.
fn transcript(turn: &FinishedTurn) -> String {
    format!("User: {}\nAssistant: {}", turn.message, turn.reply)
}

/// The sides of a turn that said something, with their roles.
fn sides(turn: &FinishedTurn) -> impl Iterator<Item = (&'static str, &str)> {
    let sides = [("user", &*turn.message), ("assistant", &*turn.reply)];
    sides.into_iter().filter(|(_, text)| !text.trim().is_empty())
}

/// Of each item of `list`, the text at the first of `pointers` that has one. An answer without
/// the list is an error, so that a wrong address does not pass for an empty memory.
fn texts(service: &str, list: &Value, pointers: &[&str]) -> Result<Vec<String>, MemoryError> {
    let items = list.as_array().ok_or_else(|| unexpected(service))?;
    let text = |item: &Value| {
        let mut found = pointers.iter().filter_map(|pointer| item.pointer(pointer)?.as_str());
        found.find(|text| !text.trim().is_empty()).map(str::to_owned)
    };
    Ok(items.iter().filter_map(text).collect())
}

fn unexpected(service: &str) -> MemoryError {
    let message =
        format!("{service} answered in a form that is not known; check its address and version");
    MemoryError::new(MemoryErrorKind::Unavailable, message)
}
