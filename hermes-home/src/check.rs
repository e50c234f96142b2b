use serde::Serialize;

use crate::HomeError;

/// One finding about a home.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The part that was looked at, such as `model`.
    pub part: String,
    /// How it is.
    pub health: Health,
    /// What was found.
    pub message: String,
    /// What to do about it.
    pub fix: Option<String>,
}

/// How a part of a home is, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// It works.
    Ok,
    /// Nothing is wrong, but there is something to know.
    Note,
    /// It works, though perhaps not as its owner expects.
    Warning,
    /// It does not work.
    Failed,
}

impl Check {
    pub(crate) fn new(part: &str, health: Health, message: impl Into<String>) -> Self {
        Self { part: part.into(), health, message: message.into(), fix: None }
    }

    /// Passed with this message, or failed with the error's.
    pub(crate) fn from_result(part: &str, result: Result<String, HomeError>) -> Self {
        match result {
            Ok(message) => Self::new(part, Health::Ok, message),
            Err(error) => Self::new(part, Health::Failed, error.to_string()),
        }
    }

    pub(crate) fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }
}
