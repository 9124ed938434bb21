"""Write a tiny language model in FP32 and in int4, and a text. The weights are random, so it needs no download.

For a real pair of folders, run this with `-p fp32` and with `-p int4`:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -e cpu -p int4 -o int4
"""

import json
from pathlib import Path
from pydoc_data.topics import topics

import onnx

from modeltests.suites.builtin.decoder import decoder

# Each ASCII character is one token.
TOKENIZER = {"version": "1.0", "model": {"type": "BPE", "vocab": {chr(n): n for n in range(128)}, "merges": []}}

for name in ("fp32", "int4"):
    made, folder = decoder(int4=name == "int4"), Path("models", name)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(made.model, folder / "model.onnx")
    (folder / "genai_config.json").write_text(made.files["genai_config.json"])
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
Path("models/help.txt").write_bytes(" ".join(topics.values()).encode("ascii", "ignore")[:12000])
