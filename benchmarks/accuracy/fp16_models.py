"""Export models whose values overflow FP16, each with real sentences as its test data.

    python benchmarks/accuracy/fp16_models.py KIND HUGGING_FACE_FOLDER OUTPUT

KIND is `encoder` for T5's encoder, `decoder` for a plain export of a language model, or `builder` for the FP32 model of
onnxruntime-genai's builder. The encoder also gets samples for `qualify`, beside OUTPUT. This needs torch and
transformers, and not modeltests.
"""

import re
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import torch
import transformers

SENTENCES = [
    "Rain is expected along the coast tomorrow, with clearer skies inland by the evening.",
    "Where is the nearest railway station?",
]


class FirstOutput(torch.nn.Module):
    def __init__(self, network, causal):
        super().__init__()
        self.network, self.causal = network, causal

    def forward(self, input_ids, attention_mask):
        """Hand the network its mask in four dimensions, since some versions cannot trace the making of one."""
        if not self.causal:
            return self.network(input_ids=input_ids, attention_mask=attention_mask)[0]
        places = torch.arange(input_ids.shape[1])
        seen = (places[None] <= places[:, None]) & attention_mask[:, None, None].bool()
        mask = torch.where(seen, 0.0, torch.finfo(torch.float32).min)
        return self.network(input_ids=input_ids, attention_mask=mask, position_ids=places[None], use_cache=False)[0]


def export(kind, source, output, example):
    loader = transformers.T5EncoderModel if kind == "encoder" else transformers.AutoModelForCausalLM
    network = FirstOutput(loader.from_pretrained(source, attn_implementation="eager").float(), kind == "decoder")
    torch.onnx.export(
        network.eval(),
        tuple(map(torch.from_numpy, example.values())),
        output / "model.onnx",
        dynamo=False,
        opset_version=17,
        input_names=list(example),
        output_names=["output"],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in (*example, "output")},
    )


def write_samples(tokenizer, folder):
    """Write two sets of 64 samples for qualify, from the English text of Python's own help."""
    sentences = re.split(r"(?<=\.) ", " ".join(" ".join(topics.values()).split()))
    texts = list(dict.fromkeys(each for each in sentences if re.fullmatch(r"[A-Z][a-z ,]{40,150}\.", each)))
    for name, chosen in (("tuning", texts[:128:2]), ("fresh", texts[1:128:2])):
        encoded = tokenizer(chosen, padding="max_length", truncation=True, max_length=32, return_tensors="np")
        np.savez(folder / f"{name}.npz", **{key: encoded[key] for key in ("input_ids", "attention_mask")})


def main(kind, source, output):
    output.mkdir(parents=True, exist_ok=True)
    tokenizer, config = (each.from_pretrained(source) for each in (transformers.AutoTokenizer, transformers.AutoConfig))
    ids = [np.array([tokenizer(text)["input_ids"]], np.int64) for text in SENTENCES]
    data_sets = [{"input_ids": each, "attention_mask": np.ones_like(each)} for each in ids]
    if kind == "builder":
        flags = ["-i", source, "-o", output, "-p", "fp32", "-e", "cpu", "-c", output / "cache"]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *map(str, flags)], check=True)
        empty = np.zeros((1, config.num_key_value_heads, 0, config.head_dim), np.float32)
        ports = onnx.load(output / "model.onnx", load_external_data=False).graph.input
        data_sets = [{port.name: inputs.get(port.name, empty) for port in ports} for inputs in data_sets]
    else:
        export(kind, source, output, data_sets[0])
    for number, inputs in enumerate(data_sets):
        (folder := output / f"test_data_set_{number}").mkdir(exist_ok=True)
        np.savez(folder / "inputs.npz", **inputs)
    if kind == "encoder":
        write_samples(tokenizer, output.parent)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
