//! Asking a service about its models.

use serde_json::{Value, json};

use super::catalog::Known;
use super::formats::items;
use super::{HttpProvider, WireFormat};
use crate::{ModelInfo, Provider, ProviderError};

const MAX_PAGES: usize = 20;
/// Where the services put the context length. A loaded context comes before a model's largest.
const CONTEXT_FIELDS: [&str; 8] = [
    "/meta/n_ctx",
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
    "/inputTokenLimit",
    "/meta/n_ctx_train",
];
const OUTPUT_FIELDS: [&str; 4] = [
    "/max_tokens",
    "/outputTokenLimit",
    "/max_completion_tokens",
    "/top_provider/max_completion_tokens",
];

impl HttpProvider {
    pub(super) async fn ask_for_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        let (route, size, next) = match self.format {
            WireFormat::Ollama => ("tags", None, ""),
            WireFormat::AnthropicMessages => ("models", Some("limit"), "after_id"),
            WireFormat::Gemini => ("models", Some("pageSize"), "pageToken"),
            WireFormat::ChatCompletions | WireFormat::Responses => ("models", None, ""),
        };
        let mut models = Vec::new();
        let mut cursor = None::<String>;
        for _ in 0..MAX_PAGES {
            let mut url = self.endpoint.route(self.format, route);
            if let Some(size) = size {
                let cursor = cursor.as_deref().map(|cursor| (next, cursor));
                url.query_pairs_mut().append_pair(size, "1000").extend_pairs(cursor);
            }
            let page = self.look_up(url, None).await?;
            // An empty Ollama gives `null` for its list.
            let list = page.get("data").or(page.get("models")).or(page.is_array().then_some(&page));
            let list =
                list.ok_or_else(|| ProviderError::transport("the answer holds no list of models"))?;
            models.extend(items(list).filter_map(model_info));
            let last = page["last_id"].as_str().filter(|_| page["has_more"] == true);
            cursor = last.or(page["nextPageToken"].as_str()).map(Into::into);
            if size.is_none() || cursor.as_ref().is_none_or(String::is_empty) {
                return Ok(models);
            }
        }
        Err(ProviderError::transport(format!("the list of models is over {MAX_PAGES} pages long")))
    }

    pub(super) async fn ask_about_model(&self) -> Result<ModelInfo, ProviderError> {
        let own = self.model();
        if self.format == WireFormat::Ollama {
            let url = self.endpoint.route(self.format, "show");
            let shown = self.look_up(url, Some(json!({"model": self.model}))).await?;
            let mut facts = shown["model_info"].as_object().into_iter().flatten();
            let largest = facts.find(|(name, _)| name.ends_with(".context_length"));
            let largest = largest.and_then(|(_, tokens)| count(tokens));
            return Ok(ModelInfo {
                context_length: own.context_length.into_iter().chain(largest).min(),
                vision: lists(&shown["capabilities"], "vision"),
                ..own
            });
        }
        let models = self.ask_for_models().await?;
        // llama.cpp serves its one model under any name.
        let only = models.first().filter(|_| models.len() == 1);
        let Some(told) = models.iter().find(|model| self.is_named(&model.name)).or(only) else {
            return Ok(own);
        };
        Ok(ModelInfo {
            context_length: self.context_length.or(told.context_length).or(own.context_length),
            max_output_tokens: own.max_output_tokens.or(told.max_output_tokens),
            vision: own.vision.or(told.vision),
            ..own
        })
    }

    /// Whether a service's `name` for a model means ours.
    pub(super) fn is_named(&self, name: &str) -> bool {
        let bare = |name: &str| {
            name.trim_start_matches("models/").trim_end_matches(":latest").to_lowercase()
        };
        bare(name) == bare(&self.model)
    }
}

fn model_info(entry: &Value) -> Option<ModelInfo> {
    if lists(&entry["supportedGenerationMethods"], "generateContent") == Some(false) {
        return None;
    }
    let name = entry["id"].as_str().or(entry["name"].as_str())?;
    let name = name.strip_prefix("models/").unwrap_or(name);
    let first = |fields: &[&str]| fields.iter().find_map(|field| count(entry.pointer(field)?));
    let flag = |field| entry.pointer(field)?.as_bool();
    Some(ModelInfo {
        context_length: first(&CONTEXT_FIELDS).or_else(|| Some(Known::find(name)?.context_length)),
        max_output_tokens: first(&OUTPUT_FIELDS),
        vision: flag("/capabilities/image_input/supported")
            .or(flag("/capabilities/vision"))
            .or(lists(&entry["architecture"]["input_modalities"], "image")),
        ..ModelInfo::new(name)
    })
}

fn count(tokens: &Value) -> Option<u32> {
    u32::try_from(tokens.as_u64()?).ok().filter(|&tokens| tokens > 0)
}

/// Whether `list` holds `word`, or `None` if there is no list.
fn lists(list: &Value, word: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|item| item == word))
}
