//! The services that are known by name, as rows of data.

use reqwest::Url;

use super::WireFormat::{self, AnthropicMessages, ChatCompletions, Gemini, Ollama, Responses};
use crate::ProviderError;

/// A model service that is known by name: its address, format and key variables.
#[derive(Debug, PartialEq)]
pub struct Service {
    /// The name, then its aliases.
    names: &'static [&'static str],
    title: &'static str,
    format: WireFormat,
    base_url: &'static str,
    key_variables: &'static [&'static str],
    base_url_variable: &'static str,
    /// Hosts that belong to the service, besides that of `base_url`.
    host_suffixes: &'static [&'static str],
    pub(crate) quirks: Quirks,
}

/// Where a server departs from its format. Rows state these, and `repair` learns more from errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quirks {
    /// The header for the key, if it is not the format's own.
    pub key_header: Option<&'static str>,
    /// The most output tokens that may be asked for.
    pub output_cap: Option<u32>,
    /// Takes `max_completion_tokens` in place of `max_tokens`.
    pub max_completion_tokens: bool,
    /// Takes `prompt_cache_key`.
    pub cache_key: bool,
    /// Fronts other vendors: takes `reasoning: {effort}`, and passes cache marks on to Claude.
    pub router: bool,
    /// Wants `reasoning_content` on every turn with calls.
    pub reasoning_content: bool,
    /// Thinks unless sent `thinking: {type: "disabled"}`, and cannot be forced to call meanwhile.
    pub thinking_switch: bool,
    /// Wants a thought signature on the first call of every turn.
    pub signed_calls: bool,
    /// Wants call ids of nine letters and digits, and no user message straight after a result.
    pub mistral_history: bool,
    /// Has a JSON mode but takes no schema for it.
    pub no_output_schema: bool,
    pub no_stream_options: bool,
    pub no_temperature: bool,
    pub no_reasoning: bool,
    pub no_images: bool,
    /// A tool cannot be forced by name.
    pub no_named_choice: bool,
    /// No call can be forced.
    pub no_forced_choice: bool,
}

impl Quirks {
    pub(crate) const NONE: Self = Self {
        key_header: None,
        output_cap: None,
        max_completion_tokens: false,
        cache_key: false,
        router: false,
        reasoning_content: false,
        thinking_switch: false,
        signed_calls: false,
        mistral_history: false,
        no_output_schema: false,
        no_stream_options: false,
        no_temperature: false,
        no_reasoning: false,
        no_images: false,
        no_named_choice: false,
        no_forced_choice: false,
    };
}

const NONE: Quirks = Quirks::NONE;
const OPENAI: Quirks = Quirks { max_completion_tokens: true, cache_key: true, ..NONE };
const ROUTER: Quirks = Quirks { router: true, ..NONE };

const fn row(
    names: &'static [&'static str],
    title: &'static str,
    format: WireFormat,
    base_url: &'static str,
    key_variables: &'static [&'static str],
    base_url_variable: &'static str,
    quirks: Quirks,
) -> Service {
    Service {
        names,
        title,
        format,
        base_url,
        key_variables,
        base_url_variable,
        host_suffixes: &[],
        quirks,
    }
}

/// In the order in which a key in the environment picks one.
#[rustfmt::skip]
static SERVICES: &[Service] = &[
    row(&["openrouter"], "OpenRouter", ChatCompletions, "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"], "OPENROUTER_BASE_URL", ROUTER),
    row(&["anthropic", "claude"], "Anthropic", AnthropicMessages, "https://api.anthropic.com", &["ANTHROPIC_API_KEY", "ANTHROPIC_TOKEN"], "ANTHROPIC_BASE_URL", NONE),
    row(&["openai", "openai-api"], "OpenAI", Responses, "https://api.openai.com/v1", &["OPENAI_API_KEY"], "OPENAI_BASE_URL", OPENAI),
    row(&["gemini", "google"], "Google Gemini", Gemini, "https://generativelanguage.googleapis.com/v1beta", &["GOOGLE_API_KEY", "GEMINI_API_KEY"], "GEMINI_BASE_URL",
        Quirks { signed_calls: true, ..NONE }),
    row(&["nous", "nous-portal"], "Nous Portal", ChatCompletions, "https://inference-api.nousresearch.com/v1", &["NOUS_API_KEY"], "NOUS_BASE_URL", ROUTER),
    row(&["deepseek"], "DeepSeek", ChatCompletions, "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"], "DEEPSEEK_BASE_URL",
        Quirks { reasoning_content: true, thinking_switch: true, no_output_schema: true, no_images: true, ..NONE }),
    row(&["groq"], "Groq", ChatCompletions, "https://api.groq.com/openai/v1", &["GROQ_API_KEY"], "GROQ_BASE_URL", NONE),
    row(&["mistral"], "Mistral", ChatCompletions, "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"], "MISTRAL_BASE_URL",
        Quirks { mistral_history: true, no_stream_options: true, cache_key: true, ..NONE }),
    row(&["xai", "x-ai", "grok"], "xAI", ChatCompletions, "https://api.x.ai/v1", &["XAI_API_KEY"], "XAI_BASE_URL", NONE),
    row(&["together"], "Together", ChatCompletions, "https://api.together.xyz/v1", &["TOGETHER_API_KEY"], "TOGETHER_BASE_URL", NONE),
    Service {
        host_suffixes: &[".openai.azure.com", ".services.ai.azure.com"],
        ..row(&["azure", "azure-openai", "azure-foundry"], "Azure OpenAI", ChatCompletions, "", &["AZURE_OPENAI_API_KEY", "AZURE_FOUNDRY_API_KEY"], "AZURE_OPENAI_ENDPOINT",
            Quirks { key_header: Some("api-key"), max_completion_tokens: true, ..NONE })
    },
    row(&["zai", "glm"], "Z.AI", ChatCompletions, "https://api.z.ai/api/paas/v4", &["GLM_API_KEY", "ZAI_API_KEY"], "GLM_BASE_URL", NONE),
    row(&["kimi-coding", "kimi", "moonshot"], "Moonshot Kimi", ChatCompletions, "https://api.moonshot.ai/v1", &["KIMI_API_KEY"], "KIMI_BASE_URL",
        Quirks { reasoning_content: true, ..NONE }),
    row(&["minimax"], "MiniMax", AnthropicMessages, "https://api.minimax.io/anthropic", &["MINIMAX_API_KEY"], "MINIMAX_BASE_URL",
        Quirks { key_header: Some("authorization"), ..NONE }),
    row(&["alibaba", "dashscope"], "Alibaba DashScope", ChatCompletions, "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", &["DASHSCOPE_API_KEY"], "DASHSCOPE_BASE_URL", NONE),
    row(&["nvidia"], "NVIDIA", ChatCompletions, "https://integrate.api.nvidia.com/v1", &["NVIDIA_API_KEY"], "NVIDIA_BASE_URL", NONE),
    row(&["huggingface", "hf"], "Hugging Face", ChatCompletions, "https://router.huggingface.co/v1", &["HF_TOKEN"], "HF_BASE_URL", NONE),
    row(&["ollama-cloud"], "Ollama Cloud", Ollama, "https://ollama.com", &["OLLAMA_API_KEY"], "OLLAMA_CLOUD_BASE_URL", NONE),
    row(&["ollama"], "Ollama", Ollama, "http://127.0.0.1:11434", &[], "OLLAMA_BASE_URL", NONE),
    row(&["llamacpp", "llama.cpp", "llama-cpp"], "llama.cpp", ChatCompletions, "http://127.0.0.1:8080/v1", &["LLAMA_API_KEY"], "LLAMACPP_BASE_URL", NONE),
    row(&["vllm"], "vLLM", ChatCompletions, "http://127.0.0.1:8000/v1", &["VLLM_API_KEY"], "VLLM_BASE_URL", NONE),
    row(&["lmstudio", "lm-studio"], "LM Studio", ChatCompletions, "http://127.0.0.1:1234/v1", &["LM_API_KEY"], "LM_BASE_URL",
        Quirks { no_named_choice: true, ..NONE }),
];

impl Service {
    /// Every known service.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        SERVICES.iter()
    }

    /// The service with this name or alias, in any case. The error lists the names.
    pub fn named(name: &str) -> Result<&'static Self, ProviderError> {
        let is_name = |known: &&str| known.eq_ignore_ascii_case(name.trim());
        Self::all().find(|service| service.names.iter().any(is_name)).ok_or_else(|| {
            let known = Self::all().map(Self::name).collect::<Vec<_>>().join(", ");
            ProviderError::bad_request(format!("unknown service {name:?}; use one of {known}"))
        })
    }

    /// The hosted service that an `https` address belongs to, and whose key may be sent there.
    pub fn at(base_url: &str) -> Option<&'static Self> {
        let url = Url::parse(base_url).ok().filter(|url| url.scheme() == "https")?;
        let host = url.host_str()?;
        Self::all().find(|service| {
            let own = service.base_url.strip_prefix("https://");
            own.and_then(|rest| rest.split('/').next()) == Some(host)
                || service.host_suffixes.iter().any(|suffix| host.ends_with(suffix))
        })
    }

    /// The name in a model string or a config file, such as `anthropic`.
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// The name for people.
    pub fn title(&self) -> &'static str {
        self.title
    }

    /// The format that it speaks best.
    pub fn format(&self) -> WireFormat {
        self.format
    }

    /// Its usual address, or `None` if each account has its own.
    pub fn base_url(&self) -> Option<&'static str> {
        Some(self.base_url).filter(|url| !url.is_empty())
    }

    /// The environment variables that may hold its key, the preferred one first.
    pub fn key_variables(&self) -> &'static [&'static str] {
        self.key_variables
    }

    /// The environment variable that may hold another address for it.
    pub fn base_url_variable(&self) -> &'static str {
        self.base_url_variable
    }

    /// Whether it is a server that people run themselves, which needs no key.
    pub fn is_local(&self) -> bool {
        self.base_url.starts_with("http://")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_and_address_leads_to_its_own_row() {
        for service in Service::all() {
            for name in service.names {
                assert_eq!(Service::named(&name.to_uppercase()).unwrap(), service);
            }
            if let Some(url) = service.base_url().filter(|_| !service.is_local()) {
                assert_eq!(Service::at(url), Some(service));
                assert!(!service.key_variables().is_empty());
            }
        }
    }

    #[test]
    fn a_host_that_only_looks_like_a_service_is_not_it() {
        for url in [
            "https://api.openai.com.example.org/v1",
            "https://example.org/api.openai.com",
            "https://api.openai.com@example.org",
            "http://api.openai.com/v1",
        ] {
            assert_eq!(Service::at(url), None, "{url}");
        }
        assert_eq!(Service::at("https://mine.openai.azure.com").unwrap().name(), "azure");
    }
}
