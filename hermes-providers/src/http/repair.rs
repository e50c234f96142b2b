//! Mends a request that a service turned down for one setting, by reading its complaint.

use std::collections::HashSet;

use hermes_types::{Message, Part};

use super::failure::numbers;
use super::history::digest;
use super::service::Quirks;
use crate::{ProviderError, ProviderErrorKind};

/// How many turns with a rejected signature are remembered.
const MAX_REJECTED: usize = 4096;
const SIGNATURE: &[&str] = &[
    "signature",
    "bound to a different conversation",
    "cannot be modified",
    "encrypted_content",
    "could not be verified",
    "could not be decrypted",
    "required following item",
    "required 'reasoning' item",
    "item with id",
];
const OUTPUT_LIMIT: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];
const NO_IMAGES: &[&str] = &[
    "image input is not supported",
    "support image",
    "support vision",
    "not a multimodal model",
    "image_url is only supported",
    "unknown variant `image_url`",
];

/// What to send differently.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Adjustments {
    pub quirks: Quirks,
    /// Treat the model's own turns as foreign, which drops their signatures.
    pub unsigned: bool,
}

impl Adjustments {
    /// The adjustments to try after `error`, if it names something that can be changed.
    pub(crate) fn after(mut self, error: &ProviderError, max_tokens: Option<u32>) -> Option<Self> {
        let before = self;
        let message = error.to_string().to_lowercase();
        let message = message.split_once(": ").map_or(&*message, |(_status, said)| said);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let quirks = &mut self.quirks;
        match error.kind() {
            // When the output limit takes most of the context, a shorter prompt is not the cure.
            ProviderErrorKind::ContextTooLong
                if says(OUTPUT_LIMIT) || says(&["completion", "output"]) =>
            {
                let context = error.context_length()?;
                quirks.output_cap = Some(context / 4).filter(|_| max_tokens > Some(context / 2));
                quirks.output_cap?;
            }
            ProviderErrorKind::BadRequest => {
                if says(SIGNATURE) && !says(&["missing a thought"]) {
                    self.unsigned = true;
                } else if says(&["missing a thought"]) {
                    quirks.signed_calls = true;
                } else if says(&["reasoning_content"]) && says(&["passed back", "missing"]) {
                    quirks.reasoning_content = true;
                } else if says(&["use 'max_completion_tokens'"]) {
                    quirks.max_completion_tokens = true;
                } else if says(OUTPUT_LIMIT) {
                    let sent = max_tokens?;
                    let limit = numbers(message).filter(|n| (256..sent).contains(n)).max()?;
                    quirks.output_cap = Some(limit - u32::from(says(&["exclusive"])));
                } else if says(&["stream_options"]) {
                    quirks.no_stream_options = true;
                } else if says(&["prompt_cache_key"]) {
                    quirks.cache_key = false;
                } else if says(&["tool_choice"]) {
                    quirks.no_forced_choice = true;
                } else if says(NO_IMAGES) {
                    quirks.no_images = true;
                } else if says(&["temperature"]) && says(&["support", "deprecated", "only"]) {
                    quirks.no_temperature = true;
                } else if says(&["think", "reasoning", "effort", "encrypted content"]) {
                    quirks.no_reasoning = true;
                }
            }
            _ => {}
        }
        Some(self).filter(|adjusted| *adjusted != before)
    }
}

/// The turns whose signatures a service has rejected, so that they are not sent again.
#[derive(Default)]
pub(crate) struct Rejected(HashSet<String>);

impl Rejected {
    pub(crate) fn contains(&self, message: &Message) -> bool {
        !self.0.is_empty() && fingerprint(message).is_some_and(|print| self.0.contains(&print))
    }

    pub(crate) fn add(&mut self, messages: &[Message]) {
        if self.0.len() > MAX_REJECTED {
            self.0.clear();
        }
        self.0.extend(messages.iter().filter_map(fingerprint));
    }
}

fn fingerprint(message: &Message) -> Option<String> {
    let replay = message.parts.iter().find_map(|part| match part {
        Part::Text(text) => text.replay.as_ref(),
        Part::Reasoning(reasoning) => reasoning.replay.as_ref(),
        Part::ToolCall(call) => call.replay.as_ref(),
        _ => None,
    })?;
    Some(digest(&format!("{replay}{}", message.reasoning())))
}
