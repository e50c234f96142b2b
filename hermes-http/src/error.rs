//! Failed exchanges, in words that are safe to show.

use std::error::Error;

/// Why an HTTP exchange failed. The message names the host and the root cause, and never the
/// URL's path, query or credentials, which may hold a key.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct HttpError {
    kind: HttpErrorKind,
    message: String,
}

/// The kinds of [`HttpError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpErrorKind {
    /// No connection was made, so nothing was sent.
    Connect,
    /// The server took too long.
    Timeout,
    /// The body is over the caller's limit.
    TooLarge,
    /// The URL or a header is not valid.
    InvalidRequest,
    /// Anything else, such as a connection that broke.
    Other,
}

impl HttpError {
    pub(crate) fn new(kind: HttpErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> HttpErrorKind {
        self.kind
    }
}

#[doc(hidden)]
impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let host = match error.url().and_then(|url| Some((url.host_str()?, url.port()))) {
            Some((host, Some(port))) => format!("{host}:{port}"),
            Some((host, None)) => host.to_owned(),
            None => "the server".to_owned(),
        };
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_connect() {
            Self::new(HttpErrorKind::Connect, format!("cannot connect to {host}: {cause}"))
        } else if error.is_timeout() {
            Self::new(HttpErrorKind::Timeout, format!("{host} took too long to answer"))
        } else if error.is_builder() {
            Self::new(HttpErrorKind::InvalidRequest, format!("the request is not valid: {cause}"))
        } else {
            Self::new(HttpErrorKind::Other, format!("the exchange with {host} failed: {cause}"))
        }
    }
}
