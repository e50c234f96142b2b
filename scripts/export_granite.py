"""Exports a dense Granite 4 model for llama.cpp and Ollama.

    export_granite.py OWNER/NAME CACHE OUT.gguf

Downloads the model into CACHE/OWNER/NAME. Writes an 8-bit GGUF file and, beside it as
OUT.gotmpl, the chat template in the Go syntax that Ollama wants.
"""

import ast
import json
import re
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download

ARCHITECTURE = gguf.MODEL_ARCH.GRANITE
Q8 = gguf.GGMLQuantizationType.Q8_0

# The writer's `add_*` method for each key of config.json.
SETTINGS = {
    "attention_multiplier": "attention_scale",
    "embedding_multiplier": "embedding_scale",
    "hidden_size": "embedding_length",
    "logits_scaling": "logit_scale",
    "max_position_embeddings": "context_length",
    "num_attention_heads": "head_count",
    "num_hidden_layers": "block_count",
    "num_key_value_heads": "head_count_kv",
    "residual_multiplier": "residual_scale",
    "rms_norm_eps": "layer_norm_rms_eps",
    "rope_theta": "rope_freq_base",
    "shared_intermediate_size": "feed_forward_length",
}


def llama_tensors(folder: Path, head_size: int) -> dict[str, Any]:
    """The weights as floats, named and ordered as in a Llama model of llama.cpp."""
    tensors = {}
    half = head_size // 2
    # Rotation pairs value i with i + half in transformers, and 2i with 2i + 1 in llama.cpp.
    paired = [i + offset for i in range(half) for offset in (0, half)]
    with gguf.utility.SafetensorsLocal(folder / "model.safetensors") as stored:
        for name, tensor in stored.items():
            values = gguf.quants.dequantize(
                tensor.mmap_bytes(), gguf.GGMLQuantizationType[tensor.dtype]
            ).reshape(tensor.shape)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                heads = range(0, len(values), head_size)
                values = values[[head + i for head in heads for i in paired]]
            layer, _, part = name.partition("shared_mlp.")
            if part == "input_linear.weight":
                tensors[layer + "mlp.gate_proj.weight"] = values[: len(values) // 2]
                tensors[layer + "mlp.up_proj.weight"] = values[len(values) // 2 :]
            else:
                tensors[layer + "mlp.down_proj.weight" if part else name] = values
    return tensors


def write_gguf(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    for key, setting in SETTINGS.items():
        getattr(writer, f"add_{setting}")(config[key])
    writer.add_rope_dimension_count(head_size)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    texts = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    is_special = {added["id"]: added["special"] for added in tokenizer["added_tokens"]}
    types = {
        True: gguf.TokenType.CONTROL,
        False: gguf.TokenType.USER_DEFINED,
        None: gguf.TokenType.NORMAL,
    }
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list([texts[number] for number in numbers])
    writer.add_token_types([types[is_special.get(number)] for number in numbers])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False
    special.add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    for name, values in llama_tensors(folder, head_size).items():
        kind = Q8 if np.ndim(values) == 2 else gguf.GGMLQuantizationType.F32
        target = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(target, gguf.quants.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def go_template(jinja: str) -> str:
    """Renders what the model's own template does, and takes its wording from there."""

    def constant(name: str) -> str:
        found = re.search(rf"set {name} = ('.*') +%}}", jinja)
        if not found:
            sys.exit(f"the chat template does not set {name}")
        return str(ast.literal_eval(found[1]))

    def start(role: str) -> str:
        return f"<|start_of_role|>{role}<|end_of_role|>"

    def turn(role: str, body: str) -> str:
        return start(role) + body + "<|end_of_text|>\n"

    tools = (
        "{{if .Tools}}{{if .System}}\n\n{{end}}"
        + constant("tools_system_message_prefix")
        + "{{range .Tools}}\n{{json .}}{{end}}"
        + constant("tools_system_message_suffix")
        + "{{else if not .System}}"
        + constant("g4_default_system_message")
        + "{{end}}"
    )
    calls = (
        "{{if .ToolCalls}}{{range .ToolCalls}}<tool_call>\n"
        '{"name": "{{.Function.Name}}", "arguments": {{json .Function.Arguments}}}'
        "\n</tool_call>{{end}}{{end}}"
    )
    turns = {
        "user": turn("user", "{{.Content}}"),
        "assistant": turn("assistant", "{{.Content}}" + calls),
        "tool": turn("user", "\n<tool_response>\n{{.Content}}\n</tool_response>"),
    }
    messages = "".join(
        '{{if eq .Role "' + role + '"}}' + text + "{{end}}"
        for role, text in turns.items()
    )
    return (
        turn("system", "{{.System}}" + tools)
        + "{{range .Messages}}"
        + messages
        + "{{end}}"
        + start("assistant")
    )


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    model, cache, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    folder = cache / model
    files = ["config.json", "tokenizer*.json", "*.jinja", "model.safetensors"]
    snapshot_download(model, local_dir=folder, allow_patterns=files)
    template = go_template((folder / "chat_template.jinja").read_text())
    out.with_suffix(".gotmpl").write_text(template)
    unfinished = out.with_suffix(".unfinished")
    write_gguf(folder, unfinished)
    unfinished.rename(out)


if __name__ == "__main__":
    main()
