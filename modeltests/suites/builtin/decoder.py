"""A language model with a cache, laid out as ONNX Runtime's model builder lays one out."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto

from modeltests.suites.builtin.graph import Generated, Graph, Port

LAYERS, HEADS, KV_HEADS, HEAD_SIZE, VOCABULARY, CONTEXT = 2, 4, 2, 16, 128, 1024
_WIDTH, _BLOCK, _MICROSOFT = HEADS * HEAD_SIZE, 32, "com.microsoft"


def decoder(*, int4: bool = True, accuracy_level: int = 0) -> Generated:
    """Build two Llama layers around GroupQueryAttention. The int4 weights are the FP32 ones, rounded."""
    g = Graph(seed=5)

    def project(x: str, after: int, out: str | None = None) -> str:
        weights = g.normal(_WIDTH, after, scale=_WIDTH**-0.5)
        if not int4:
            return g.op("MatMul", x, weights, out=out)
        sizes: dict[str, Any] = {
            "K": _WIDTH,
            "N": after,
            "bits": 4,
            "block_size": _BLOCK,
            "accuracy_level": accuracy_level,
        }
        return g.op("MatMulNBits", x, *_in_four_bits(weights), out=out, domain=_MICROSOFT, **sizes)

    def normalise(x: str) -> str:
        return g.op("LayerNormalization", x, 1 + g.normal(_WIDTH, scale=0.1), np.zeros(_WIDTH))

    last = g.op("Cast", g.op("Sub", g.op("ReduceSum", "attention_mask", [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = g.op("Cast", g.op("Gather", g.op("Shape", "attention_mask"), 1), to=TensorProto.INT32)
    angles = np.arange(CONTEXT)[:, None] * 100.0 ** -np.linspace(0, 1, HEAD_SIZE // 2)
    inputs: dict[str, Port] = {
        "input_ids": (TensorProto.INT64, ["batch_size", "sequence_length"]),
        "attention_mask": (TensorProto.INT64, ["batch_size", "total_sequence_length"]),
    }
    outputs: dict[str, Port] = {"logits": (TensorProto.FLOAT, ["batch_size", "sequence_length", VOCABULARY])}
    x = g.op("Gather", g.normal(VOCABULARY, _WIDTH), "input_ids")
    for layer in range(LAYERS):
        past = [f"past_key_values.{layer}.{part}" for part in ("key", "value")]
        present = [f"present.{layer}.{part}" for part in ("key", "value")]
        inputs |= dict.fromkeys(past, (TensorProto.FLOAT, ["batch_size", KV_HEADS, "past_sequence_length", HEAD_SIZE]))
        outputs |= dict.fromkeys(
            present, (TensorProto.FLOAT, ["batch_size", KV_HEADS, "total_sequence_length", HEAD_SIZE])
        )
        normal = normalise(x)
        projected = [project(normal, heads * HEAD_SIZE) for heads in (HEADS, KV_HEADS, KV_HEADS)]
        operands = [*projected, *past, last, total, np.cos(angles), np.sin(angles)]
        sizes = {"num_heads": HEADS, "kv_num_heads": KV_HEADS}
        mixed = g.op("GroupQueryAttention", *operands, out=None, more=present, domain=_MICROSOFT, do_rotary=1, **sizes)
        x = g.op("Add", x, project(mixed, _WIDTH))
        gate = project(normalise(x), _WIDTH)
        x = g.op("Add", x, project(g.op("Mul", gate, g.op("Sigmoid", gate)), _WIDTH))
    project(normalise(x), VOCABULARY, out="logits")
    prompt: dict[str, Any] = dict.fromkeys(inputs, np.zeros((1, KV_HEADS, 0, HEAD_SIZE), np.float32))
    prompt["input_ids"] = g.random.randint(0, VOCABULARY, (1, 8)).astype(np.int64)
    prompt["attention_mask"] = np.ones((1, 8), np.int64)
    return Generated(g.model("decoder", inputs, outputs), [prompt], {"genai_config.json": _config()})


def _in_four_bits(weights: Any) -> tuple[Any, Any]:
    """Round a matrix to what MatMulNBits takes: two weights a byte, and a scale for each block of a column."""
    blocks = weights.T.reshape(weights.shape[1], -1, _BLOCK)
    scales = np.abs(blocks).max(axis=2, keepdims=True) / 7
    levels = (np.round(blocks / scales) + 8).astype(np.uint8)
    return levels[..., ::2] | (levels[..., 1::2] << 4), scales.ravel()


def _config() -> str:
    """Write the genai_config.json of the model."""
    described = {
        "filename": "model.onnx",
        "head_size": HEAD_SIZE,
        "hidden_size": _WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": LAYERS,
        "num_key_value_heads": KV_HEADS,
        "inputs": {
            "input_ids": "input_ids",
            "attention_mask": "attention_mask",
            "past_key_names": "past_key_values.%d.key",
            "past_value_names": "past_key_values.%d.value",
        },
        "outputs": {
            "logits": "logits",
            "present_key_names": "present.%d.key",
            "present_value_names": "present.%d.value",
        },
    }
    model = {"type": "llama", "context_length": CONTEXT, "vocab_size": VOCABULARY, "decoder": described}
    model |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    return json.dumps({"model": model, "search": {"max_length": CONTEXT, "past_present_share_buffer": True}}, indent=2)
