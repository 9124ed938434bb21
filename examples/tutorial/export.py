"""Convert network.txt, which is in ONNX's text format, to models/classifier/model.onnx."""

from pathlib import Path

import onnx
import onnx.parser

folder = Path("models/classifier")
folder.mkdir(parents=True, exist_ok=True)
onnx.save(onnx.parser.parse_model(Path("network.txt").read_text()), folder / "model.onnx")
