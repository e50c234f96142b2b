//! Where a long-running service gets its agent from.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use hermes_types::BoxError;
use tokio::sync::Mutex;

use crate::{Agent, AgentError, AgentErrorKind};

/// Supplies the agent for each session that a service starts or resumes.
///
/// An [`Agent`] is a factory of itself. [`Reloading`] can build a new one while the service runs.
#[async_trait]
pub trait AgentFactory: Send + Sync {
    /// The current agent. It is called often, so it should be cheap.
    async fn agent(&self) -> Result<Agent, AgentError>;

    /// Reads the settings again. Open sessions keep the agent that they have, and so does the
    /// factory if this fails.
    async fn reload(&self) -> Result<(), AgentError> {
        Ok(())
    }
}

#[async_trait]
impl AgentFactory for Agent {
    async fn agent(&self) -> Result<Agent, AgentError> {
        Ok(self.clone())
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<F: AgentFactory + ?Sized> AgentFactory for Arc<F> {
    async fn agent(&self) -> Result<Agent, AgentError> {
        (**self).agent().await
    }

    async fn reload(&self) -> Result<(), AgentError> {
        (**self).reload().await
    }
}

type Build = dyn Fn() -> BoxFuture<'static, Result<Agent, BoxError>> + Send + Sync;

/// Builds an agent on first use, and again at each [`reload`](AgentFactory::reload).
/// Clones share the agent.
#[derive(Clone)]
pub struct Reloading {
    build: Arc<Build>,
    current: Arc<Mutex<Option<Agent>>>,
}

impl Reloading {
    /// A factory that calls `build` for each new agent. An [`AgentError`] from it is passed on as
    /// it is, and any other error is of the kind [`AgentErrorKind::Unavailable`].
    pub fn new<F, E>(build: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Agent, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let build: Arc<Build> = Arc::new(move || {
            let building = build();
            Box::pin(async { building.await.map_err(Into::into) })
        });
        Self { build, current: Arc::default() }
    }

    async fn build(&self) -> Result<Agent, AgentError> {
        (self.build)().await.map_err(|cause| match cause.downcast::<AgentError>() {
            Ok(error) => *error,
            Err(cause) => AgentError::wrap(AgentErrorKind::Unavailable, cause),
        })
    }
}

#[async_trait]
impl AgentFactory for Reloading {
    async fn agent(&self) -> Result<Agent, AgentError> {
        let mut current = self.current.lock().await;
        match &*current {
            Some(agent) => Ok(agent.clone()),
            None => Ok(current.insert(self.build().await?).clone()),
        }
    }

    async fn reload(&self) -> Result<(), AgentError> {
        let mut current = self.current.lock().await;
        *current = Some(self.build().await?);
        Ok(())
    }
}

impl fmt::Debug for Reloading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloading").finish_non_exhaustive()
    }
}
