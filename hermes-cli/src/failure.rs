//! How a command fails, and the exit codes that scripts see.

use std::error::Error;

/// What every command returns. `?` accepts any error.
pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Failed = 1,
    Usage = 2,
    /// The turn ended at a limit, before the model had finished.
    Limit = 3,
    Interrupted = 130,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub exit: Exit,
    /// Empty if the command has already said what went wrong.
    pub message: String,
}

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into() }
    }

    pub(crate) fn report(&self) {
        if !self.message.is_empty() {
            crate::output::note(format_args!("error: {}", self.message));
        }
    }

    /// The arguments are at fault.
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, message: message.into() }
    }
}

/// Joins the causes, leaving out any that an outer message already quotes.
impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}
