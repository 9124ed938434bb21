"""Tiny seeded models with state. Each function writes `folder/model.onnx`, with no test data, and returns its path."""

import json

import numpy as np
import onnx
from onnx import TensorProto

from modeltests.suites.builtin.decoder import CONTEXT, HEAD_SIZE, VOCABULARY, decoder
from modeltests.suites.builtin.graph import Graph

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def _write(folder, model, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def genai_decoder(folder, *, int4=False, accuracy_level=0, open_head_size=True):
    """Write a decoder with GroupQueryAttention. As the builder does, leave the size of a head to genai_config.json."""
    made = decoder(int4=int4, accuracy_level=accuracy_level)
    if open_head_size:
        for port in [*made.model.graph.input[2:], *made.model.graph.output[1:]]:
            port.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    return _write(folder, made.model, made.files)


def shift_positions(path):
    """Make a model with GroupQueryAttention a wrong export: after the prompt, it turns each token one place too far."""
    model = onnx.load(path, load_external_data=False)
    graph, node = model.graph, onnx.helper.make_node
    attentions = [each for each in graph.node if each.op_type == "GroupQueryAttention"]
    added = [node("Constant", [], [name], value_ints=[value]) for name, value in (("one", 1), ("end", 1 << 30))]
    added += [
        node("Shape", ["past_key_values.0.key"], ["past"], start=2, end=3),
        node("Min", ["past", "one"], ["shift"]),
    ]
    for table in {name for each in attentions for name in each.input[7:9]}:
        added.append(node("Slice", [table, "shift", "end"], [f"{table}_shifted"]))
    for each in attentions:
        each.input[7:9] = [f"{name}_shifted" for name in each.input[7:9]]
    for each in reversed(added):
        graph.node.insert(0, each)
    onnx.save(model, path)


def optimum_decoder(folder, *, fault=None):
    """Write a decoder in plain operators, with position_ids. A fault makes it a wrong export.

    "position" is off by one after the prompt, "forgets" hands on only the last 20 tokens' values, and "padding" lets
    every row see what the first row's mask shows.
    """
    g, heads, width = Graph(seed=6), 2, 2 * HEAD_SIZE
    total = g.op("Gather", g.op("Shape", "attention_mask"), 1)
    past_length = g.op("Gather", g.op("Shape", "past_key_values.0.key"), 2)
    keys, queries = g.op("Range", 0, total, 1), g.op("Unsqueeze", g.op("Range", past_length, total, 1), [1])
    positions = g.op("Add", "position_ids", g.op("Min", past_length, 1)) if fault == "position" else "position_ids"
    mask = g.op("Slice", "attention_mask", [0], [1], [0]) if fault == "padding" else "attention_mask"
    shown = g.op("Cast", g.op("Unsqueeze", mask, [1, 2]), to=TensorProto.BOOL)
    bias = g.op("Where", g.op("And", shown, g.op("LessOrEqual", keys, queries)), 0.0, -10000.0)
    x = g.op("Gather", g.normal(VOCABULARY, width), "input_ids")
    x = g.op("Add", x, g.op("Gather", g.normal(CONTEXT, width), positions))
    text = (INT64, ["batch_size", "sequence_length"])
    inputs = {"input_ids": text, "attention_mask": (INT64, ["batch_size", "past_sequence_length + sequence_length"])}
    inputs["position_ids"] = text
    outputs = {"logits": (FLOAT, ["batch_size", "sequence_length", VOCABULARY])}

    def in_heads(x):
        return g.op("Transpose", g.op("Reshape", g.dense(x, width, width), [0, 0, heads, -1]), perm=[0, 2, 1, 3])

    def cached(x, name):
        past, present = f"past_key_values.{name}", f"present.{name}"
        inputs[past] = (FLOAT, ["batch_size", heads, "past_sequence_length", HEAD_SIZE])
        outputs[present] = (FLOAT, ["batch_size", heads, "past_sequence_length + sequence_length", HEAD_SIZE])
        if fault == "forgets" and name.endswith("value"):
            whole = g.op("Concat", past, in_heads(x), axis=2)
            recent = g.op("Cast", g.op("GreaterOrEqual", keys, g.op("Sub", total, 20)), to=FLOAT)
            g.op("Mul", whole, g.op("Unsqueeze", recent, [1]), out=present)
            return whole
        return g.op("Concat", past, in_heads(x), axis=2, out=present)

    for layer in range(2):
        normal = g.op("LayerNormalization", x, np.ones(width))
        key, value = cached(normal, f"{layer}.key"), cached(normal, f"{layer}.value")
        scores = g.op("MatMul", in_heads(normal), g.op("Transpose", key, perm=[0, 1, 3, 2]))
        weights = g.op("Softmax", g.op("Add", g.op("Mul", scores, HEAD_SIZE**-0.5), bias))
        mixed = g.op("Reshape", g.op("Transpose", g.op("MatMul", weights, value), perm=[0, 2, 1, 3]), [0, 0, width])
        x = g.op("Add", x, g.dense(mixed, width, width))
    g.dense(g.op("LayerNormalization", x, np.ones(width)), width, VOCABULARY, out="logits")
    config = {"model_type": "gpt2", "vocab_size": VOCABULARY, "n_positions": CONTEXT}
    return _write(folder, g.model("decoder", inputs, outputs), {"config.json": json.dumps(config)})


def streaming_lstm(folder, *, frames="frames", fault=None):
    """Write an LSTM whose `hn` and `cn` feed `h0` and `c0`. With the fault "dropped", `cn` is only `c0` again."""
    g, features, hidden = Graph(seed=7), 8, 16
    weights = [g.normal(1, 4 * hidden, size, scale=size**-0.5) for size in (features, hidden)]
    more = ["hn", "unused" if fault == "dropped" else "cn"]
    y = g.op("LSTM", "x", *weights, g.normal(1, 8 * hidden, scale=0.1), "", "h0", "c0", more=more, hidden_size=hidden)
    if fault == "dropped":
        g.op("Identity", "c0", out="cn")
    g.dense(g.op("Squeeze", y, [1]), hidden, 4, out="y")
    state = (FLOAT, [1, "batch", hidden])
    inputs = {"x": (FLOAT, [frames, "batch", features]), "h0": state, "c0": state}
    return _write(folder, g.model("lstm", inputs, {"y": (FLOAT, [frames, "batch", 4]), "hn": state, "cn": state}), {})
