//! Erasing one guest from every tier.

use hermes_core::memory::{Deletion, ExternalMemory, InMemoryProvider, SessionInfo, SessionStore};
use hermes_types::{Scope, UserId};

use super::{PROVIDERS, outbox, provider};
use crate::{Home, HomeError, HomeErrorKind};

impl Home {
    /// Drops what still waits to be sent to the memory provider for sessions that were deleted,
    /// and the API's copies of what was said in them.
    pub async fn forget_sessions(&self, deleted: &[SessionInfo]) -> Result<(), HomeError> {
        #[cfg(feature = "api")]
        if let Some(store) = self.api_records().await? {
            crate::api::forget_sessions(&*store, deleted).await.map_err(HomeError::other)?;
        }
        for (name, _) in PROVIDERS.iter().filter(|(name, _)| outbox(self, name).exists()) {
            let memory =
                ExternalMemory::new(InMemoryProvider::new()).with_outbox(outbox(self, name));
            for session in deleted {
                memory.discard(&session.user, &session.id).await.map_err(HomeError::other)?;
            }
        }
        Ok(())
    }

    /// Erases a guest's notes with their history, their conversations, jobs and API tokens, the
    /// API's copies of what they said, what waits to be sent for them, and what the memory provider
    /// holds. Returns whether the home held anything of theirs. Their pairing stays, and so does
    /// the gateway's record of their chats' ids and names.
    ///
    /// The home is cleared first, so a provider that is down leaves only its own part to do.
    pub async fn forget_user(&self, user: &UserId) -> Result<bool, HomeError> {
        if user.is_owner() {
            return Err(HomeError::invalid("only a guest can be forgotten"));
        }
        let (notebook, scope) = (self.notebook()?, Scope::User(user.clone()));
        let mut found = notebook.store().scopes().await.map_err(HomeError::other)?.contains(&scope);
        notebook.store().erase(&scope).await.map_err(HomeError::other)?;
        if self.may_have_sessions() {
            let sessions = self.sessions().await?;
            let deleted = sessions.delete(&Scope::Shared, &Deletion::user(user.clone())).await;
            found |= !deleted.map_err(HomeError::other)?.is_empty();
        }
        #[cfg(feature = "cron")]
        {
            found |= self.jobs().await?.forget(user).await.map_err(HomeError::other)? > 0;
        }
        #[cfg(feature = "api")]
        if let Some(store) = self.api_records().await? {
            found |= crate::api::forget_user(&*store, user).await.map_err(HomeError::other)?;
        }
        // Providers that were used earlier may have left an outbox or files of their own here.
        for (name, service) in PROVIDERS {
            let local = service.is_none().then(|| provider(self, name).ok()).flatten();
            let memory = local.map_or_else(|| InMemoryProvider::new().into(), ExternalMemory::new);
            memory.with_outbox(outbox(self, name)).forget(user).await.map_err(HomeError::other)?;
        }
        let left = |error: &dyn std::fmt::Display| {
            let message =
                format!("{user} is erased from this home, but not from the provider: {error}");
            HomeError::new(HomeErrorKind::Other, message)
        };
        if let Some(memory) = self.external_memory().map_err(|error| left(&error))? {
            memory.forget(user).await.map_err(|error| left(&error))?;
        }
        Ok(found)
    }
}
