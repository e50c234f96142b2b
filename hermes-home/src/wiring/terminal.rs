//! The execution environment.

use hermes_core::AgentBuilder;

use crate::{Check, Home, HomeError, RunOptions};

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
