//! Opening the session that a user asks for by id or title.

use hermes_core::memory::{MemoryErrorKind, SessionInfo, SessionQuery, SessionStore};
use hermes_core::types::Scope;

use crate::{HomeError, HomeErrorKind};

/// The owner's session with this id or title, or, given neither, their latest one from `source`.
///
/// An id also finds a guest's session, which has to be resumed as that [user](SessionInfo::user).
#[doc(hidden)]
pub async fn find_session(
    store: &dyn SessionStore,
    reference: Option<&str>,
    source: &str,
) -> Result<SessionInfo, HomeError> {
    let scope = Scope::owner();
    let mut query = SessionQuery::default();
    match reference {
        Some(reference) => match store.load(&Scope::Shared, &reference.into()).await {
            Err(error) if error.kind() == MemoryErrorKind::NotFound => {
                query.title = Some(reference.into())
            }
            found => return found.map(|session| session.info).map_err(HomeError::other),
        },
        None => query.source = Some(source.into()),
    }
    loop {
        let page = store.list(&scope, &query).await.map_err(HomeError::other)?;
        if page.is_empty() {
            let message = match reference {
                Some(reference) => format!(
                    "no session has the id or title `{reference}`; see `hermes sessions list`"
                ),
                None => "there is no earlier session to continue".into(),
            };
            return Err(HomeError::new(HomeErrorKind::NotFound, message));
        }
        query.offset += page.len();
        if let Some(session) =
            page.into_iter().find(|session| reference.is_some() || session.message_count > 0)
        {
            return Ok(session);
        }
    }
}
