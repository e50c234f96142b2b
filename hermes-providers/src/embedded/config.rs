//! A model's `config.json` and `generation_config.json`.

use std::path::Path;

use hermes_types::BoxError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) const FILE: &str = "config.json";
pub(super) const GENERATION_FILE: &str = "generation_config.json";
/// For the JSON and template files. The largest `tokenizer.json` in use has about 35 MB.
pub(super) const MAX_FILE_BYTES: u64 = 128 << 20;
const MODEL_TYPES: [&str; 4] = ["granite", "granitemoehybrid", "llama", "smollm3"];

/// The shape of a decoder. The multipliers are Granite's.
#[derive(Deserialize)]
pub(super) struct Config {
    pub(super) vocab_size: usize,
    pub(super) hidden_size: usize,
    pub(super) num_hidden_layers: usize,
    pub(super) num_attention_heads: usize,
    pub(super) max_position_embeddings: u32,
    pub(super) rms_norm_eps: f32,
    pub(super) embedding_multiplier: Option<f64>,
    pub(super) residual_multiplier: Option<f64>,
    pub(super) attention_multiplier: Option<f32>,
    pub(super) logits_scaling: Option<f64>,
    #[serde(default)]
    pub(super) eos_token_id: Value,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rope_theta: Option<f64>,
    #[serde(default)]
    rope_parameters: Value,
    position_embedding_type: Option<String>,
    /// Despite the name, 1 marks a layer that does rotate.
    no_rope_layers: Option<Vec<u8>>,
}

impl Config {
    pub(super) fn read(folder: &Path) -> Result<Self, BoxError> {
        let json: Value = read_json(&folder.join(FILE))?;
        if let Some(feature) = unsupported_feature(&json) {
            let known = "it runs attention-only Granite, SmolLM3 and Llama models";
            return Err(format!("the embedded provider does not support {feature}; {known}").into());
        }
        let config = Self::deserialize(json).map_err(|error| format!("{FILE}: {error}"))?;
        let heads = config.num_attention_heads;
        let sizes = [heads, config.key_heads(), config.hidden_size, config.head_dim.unwrap_or(1)];
        if sizes.iter().any(|size| !(1..=1 << 20).contains(size))
            || !heads.is_multiple_of(config.key_heads())
        {
            return Err(format!("{FILE}: the sizes of the attention heads make no sense").into());
        }
        Ok(config)
    }

    pub(super) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub(super) fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub(super) fn rope_base(&self) -> f64 {
        self.rope_theta.or(self.rope_parameters["rope_theta"].as_f64()).unwrap_or(10_000.0)
    }

    pub(super) fn rotates(&self, layer: usize) -> bool {
        self.position_embedding_type.as_deref() != Some("nope")
            && self.no_rope_layers.as_ref().and_then(|layers| layers.get(layer)) != Some(&0)
    }
}

/// The first setting that the decoder would otherwise get wrong in silence.
fn unsupported_feature(json: &Value) -> Option<String> {
    let is_set = |value: &Value| !(value.is_null() || value == false || value == 0);
    let is_not =
        |value: &Value, known: &[&str]| value.as_str().is_some_and(|v| !known.contains(&v));
    let switches = [
        "num_local_experts",
        "rope_scaling",
        "attention_bias",
        "mlp_bias",
        "use_sliding_window",
        "quantization_config",
    ];
    let mut layers = json["layer_types"].as_array().into_iter().flatten();
    if !MODEL_TYPES.iter().any(|known| json["model_type"] == *known) {
        Some(format!("the model type {}", json["model_type"]))
    } else if let Some(layer) = layers.find(|kind| is_not(kind, &["attention", "full_attention"])) {
        Some(format!("layers of type {layer}"))
    } else if is_not(&json["hidden_act"], &["silu"]) {
        Some(format!("the activation {}", json["hidden_act"]))
    } else if is_not(&json["rope_parameters"]["rope_type"], &["default"]) {
        Some("`rope_scaling`".into())
    } else {
        switches.iter().find(|key| is_set(&json[key])).map(|key| format!("`{key}`"))
    }
}

/// How the model's makers advise sampling from it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Generation {
    pub(super) do_sample: bool,
    pub(super) temperature: Option<f64>,
    pub(super) top_p: Option<f64>,
    pub(super) eos_token_id: Value,
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, BoxError> {
    let text = hermes_files::read_text(path, MAX_FILE_BYTES)?;
    Ok(serde_json::from_str(text.as_str())
        .map_err(|error| format!("{}: {error}", path.display()))?)
}

pub(super) fn read_optional_json<T: DeserializeOwned + Default>(
    path: &Path,
) -> Result<T, BoxError> {
    if path.exists() { read_json(path) } else { Ok(T::default()) }
}
