//! Limits and refusals that every session store shares.

use hermes_types::{MessageId, SessionId};

use crate::{MemoryError, MemoryErrorKind};

/// The end reason of a session that a continuation replaces.
pub(crate) const ENDED_BY_COMPRESSION: &str = "compression";

/// The source of sub-agents' sessions.
pub(crate) const SUBAGENT: &str = "subagent";

const MAX_TITLE_CHARS: usize = 100;

/// A title on one line, or `None` if it is blank.
pub(crate) fn clean_title(title: &str) -> Result<Option<String>, MemoryError> {
    let words = title.split(|c: char| c.is_whitespace() || c.is_control());
    let title = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let length = title.chars().count();
    if length > MAX_TITLE_CHARS {
        let message = format!("the title has {length} characters; the limit is {MAX_TITLE_CHARS}");
        return Err(MemoryError::new(MemoryErrorKind::Invalid, message));
    }
    Ok((length > 0).then_some(title))
}

pub(crate) fn title_taken(title: &str) -> MemoryError {
    let message = format!("another session has the title {title:?}; choose another");
    MemoryError::new(MemoryErrorKind::AlreadyExists, message)
}

pub(crate) fn id_taken(id: &SessionId) -> MemoryError {
    MemoryError::new(MemoryErrorKind::AlreadyExists, format!("a session with the id {id} exists"))
}

pub(crate) fn no_session(id: &SessionId) -> MemoryError {
    MemoryError::new(MemoryErrorKind::NotFound, format!("there is no session {id}"))
}

pub(crate) fn not_in_context(id: MessageId) -> MemoryError {
    let message = format!("message {id} is not in the session's context");
    MemoryError::new(MemoryErrorKind::NotFound, message)
}

/// FNV-1a. It is stored, so it must never change.
pub(crate) const fn hash(text: &str) -> u64 {
    let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325_u64, text.as_bytes());
    while let [byte, later @ ..] = rest {
        hash = (hash ^ *byte as u64).wrapping_mul(0x0100_0000_01b3);
        rest = later;
    }
    hash
}
