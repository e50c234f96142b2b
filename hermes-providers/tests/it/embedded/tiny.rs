//! A model with random weights and one token for each byte. It talks nonsense, quickly.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{Device, Tensor};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

const MARKERS: [&str; 4] = ["<|end|>", "<|turn|>", "<tool_call>", "</tool_call>"];
const TEMPLATE: &str = "{% for m in messages %}<|turn|>{{ m.content }}<|end|>{% endfor %}<|turn|>";

pub(super) fn model(seed: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("config.json", &config().to_string());
    write("tokenizer.json", &tokenizer().to_string());
    write("chat_template.jinja", TEMPLATE);
    write_weights(&folder.path().join("model.safetensors"), seed);
    folder
}

pub(super) fn config() -> Value {
    json!({
        "model_type": "llama", "vocab_size": 272, "hidden_size": 64, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-5, "eos_token_id": 256,
    })
}

fn tokenizer() -> Value {
    let mut stand_ins = '\u{100}'..;
    let vocabulary: Map<_, _> = (0..=255u8)
        .map(|byte| match byte {
            b'!'..=b'~' | 0xa1..=0xac | 0xae.. => (char::from(byte).to_string(), byte.into()),
            _ => (stand_ins.next().unwrap().to_string(), byte.into()),
        })
        .collect();
    let added = (256..).zip(MARKERS).map(|(id, content)| {
        json!({"id": id, "content": content, "special": id < 258, "single_word": false,
            "lstrip": false, "rstrip": false, "normalized": false})
    });
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
    json!({
        "added_tokens": added.collect::<Vec<_>>(), "pre_tokenizer": bytes, "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    })
}

fn write_weights(path: &Path, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut tensors = HashMap::new();
    let mut add = |name: &str, shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|_| rng.f32() - 0.5).collect();
        let tensor = Tensor::from_vec(values, shape, &Device::Cpu).unwrap();
        tensors.insert(format!("{name}.weight"), tensor);
    };
    add("model.embed_tokens", &[272, 64]);
    add("lm_head", &[272, 64]);
    add("model.norm", &[64]);
    for layer in 0..2 {
        let mut add = |part, shape| add(&format!("model.layers.{layer}.{part}"), shape);
        add("input_layernorm", &[64]);
        add("post_attention_layernorm", &[64]);
        add("self_attn.q_proj", &[64, 64]);
        add("self_attn.k_proj", &[32, 64]);
        add("self_attn.v_proj", &[32, 64]);
        add("self_attn.o_proj", &[64, 64]);
        add("mlp.gate_proj", &[96, 64]);
        add("mlp.up_proj", &[96, 64]);
        add("mlp.down_proj", &[64, 96]);
    }
    candle_core::safetensors::save(&tensors, path).unwrap();
}
