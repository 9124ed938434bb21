"""Write the benchmarks' models, each with real inputs: python -m benchmarks.accuracy.export_models FOLDER

Needs torch, torchvision, scikit-image, safetensors, tokenizers and huggingface_hub. ResNet-50 (timm's a1_in1k) and
MiniLM (a six-layer BERT) are pretrained. MobileNetV2 has seeded weights, with batch statistics from the pictures.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import skimage.data
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer

from modeltests.suites.data.values import write_data_set

SENTENCES = [
    "The engine was built once, and then timed on an idle device until the median stopped moving. " * 6,
    "Rain is expected along the coast tomorrow, with clearer skies inland by the evening.",
    "Where is the nearest railway station?",
]


def pictures():
    photos = [skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()]
    prepare = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    return torch.stack([prepare(torch.from_numpy(photo).permute(2, 0, 1)) for photo in photos])


def write_inputs(folder, data_sets):
    ports = list(onnx.load(folder / "model.onnx").graph.input)
    for number, inputs in enumerate(data_sets):
        write_data_set(folder / f"test_data_set_{number}", "input", ports, [inputs[port.name] for port in ports])


def export_classifier(network, folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    names = {"input_names": ["image"], "output_names": ["logits"]}
    free = {"image": {0: "batch"}, "logits": {0: "batch"}}
    torch.onnx.export(
        network.eval(), images[:1], folder / "model.onnx", dynamo=False, opset_version=17, dynamic_axes=free, **names
    )
    write_inputs(folder, [{"image": image[None].numpy()} for image in images])


def main(root):
    torch.manual_seed(0)
    images = pictures()
    resnet = torchvision.models.resnet50()
    resnet.load_state_dict(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")))
    export_classifier(resnet, root / "resnet50", images)

    (root / "resnet50-batch32").mkdir(exist_ok=True)
    shutil.copyfile(root / "resnet50/model.onnx", root / "resnet50-batch32/model.onnx")
    write_inputs(root / "resnet50-batch32", [{"image": images.repeat(8, 1, 1, 1).numpy()}])

    mobilenet = torchvision.models.mobilenet_v2().train()
    with torch.no_grad():
        for _ in range(60):
            mobilenet(images)
    export_classifier(mobilenet, root / "mobilenetv2", images)

    (root / "minilm").mkdir(exist_ok=True)
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), root / "minilm/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    encoded = [tokenizer.encode(sentence) for sentence in SENTENCES]
    write_inputs(root / "minilm", [{k: np.array([getattr(text, v)]) for k, v in fields.items()} for text in encoded])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
