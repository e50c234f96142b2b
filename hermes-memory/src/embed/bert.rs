//! A BERT encoder with mean pooling.

use std::path::Path;

use candle_core::{DType, Device, Module, Result, Tensor};
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder};
use hermes_types::BoxError;
use serde::Deserialize;
use tokenizers::{Tokenizer, TruncationParams};

pub(super) const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The length that the model was tuned for.
const MAX_TOKENS: usize = 256;
/// More than those tokens ever span, so that a huge text is not tokenised whole.
const MAX_BYTES: usize = MAX_TOKENS * 32;

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f64,
}

pub(super) struct Bert {
    tokenizer: Tokenizer,
    words: Embedding,
    /// With the embedding of the first token type added.
    positions: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Bert {
    pub(super) fn load(folder: &Path) -> std::result::Result<Self, BoxError> {
        let [config, tokenizer, weights] = FILES.map(|name| {
            std::fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"))
        });
        let config: Config = serde_json::from_slice(&config?)?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer?)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation))?;

        let weights = VarBuilder::from_buffered_safetensors(weights?, DType::F32, &Device::Cpu)?;
        let size = config.hidden_size;
        let table = |name, rows| weights.get((rows, size), &format!("embeddings.{name}.weight"));
        let positions = table("position_embeddings", config.max_position_embeddings)?
            .broadcast_add(&table("token_type_embeddings", config.type_vocab_size)?.get(0)?)?;
        let norm = weights.pp("embeddings.LayerNorm");
        Ok(Self {
            tokenizer,
            words: Embedding::new(table("word_embeddings", config.vocab_size)?, size),
            positions: Embedding::new(positions, size),
            norm: candle_nn::layer_norm(size, config.layer_norm_eps, norm)?,
            layers: (0..config.num_hidden_layers)
                .map(|index| Layer::load(&config, &weights.pp(format!("encoder.layer.{index}"))))
                .collect::<Result<_>>()?,
        })
    }

    /// The texts are laid end to end, so there is no padding to compute or to mask.
    pub(super) fn embed(&self, texts: &[String]) -> std::result::Result<Vec<Vec<f32>>, BoxError> {
        let (mut tokens, mut positions, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for text in texts {
            let encoded =
                self.tokenizer.encode(&text[..text.floor_char_boundary(MAX_BYTES)], true)?;
            spans.push(Span { start: tokens.len(), length: encoded.len() });
            tokens.extend_from_slice(encoded.get_ids());
            positions.extend((0u32..).take(encoded.len()));
        }
        Ok(candle_core::utils::with_threadpool(|| self.forward(&tokens, &positions, &spans))?)
    }

    fn forward(&self, tokens: &[u32], positions: &[u32], spans: &[Span]) -> Result<Vec<Vec<f32>>> {
        let words = self.words.forward(&Tensor::new(tokens, &Device::Cpu)?)?;
        let positions = self.positions.forward(&Tensor::new(positions, &Device::Cpu)?)?;
        let mut states = self.norm.forward(&(words + positions)?)?;
        for layer in &self.layers {
            states = layer.forward(&states, spans)?;
        }
        spans.iter().map(|span| span.of(&states)?.mean(0)?.to_vec1()).collect()
    }
}

/// The rows that belong to one text.
struct Span {
    start: usize,
    length: usize,
}

impl Span {
    fn of(&self, rows: &Tensor) -> Result<Tensor> {
        rows.narrow(0, self.start, self.length)
    }
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: LayerNorm,
    up: Linear,
    down: Linear,
    down_norm: LayerNorm,
}

impl Layer {
    fn load(config: &Config, weights: &VarBuilder<'_>) -> Result<Self> {
        let (size, wide) = (config.hidden_size, config.intermediate_size);
        let linear = |name, from, to| candle_nn::linear(from, to, weights.pp(name));
        let norm = |name| candle_nn::layer_norm(size, config.layer_norm_eps, weights.pp(name));
        Ok(Self {
            heads: config.num_attention_heads,
            query: linear("attention.self.query", size, size)?,
            key: linear("attention.self.key", size, size)?,
            value: linear("attention.self.value", size, size)?,
            attended: linear("attention.output.dense", size, size)?,
            attended_norm: norm("attention.output.LayerNorm")?,
            up: linear("intermediate.dense", size, wide)?,
            down: linear("output.dense", wide, size)?,
            down_norm: norm("output.LayerNorm")?,
        })
    }

    fn forward(&self, states: &Tensor, spans: &[Span]) -> Result<Tensor> {
        let queries = self.query.forward(states)?;
        let keys = self.key.forward(states)?;
        let values = self.value.forward(states)?;
        let attend = |span: &Span| {
            let by_head = |rows| {
                span.of(rows)?.reshape((span.length, self.heads, ()))?.transpose(0, 1)?.contiguous()
            };
            let queries = by_head(&queries)?;
            let scores =
                (queries.matmul(&by_head(&keys)?.t()?)? / (queries.dim(2)? as f64).sqrt())?;
            let mixed = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&by_head(&values)?)?;
            mixed.transpose(0, 1)?.reshape((span.length, ()))
        };
        let attended = Tensor::cat(&spans.iter().map(attend).collect::<Result<Vec<_>>>()?, 0)?;
        let states = self.attended_norm.forward(&(self.attended.forward(&attended)? + states)?)?;
        let widened = self.up.forward(&states)?.gelu_erf()?;
        self.down_norm.forward(&(self.down.forward(&widened)? + states)?)
    }
}
