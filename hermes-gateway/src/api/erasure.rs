//! Erasing what the API has kept of a user or a session: responses, runs, events and saved answers.

use std::time::Duration;

use hermes_core::UserId;
use hermes_core::memory::SessionInfo;
use serde_json::json;

use super::records::encode;
use super::run::Entry;
use super::tokens;
use crate::random::sha256;
use crate::{Batch, GatewayError, GatewayStore, RecordQuery};

fn of_user(user: &UserId) -> String {
    format!("api/of/{}/", &sha256(json!(user).to_string())[..32])
}

fn of_session(user: &UserId, session: &str) -> String {
    format!("{}{}/", of_user(user), &sha256(session)[..32])
}

/// Adds the note by which the record at `key` is found when its session or user is erased.
pub(super) fn index(
    batch: Batch,
    user: &UserId,
    session: &str,
    key: &str,
    life: Duration,
) -> Batch {
    batch.put_for(format!("{}{key}", of_session(user, session)), encode(&true), life)
}

async fn erase(store: &dyn GatewayStore, prefix: String) -> Result<bool, GatewayError> {
    let notes = RecordQuery::new(prefix).all(store).await?;
    for note in &notes {
        let Some(key) = note.key.splitn(5, '/').nth(4) else { continue };
        let mut batch = Batch::new().delete(key).delete(&note.key);
        for prefix in Entry::parts_of(key) {
            let parts = RecordQuery::new(prefix).all(store).await?;
            batch = parts.into_iter().fold(batch, |batch, part| batch.delete(part.key));
        }
        store.commit(batch).await?;
    }
    Ok(!notes.is_empty())
}

/// Erases the API's copies of what was said in these sessions. Call it after deleting them from
/// the session store by any other way than the API.
pub async fn forget_sessions(
    store: &dyn GatewayStore,
    sessions: &[SessionInfo],
) -> Result<(), GatewayError> {
    for session in sessions {
        erase(store, of_session(&session.user, session.id.as_str())).await?;
    }
    Ok(())
}

/// Revokes a user's tokens, and erases the API's copies of all that they said and were told.
/// Returns whether there was anything.
pub async fn forget_user(store: &dyn GatewayStore, user: &UserId) -> Result<bool, GatewayError> {
    Ok(tokens::revoke_all(store, user).await? | erase(store, of_user(user)).await?)
}
