"""Generate text with SmolLM2-135M-Instruct in 4 bits. Every weight product runs on the GEMV.

One build holds all 121 matrices. The same quantized weights then run in NumPy, and the tokens must
agree. The model is Hugging Face's, under the Apache 2.0 licence, and is fetched from there.
"""

import argparse
import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  It teaches NumPy the checkpoint's bfloat16.
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import fpga_kernels as fk

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Projections of the same vector are stacked, so that they share a launch.
STACKS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "attended": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


def quantized(tensors, layers):
    def stacked(layer, names):
        return np.vstack([tensors[f"model.layers.{layer}.{name}.weight"] for name in names])

    matrices = {f"{n}.{k}": stacked(n, names) for n in range(layers) for k, names in STACKS.items()}
    matrices["logits"] = tensors["model.embed_tokens.weight"]
    return {
        name: fk.quantize(w.astype(np.float32), "int4", block=32, scale_dtype="float16")
        for name, w in matrices.items()
    }


class Llama:
    """The decoder, one token at a time. `multiply(name, x)` is all that touches a matrix."""

    def __init__(self, config, tensors, multiply):
        self.config, self.tensors, self.multiply = config, tensors, multiply
        self.caches = [([], []) for _ in range(config["num_hidden_layers"])]

    def normalized(self, x, name):
        gain = self.tensors[f"model.{name}.weight"].astype(np.float32)
        return x / np.sqrt(np.mean(x * x) + self.config["rms_norm_eps"]) * gain

    def attended(self, qkv, keys, values):
        heads, groups = self.config["num_attention_heads"], self.config["num_key_value_heads"]
        q, k, v = np.split(qkv.reshape(heads + 2 * groups, -1), [heads, heads + groups])
        half = q.shape[1] // 2
        turn = np.exp(1j * len(keys) * self.config["rope_theta"] ** (-np.arange(half) / half))
        q, k = ((each[:, :half] + 1j * each[:, half:]) * turn for each in (q, k))
        keys.append(k)
        values.append(v)
        scores = np.einsum("ghd,tgd->ght", q.reshape(groups, -1, half), np.conj(keys)).real
        shares = np.exp((scores - scores.max(axis=2, keepdims=True)) / np.sqrt(2 * half))
        return np.einsum("ght,tgd->ghd", shares / shares.sum(axis=2, keepdims=True), values).ravel()

    def next_token(self, token):
        x = self.tensors["model.embed_tokens.weight"][token].astype(np.float32)
        for n, cache in enumerate(self.caches):
            qkv = self.multiply(f"{n}.qkv", self.normalized(x, f"layers.{n}.input_layernorm"))
            x += self.multiply(f"{n}.attended", self.attended(qkv, *cache).astype(np.float32))
            hidden = self.normalized(x, f"layers.{n}.post_attention_layernorm")
            gate, up = np.split(self.multiply(f"{n}.gate_up", hidden), 2)
            x += self.multiply(f"{n}.down", gate * (1 + np.tanh(gate / 2)) / 2 * up)
        return int(self.multiply("logits", self.normalized(x, "norm")).argmax())

    def generate(self, prompt, count):
        tokens = [self.next_token(token) for token in prompt][-1:]
        while len(tokens) < count and tokens[-1] != self.config["eos_token_id"]:
            tokens.append(self.next_token(tokens[-1]))
        return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="What is the capital of France?")
    parser.add_argument("--tokens", type=int, default=16, help="the most to generate")
    parser.add_argument("--device", default="u55c")
    asked = parser.parse_args()
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    chat = f"<|im_start|>user\n{asked.prompt}<|im_end|>\n<|im_start|>assistant\n"
    prompt, weights = tokenizer.encode(chat).ids, quantized(tensors, config["num_hidden_layers"])

    with fk.compile_matrices(weights, dtype="float32", device=asked.device) as matrices:
        tokens = Llama(config, tensors, matrices).generate(prompt, asked.tokens)
    print(tokenizer.decode(tokens))
    plan, seconds = matrices.plans["logits"], matrices.predicted_seconds
    print(f"\n{plan.design.name} on {asked.device}: {plan.describe()['plan'].partition(',')[0]}")
    print(f"{1 / seconds:,.0f} tokens a second, predicted: {len(weights)} launches and their gaps.")
    print("Attention and normalization run on the host. They and the transfers are not in that.")

    floats = {name: matrix.dequantized() for name, matrix in weights.items()}
    expected = Llama(config, tensors, lambda n, x: floats[n] @ x).generate(prompt, asked.tokens)
    print(f"The {len(tokens)} tokens {'match' if tokens == expected else 'DIFFER FROM'} NumPy's.")
    return int(tokens != expected)


if __name__ == "__main__":
    sys.exit(main())
