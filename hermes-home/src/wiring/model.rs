//! The model, its fallbacks and the models for side tasks.

use std::sync::Arc;

use hermes_core::AgentBuilder;
use hermes_core::providers::Provider;

use crate::{Check, Home, HomeError, HomeErrorKind, RunOptions};

pub(super) const KEYS: &[&str] = &[];

pub(super) async fn apply(
    _home: &Home,
    _options: &RunOptions,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    Ok(builder)
}

pub(super) async fn check(_home: &Home) -> Vec<Check> {
    Vec::new()
}

/// The provider for the conversation.
pub(super) async fn provider(
    _home: &Home,
    _options: &RunOptions,
) -> Result<Arc<dyn Provider>, HomeError> {
    Err(HomeError::new(HomeErrorKind::NotSetUp, "no model is set up; run `hermes setup`"))
}

/// The provider that a section such as `delegation` or `auxiliary.compression` names with its
/// `provider`, `model`, `base_url` and `api_key`. `None` means the conversation's own.
pub(super) async fn side_provider(
    _home: &Home,
    _options: &RunOptions,
    _section: &str,
) -> Result<Option<Arc<dyn Provider>>, HomeError> {
    Ok(None)
}
