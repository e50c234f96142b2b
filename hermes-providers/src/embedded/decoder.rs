//! The transformer: pre-norm layers of grouped-query attention and SwiGLU.

use candle_core::{Device, Result, Tensor};
use candle_nn::ops::rms_norm;
use hermes_types::BoxError;

use super::cache::Cache;
use super::config::Config;
use super::linear::{Linear, with_values};
use super::weights::Weights;

pub(super) struct Decoder {
    config: Config,
    embeddings: Linear,
    layers: Vec<Layer>,
    norm: Tensor,
    /// `None` where the embeddings serve as the output matrix too.
    head: Option<Linear>,
}

struct Layer {
    attention_norm: Tensor,
    /// Queries, keys and values in one matrix.
    attention_in: Linear,
    attention_out: Linear,
    mlp_norm: Tensor,
    /// Gates and inputs in one matrix.
    mlp_in: Linear,
    mlp_out: Linear,
}

impl Layer {
    fn load(weights: &Weights, index: usize) -> std::result::Result<Self, BoxError> {
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let stacked = |parts: &[&str]| -> std::result::Result<Linear, BoxError> {
            let parts: std::result::Result<Vec<_>, _> =
                parts.iter().map(|part| weights.get(&name(part))).collect();
            Ok(Linear::new(&Tensor::cat(&parts?, 0)?)?)
        };
        let (mlp_in, mlp_out): (&[_], _) = if weights.has(&name("shared_mlp.input_linear")) {
            (&["shared_mlp.input_linear"], "shared_mlp.output_linear")
        } else {
            (&["mlp.gate_proj", "mlp.up_proj"], "mlp.down_proj")
        };
        Ok(Self {
            attention_norm: weights.get(&name("input_layernorm"))?,
            attention_in: stacked(&["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"])?,
            attention_out: stacked(&["self_attn.o_proj"])?,
            mlp_norm: weights.get(&name("post_attention_layernorm"))?,
            mlp_in: stacked(mlp_in)?,
            mlp_out: stacked(&[mlp_out])?,
        })
    }
}

impl Decoder {
    pub(super) fn load(config: Config, weights: &Weights) -> std::result::Result<Self, BoxError> {
        let table = |name| -> std::result::Result<Linear, BoxError> {
            let rows = weights.get(name)?;
            if rows.dims() != [config.vocab_size, config.hidden_size] {
                return Err(format!("the shape of {name} does not fit config.json").into());
            }
            Ok(Linear::new(&rows)?)
        };
        Ok(Self {
            embeddings: table("model.embed_tokens")?,
            head: weights.has("lm_head").then(|| table("lm_head")).transpose()?,
            layers: (0..config.num_hidden_layers)
                .map(|index| Layer::load(weights, index))
                .collect::<std::result::Result<_, _>>()?,
            norm: weights.get("model.norm")?,
            config,
        })
    }

    /// Reads `tokens` after those in `cache`, and gives the final state of the last one.
    pub(super) fn read(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        candle_core::utils::with_threadpool(|| {
            let config = &self.config;
            let residual = config.residual_multiplier.unwrap_or(1.0);
            let angles = self.angles(cache.tokens.len(), tokens.len())?;
            let mut states =
                (self.embeddings.rows(tokens)? * config.embedding_multiplier.unwrap_or(1.0))?;
            for (index, layer) in self.layers.iter().enumerate() {
                let normed = rms_norm(&states, &layer.attention_norm, config.rms_norm_eps)?;
                let projected = layer.attention_in.forward(&normed)?;
                let attended = self.attend(&projected, index, &angles, cache)?;
                states = (states + (layer.attention_out.forward(&attended)? * residual)?)?;

                let normed = rms_norm(&states, &layer.mlp_norm, config.rms_norm_eps)?;
                let wide = layer.mlp_in.forward(&normed)?;
                let width = wide.dim(1)? / 2;
                let gated = with_values(&wide, |wide| hermes_kernels::gated_silu(wide, width))?;
                let gated = Tensor::from_vec(gated, (tokens.len(), width), &Device::Cpu)?;
                states = (states + (layer.mlp_out.forward(&gated)? * residual)?)?;
            }
            cache.tokens.extend_from_slice(tokens);
            states.narrow(0, tokens.len().saturating_sub(1), 1)
        })
    }

    /// The score of each token to follow the one whose final state is `state`.
    pub(super) fn logits(&self, state: &Tensor) -> Result<Vec<f32>> {
        candle_core::utils::with_threadpool(|| {
            let normed = rms_norm(state, &self.norm, self.config.rms_norm_eps)?;
            let scaled = (normed / self.config.logits_scaling.unwrap_or(1.0))?;
            with_values(
                &self.head.as_ref().unwrap_or(&self.embeddings).forward(&scaled)?,
                <[f32]>::to_vec,
            )
        })
    }

    /// The cosines and sines by which `count` positions from `start` on are rotated.
    fn angles(&self, start: usize, count: usize) -> Result<(Tensor, Tensor)> {
        let pairs = self.config.head_size() / 2;
        let base = self.config.rope_base();
        let (cosines, sines): (Vec<f32>, Vec<f32>) = (start..start + count)
            .flat_map(|at| {
                (0..pairs).map(move |pair| at as f64 / base.powf(pair as f64 / pairs as f64))
            })
            .map(|angle| (angle.cos() as f32, angle.sin() as f32))
            .unzip();
        let table = |values| Tensor::from_vec(values, (count, pairs), &Device::Cpu);
        Ok((table(cosines)?, table(sines)?))
    }

    fn attend(
        &self,
        projected: &Tensor,
        layer: usize,
        (cosines, sines): &(Tensor, Tensor),
        cache: &mut Cache,
    ) -> Result<Tensor> {
        let config = &self.config;
        let (heads, key_heads) = (config.num_attention_heads, config.key_heads());
        let (count, size) = (projected.dim(0)?, config.head_size());
        let by_head = projected
            .reshape((count, heads + 2 * key_heads, size))?
            .transpose(0, 1)?
            .contiguous()?;
        let mut rotated = by_head.narrow(0, 0, heads + key_heads)?;
        if config.rotates(layer) {
            rotated =
                candle_nn::rotary_emb::rope(&rotated.unsqueeze(0)?, cosines, sines)?.squeeze(0)?;
        }
        let new = [
            rotated.narrow(0, heads, key_heads)?,
            by_head.narrow(0, heads + key_heads, key_heads)?,
        ];
        let known = cache.extend(layer, &Tensor::cat(&new, 0)?)?;
        let (keys, values) =
            (known.narrow(0, 0, key_heads)?, known.narrow(0, key_heads, key_heads)?);

        // The heads that share a key head become more rows of one product, so no key is copied.
        let queries = rotated.narrow(0, 0, heads)?.reshape((key_heads, (), size))?;
        let scores = queries.matmul(&keys.t()?)?;
        let scale = config.attention_multiplier.unwrap_or((size as f32).sqrt().recip());
        let length = keys.dim(1)?;
        let weights = with_values(&scores, |scores| {
            hermes_kernels::causal_softmax(scores, count, length, scale)
        })?;
        let mixed = Tensor::from_vec(weights, scores.shape(), &Device::Cpu)?.matmul(&values)?;
        mixed.reshape((heads, count, size))?.transpose(0, 1)?.reshape((count, heads * size))
    }
}
