//! Turning voice notes into text.

use async_trait::async_trait;
use hermes_core::UserId;

use crate::{File, GatewayError};

/// Turns a recording into text.
#[async_trait]
pub trait Transcriber: Send + Sync {
    /// What is said in `recording`.
    async fn transcribe(&self, recording: Recording) -> Result<String, GatewayError>;
}

/// The argument of [`Transcriber::transcribe`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recording {
    /// The sound. Its name ends as its format does, such as `.ogg`.
    pub file: File,
    /// Who sent it.
    pub user: UserId,
}

impl Recording {
    /// A recording that `user` sent.
    pub fn new(file: File, user: impl Into<UserId>) -> Self {
        Self { file, user: user.into() }
    }
}

#[cfg(feature = "telegram")]
pub use http::HttpTranscriber;

#[cfg(feature = "telegram")]
mod http {
    use std::time::Duration;

    use hermes_core::types::Secret;
    use hermes_http::HttpError;
    use hermes_screen::Masker;
    use reqwest::multipart::{Form, Part};
    use serde_json::Value;

    use super::{File, GatewayError, Recording, Transcriber, async_trait};
    use crate::GatewayErrorKind;

    const TIMEOUT: Duration = Duration::from_secs(120);
    const MAX_ANSWER_BYTES: usize = 1 << 20;

    /// A service with OpenAI's `/audio/transcriptions`, such as OpenAI, Groq or a local Whisper.
    #[derive(Clone, Debug)]
    pub struct HttpTranscriber {
        url: String,
        model: String,
        key: Option<Secret>,
    }

    impl HttpTranscriber {
        /// The service at `base_url`, such as `https://api.openai.com/v1`.
        pub fn new(base_url: &str, model: impl Into<String>) -> Self {
            let url = format!("{}/audio/transcriptions", base_url.trim_end_matches('/'));
            Self { url, model: model.into(), key: None }
        }

        /// Sets the bearer token.
        pub fn with_key(mut self, key: impl Into<Secret>) -> Self {
            self.key = Some(key.into());
            self
        }

        async fn post(&self, recording: File) -> Result<(u16, Vec<u8>), HttpError> {
            let file = Part::bytes(recording.bytes).file_name(recording.name);
            let form = Form::new().text("model", self.model.clone()).part("file", file);
            let mut request = hermes_http::client_for(&self.url)?.post(&self.url).multipart(form);
            if let Some(key) = &self.key {
                request = request.bearer_auth(key.expose());
            }
            let response = request.timeout(TIMEOUT).send().await?;
            let status = response.status().as_u16();
            Ok((status, hermes_http::read_body(response, MAX_ANSWER_BYTES).await?))
        }
    }

    #[async_trait]
    impl Transcriber for HttpTranscriber {
        async fn transcribe(&self, recording: Recording) -> Result<String, GatewayError> {
            let failed = |why: &str| {
                let masker = Masker::new().with_values(self.key.iter().map(Secret::expose));
                let message = format!("the transcription failed: {}", masker.mask(why));
                GatewayError::new(GatewayErrorKind::Unavailable, message)
            };
            let (status, body) =
                self.post(recording.file).await.map_err(|e| failed(&e.to_string()))?;
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            match body["text"].as_str() {
                Some(text) if status == 200 => Ok(text.to_owned()),
                _ => {
                    let reason = body["error"]["message"].as_str().unwrap_or("no text came back");
                    Err(failed(&format!("status {status}: {reason}")))
                }
            }
        }
    }
}
