"""Ruin real models with an ordinary quantisation, and write real samples for them.

    python -m benchmarks.model_pair.repair_models FOLDER EXPORTS [NAME ...]

EXPORTS holds minilm/, resnet50/ and distilbert-sst2/, each with its model.onnx from Hugging Face, and the last with its
tokenizer.json, which MiniLM shares. Needs tokenizers, scikit-image and Pillow, and for DETR torch and transformers.
Each FOLDER/NAME gets base.onnx, new.onnx, and three sets that share no sample: calibration.npz, samples.npz and
fresh.npz.
"""

import re
import shutil
import sys
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

TOKENS = 32
PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
SETS = {"calibration": 16, "samples": 200, "fresh": 200}
MORE_SAMPLES = {"distilbert-sst2": 450, "detr": 500}  # 200 leave their repairs undecided


def sentences(exports, count, inputs):
    """Distinct sentences of the licences that Debian ships, cut or padded to one length."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(exports / "distilbert-sst2/tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    text = " ".join(path.read_text() for path in sorted(Path("/usr/share/common-licenses").iterdir()))
    found = [each for each in re.split(r"(?<=[.;:]) ", " ".join(text.split())) if len(each.split()) >= 8]
    distinct = {tuple(each.ids): each for each in tokenizer.encode_batch(found)}
    encoded = list(distinct.values())
    chosen = [encoded[index] for index in np.random.default_rng(0).choice(len(encoded), count, replace=False)]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(each, fields[name]) for each in chosen], np.int64) for name in inputs}


def photograph(name):
    from PIL import Image

    return Image.open(files("skimage") / "data" / name).convert("RGB")


def crops(_exports, count, inputs):
    """Square crops of five photographs, normalised as for ImageNet."""
    random, photographs, made = np.random.default_rng(0), [photograph(name) for name in PHOTOGRAPHS], []
    for index in range(count):
        whole = photographs[index % len(photographs)]
        side = int(random.uniform(0.6, 1) * min(whole.size))
        left, top = (random.integers(size - side + 1) for size in whole.size)
        made.append(np.float32(whole.crop((left, top, left + side, top + side)).resize((224, 224))) / 255)
    normalised = (np.stack(made) - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    return {inputs[0]: normalised.transpose(0, 3, 1, 2)}


SAMPLES = {"minilm": sentences, "resnet50": crops, "detr": crops, "distilbert-sst2": sentences}


def each_sample(path):
    arrays = dict(np.load(path))
    count = len(next(iter(arrays.values())))
    return [{name: array[index : index + 1] for name, array in arrays.items()} for index in range(count)]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, folder):
        self._next = partial(next, iter(each_sample(folder / "calibration.npz")), None)

    def get_next(self):
        return self._next()


def export_detr(path):
    """Write DETR with the boxes and scores of its detections above 0.7."""
    import torch

    from benchmarks.accuracy.calibration_models import detr_network

    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = detr_network("facebook/detr-resnet-50")

        def forward(self, pixels):
            found = self.network(pixels)
            scores = found.logits[0].softmax(-1)[:, :-1].amax(-1)
            centres, sizes = found.pred_boxes[0].split(2, -1)
            return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)[scores > 0.7], scores[scores > 0.7]

    free = {"boxes": {0: "detections"}, "scores": {0: "detections"}}
    ports = {"input_names": ["pixels"], "output_names": list(free), "dynamic_axes": free}
    torch.onnx.export(Detector().eval(), (torch.zeros(1, 3, 224, 224),), path, opset_version=17, dynamo=False, **ports)


def write(name, folder, exports):
    folder.mkdir(parents=True, exist_ok=True)
    if name == "detr":
        export_detr(folder / "base.onnx")
    else:
        shutil.copyfile(exports / name / "model.onnx", folder / "base.onnx")
    inputs = [port.name for port in onnx.load(folder / "base.onnx").graph.input]
    sets = SETS | {"samples": MORE_SAMPLES.get(name, SETS["samples"])}
    arrays, start = SAMPLES[name](exports, sum(sets.values()), inputs), 0
    for part, count in sets.items():
        np.savez(folder / f"{part}.npz", **{key: array[start : start + count] for key, array in arrays.items()})
        start += count
    quantization.quantize_static(folder / "base.onnx", folder / "new.onnx", Calibration(folder))


if __name__ == "__main__":
    parent, exports = map(Path, sys.argv[1:3])
    for name in sys.argv[3:] or SAMPLES:
        write(name, parent / name, exports)
