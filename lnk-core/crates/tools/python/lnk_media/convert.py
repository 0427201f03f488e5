"""Turns Whisper's published weights into CTranslate2's format, with no need for PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import safe_open
from tokenizers import Tokenizer

# CTranslate2's layers are bags of attributes, with no types.
Layer = Any


class Weights:
    def __init__(self, path: Path) -> None:
        self.file = safe_open(path, "numpy")
        self.names = set(self.file.keys())

    def get(self, name: str) -> Any:
        return self.file.get_tensor(f"model.{name}")

    def linear(self, layer: Layer, *names: str) -> None:
        """Several projections are joined into one."""
        weights = [self.get(f"{name}.weight") for name in names]
        biases = [
            self.get(f"{name}.bias")
            if f"model.{name}.bias" in self.names
            else np.zeros(len(weight), weight.dtype)
            for name, weight in zip(names, weights, strict=True)
        ]
        layer.weight, layer.bias = np.concatenate(weights), np.concatenate(biases)

    def norm(self, layer: Layer, name: str) -> None:
        layer.gamma, layer.beta = self.get(f"{name}.weight"), self.get(f"{name}.bias")

    def attention(self, layer: Layer, name: str, groups: list[str]) -> None:
        for linear, group in zip(layer.linear, groups, strict=False):
            self.linear(linear, *(f"{name}.{letter}_proj" for letter in group))
        self.linear(layer.linear[-1], f"{name}.out_proj")
        self.norm(layer.layer_norm, f"{name}_layer_norm")

    def stack(self, stack: Layer, name: str) -> None:
        stack.position_encodings.encodings = self.get(f"{name}.embed_positions.weight")
        self.norm(stack.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(stack.layer):
            prefix = f"{name}.layers.{number}"
            self.attention(layer.self_attention, f"{prefix}.self_attn", ["qkv"])
            if name == "decoder":
                self.attention(layer.attention, f"{prefix}.encoder_attn", ["q", "kv"])
            self.linear(layer.ffn.linear_0, f"{prefix}.fc1")
            self.linear(layer.ffn.linear_1, f"{prefix}.fc2")
            self.norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")


def whisper(path: str) -> None:
    """Converts the folder in place."""
    folder = Path(path)
    config = json.loads((folder / "config.json").read_text())
    generation = json.loads((folder / "generation_config.json").read_text())
    weights = Weights(folder / "model.safetensors")
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    weights.linear(spec.encoder.conv1, "encoder.conv1")
    weights.linear(spec.encoder.conv2, "encoder.conv2")
    weights.stack(spec.encoder, "encoder")
    weights.stack(spec.decoder, "decoder")
    embeddings = weights.get("decoder.embed_tokens.weight")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    spec.register_vocabulary([tokenizer.id_to_token(it) for it in range(config["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(path)
    (folder / "model.safetensors").unlink()
