//! Keeps Ollama from cutting a prompt unnoticed.
//!
//! Its own API is told not to. Its compatible routes cannot be told, and drop the oldest messages
//! without a sign. So when a reply bears Ollama's marks, and the prompt may be larger than the
//! loaded context, the same prompt is put to its own API, which refuses one that does not fit.
//! That costs one output token, as the server caches the prompt for the real request.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use hermes_types::Part;
use reqwest::Response;
use serde_json::Value;

use super::exchange::Encoded;
use super::outgoing::Outgoing;
use super::{HttpProvider, WireFormat};
use crate::{ChatRequest, ProviderError, ProviderErrorKind};

/// A prompt that surely has fewer tokens than this is not worth a question.
const SMALLEST_CONTEXT: usize = 2048;

#[derive(Default)]
pub(super) struct OllamaGuard {
    /// A reply on a compatible route looked like Ollama's.
    suspected: AtomicBool,
    asked_of_vision: AtomicBool,
    /// The loaded model's context length, or `None` if the server would not say.
    loaded: OnceLock<Option<u32>>,
}

impl OllamaGuard {
    pub(super) fn is_suspected(&self) -> bool {
        self.suspected.load(Ordering::Relaxed)
    }

    pub(super) fn context_length(&self) -> Option<u32> {
        self.loaded.get().copied().flatten()
    }
}

impl HttpProvider {
    /// Like [`open`](Self::open), but a prompt that Ollama would cut is an error.
    pub(super) async fn open_uncut(
        &self,
        request: &ChatRequest,
        encoded: &Encoded,
    ) -> Result<(Response, Bytes), ProviderError> {
        if self.format == WireFormat::Ollama {
            return match self.open(encoded).await {
                Err(error) => Err(self.with_loaded_context(error).await),
                opened => opened,
            };
        }
        let guard = &self.shared.ollama;
        if guard.loaded.get().is_none() {
            let (response, first) = self.open(encoded).await?;
            if !bears_ollamas_marks(&first) {
                return Ok((response, first));
            }
            guard.suspected.store(true, Ordering::Relaxed);
            let tokens = most_tokens(&encoded.body);
            let fits = |context: u32| tokens <= context as usize;
            if tokens <= SMALLEST_CONTEXT || self.loaded_context().await.is_none_or(fits) {
                return Ok((response, first));
            }
            // The reply is dropped here, or the server would finish it before taking the question.
        }
        if guard
            .context_length()
            .is_some_and(|context| most_tokens(&encoded.body) > context as usize)
        {
            self.check_fit(request).await?;
        }
        self.open(encoded).await
    }

    async fn check_fit(&self, request: &ChatRequest) -> Result<(), ProviderError> {
        let mut outgoing =
            Outgoing::new(self, WireFormat::Ollama, request, self.quirks(), &|_| false)?;
        (outgoing.max_tokens, outgoing.effort, outgoing.output) = (Some(1), None, None);
        let body = WireFormat::Ollama.encode(&outgoing)?;
        let url = WireFormat::Ollama.chat_url(&self.endpoint, &self.model);
        match self.send(url, Some(body.into())).await {
            Err(error) if error.kind() == ProviderErrorKind::ContextTooLong => {
                let message = format!(
                    "{error} (Ollama would cut the prompt; for a larger context use the provider \
                     `ollama`, or set OLLAMA_CONTEXT_LENGTH on the server)"
                );
                Err(self.with_loaded_context(error.with_message(message)).await)
            }
            checked => checked.map(drop),
        }
    }

    async fn with_loaded_context(&self, error: ProviderError) -> ProviderError {
        if error.kind() != ProviderErrorKind::ContextTooLong {
            return error;
        }
        self.loaded_context().await.into_iter().fold(error, ProviderError::with_context_length)
    }

    async fn loaded_context(&self) -> Option<u32> {
        let loaded = &self.shared.ollama.loaded;
        if let Some(known) = loaded.get() {
            return *known;
        }
        let running = self.look_up(self.endpoint.route(WireFormat::Ollama, "ps"), None).await;
        // A server without the route will never say. Any other is asked again next time.
        let never_says = running.as_ref().is_err_and(|error| !error.is_transient());
        let context = running.ok().and_then(|running| {
            let is_ours =
                |entry: &&Value| entry["name"].as_str().is_some_and(|name| self.is_named(name));
            let entry = running["models"].as_array()?.iter().find(is_ours)?;
            u32::try_from(entry["context_length"].as_u64()?).ok()
        });
        if context.is_none() && self.format != WireFormat::Ollama {
            tracing::warn!(
                endpoint = self.base_url(),
                "this looks like Ollama, but /api/ps does not tell its context length, so a long \
                 prompt may be cut unnoticed; use the provider `ollama`"
            );
        }
        if context.is_some() || never_says { *loaded.get_or_init(|| context) } else { None }
    }

    /// Ollama ignores pictures that its model cannot see, so it is asked before the first is sent.
    pub(super) async fn learn_of_vision(&self, request: &ChatRequest) {
        let is_picture = |part: &Part| match part {
            Part::ToolResult(result) => !result.images.is_empty(),
            part => matches!(part, Part::Image(_)),
        };
        let asked = &self.shared.ollama.asked_of_vision;
        if self.format != WireFormat::Ollama
            || asked.load(Ordering::Relaxed)
            || !request.messages.iter().flat_map(|message| &message.parts).any(is_picture)
        {
            return;
        }
        let Ok(model) = self.ask_about_model().await else { return };
        asked.store(true, Ordering::Relaxed);
        if model.vision == Some(false) {
            let mut quirks = self.quirks();
            quirks.no_images = true;
            self.shared.learnt().quirks = Some(quirks);
        }
    }
}

/// Ollama names itself on the chat route. On the other two its ids have a form of their own.
fn bears_ollamas_marks(first: &[u8]) -> bool {
    let first = &first[..first.len().min(1024)];
    let after = |mark: &str| {
        memchr::memmem::find(first, mark.as_bytes()).map(|at| &first[at + mark.len()..])
    };
    let id = |mark| after(mark)?.split(|&byte| byte == b'"').next();
    after(r#""fp_ollama""#).is_some()
        || id(r#","id":"resp_"#)
            .is_some_and(|id| (1..=6).contains(&id.len()) && id.iter().all(u8::is_ascii_digit))
        || id(r#"{"id":"msg_"#).is_some_and(|id| {
            id.len() == 24 && id.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        })
}

/// A high guess at the tokens in a body: three letters, two bytes of other scripts, or one digit
/// or sign to the token.
fn most_tokens(body: &[u8]) -> usize {
    let sixths = body.iter().map(|byte| match byte {
        b'a'..=b'z' | b' ' => 2,
        0x80.. => 3,
        _ => 6,
    });
    sixths.sum::<usize>() / 6
}
