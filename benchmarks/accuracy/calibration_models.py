"""Write varied models, with inputs and PyTorch's FP32 outputs, on which to calibrate accuracy checks.

    python -m benchmarks.accuracy.calibration_models FOLDER [--weights DIR] [--jobs N] [NAME...]

Needs torch, transformers, onnx and scikit-image. The seeded models are small, have two data sets and need no network.
The pretrained ones come from the Hugging Face hub, or from DIR/NAME (config.json and model.safetensors).
minilm-int8 is a published ONNX file, or DIR/minilm-int8.onnx, and has no stored outputs. All other shapes are fixed.
"""

import argparse
import multiprocessing
import re
import shutil
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import skimage.data
import torch
import transformers as hf
from torch import nn
from torch.nn import functional

from modeltests.suites.data.values import write_data_set

CLS, SEP = 101, 102
SENTENCES = [  # in BERT's uncased vocabulary
    # Where is the nearest railway station?
    "2073 2003 1996 7205 2737 2276 1029",
    # The station is ten minutes away on foot, just past the old market and across the river.
    "1996 2276 2003 2702 2781 2185 2006 3329 1010 2074 2627 1996 2214 3006 1998 2408 1996 2314 1012",
    # Rain is expected along the coast tomorrow, with clearer skies inland by the evening.
    "4542 2003 3517 2247 1996 3023 4826 1010 2007 24509 15717 9514 2011 1996 3944 1012",
    # Trains to the airport leave every half hour.
    "4499 2000 1996 3199 2681 2296 2431 3178 1012",
    # She measured the flour twice, because the last loaf had come out as heavy as a brick, and then forgot the salt.
    "2016 7594 1996 13724 3807 1010 2138 1996 2197 27048 2018 2272 2041 2004 3082 2004 1037 5318 1010 1998 2059 9471"
    " 1996 5474 1012",
]
VOCABULARY = 2048  # of the seeded models, which take each token's id modulo this
RATE = 16_000  # audio samples a second


def pictures(size):
    """Return four photographs as one batch, normalised as for ImageNet."""
    photos = [skimage.data.chelsea(), skimage.data.astronaut(), skimage.data.coffee(), skimage.data.rocket()]
    scaled = [torch.from_numpy(photo).permute(2, 0, 1)[None] / 255 for photo in photos]
    batch = torch.cat([functional.interpolate(photo, size, mode="bilinear", antialias=True) for photo in scaled])
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return ((batch - mean) / deviation).contiguous()


def text(rows, length=32):
    """Return a padded batch as BERT takes it. A row holds the numbers of one sentence, or of a pair."""
    ids, types = torch.zeros(2, len(rows), length, dtype=torch.int64)
    for row, numbers in enumerate(rows):
        tokens = [CLS, *(token for number in numbers for token in (*map(int, SENTENCES[number].split()), SEP))]
        ids[row, : len(tokens)] = torch.tensor(tokens)
        types[row, tokens.index(SEP) + 1 : len(tokens)] = 1
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "token_type_ids": types}


def speech(seconds, seed):
    """Return syllables of a gliding voice, each with its own three formants, over faint noise."""
    random, syllables = np.random.default_rng(seed), []
    times = np.arange(RATE // 4) / RATE
    for _ in range(4 * seconds):
        pitch = np.linspace(*random.uniform(100, 180, 2), len(times))
        harmonics = np.arange(1, 31)[:, None] * pitch
        formants = random.uniform([300, 900, 2300], [800, 2200, 3200])
        gains = sum(100 / formant / (1 + ((harmonics - formant) / 90) ** 2) for formant in formants)
        voice = (gains * np.sin(2 * np.pi * harmonics.cumsum(1) / RATE)).sum(0)
        hiss = random.normal(0, 0.03, len(times)) * np.exp(-40 * times)
        syllables.append((voice * np.sin(4 * np.pi * times) ** 2 + hiss) * (random.random() > 0.15))
    return (np.concatenate(syllables) + random.normal(0, 0.002, seconds * RATE)).astype(np.float32)


def picture_sets(size):
    return [{"pixel_values": batch} for batch in pictures(size).split(2)]


def text_sets(names=("input_ids", "attention_mask")):
    batches = [text([[0], [1]]), text([[4], [2]])]
    return [{name: batch[name] % VOCABULARY for name in names} for batch in batches]


class Ports(nn.Module):
    """A transformers model with tensors in and out. Each output is a field of its result, or a function's value."""

    def __init__(self, network, inputs, outputs):
        super().__init__()
        self.network, self.inputs, self.outputs = network, list(inputs), outputs

    def forward(self, *values):
        inputs = dict(zip(self.inputs, values, strict=True))
        result = self.network(**inputs)
        return {name: DERIVED[name](result, inputs) if name in DERIVED else result[name] for name in self.outputs}


def embedding(result, inputs):
    mask = inputs["attention_mask"][..., None].float()
    return functional.normalize((result.last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1e-9))


DERIVED = {"embedding": embedding, "probabilities": lambda result, _: result.logits.softmax(-1)}


def convolution(before, after, stride=1, activation=nn.ReLU):
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), activation())


class UNet(nn.Module):
    def __init__(self, widths=(16, 32, 64, 128)):
        super().__init__()
        steps = list(zip((3, *widths), widths, strict=False))
        self.down = nn.ModuleList(nn.Sequential(convolution(a, b), convolution(b, b)) for a, b in steps)
        self.up = nn.ModuleList(nn.Sequential(convolution(a + b, a), convolution(a, a)) for a, b in steps[:0:-1])
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, image):
        skips = [self.down[0](image)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2, mode="bilinear"), skips.pop()], 1))
        return {"mask": (3 * self.head(x)).sigmoid()}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, 96)
        self.lstm = nn.LSTM(96, 128, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(256, 17)

    def forward(self, ids):
        return {"log_probabilities": (4 * self.head(self.lstm(self.words(ids))[0])).log_softmax(-1)}


class Detector(nn.Module):
    """As in YOLO, one output holds each cell's box, in pixels of a 640 by 640 picture, and its 20 classes' scores."""

    def __init__(self):
        super().__init__()
        block = partial(convolution, activation=nn.SiLU)
        self.fine = nn.Sequential(block(3, 8, 2), block(8, 16, 2), block(16, 32, 2), block(32, 64, 2), block(64, 64))
        self.coarse = nn.Sequential(block(64, 128, 2), nn.MaxPool2d(5, 1, 2), block(128, 128))
        self.merge = block(192, 64)
        self.heads = nn.ModuleList(nn.Conv2d(width, 24, 1) for width in (64, 128))

    def forward(self, image):
        fine = self.fine(image)
        coarse = self.coarse(fine)
        fine = self.merge(torch.cat([fine, functional.interpolate(coarse, scale_factor=2)], 1))
        levels = []
        for head, features, stride in zip(self.heads, (fine, coarse), (16, 32), strict=True):
            offsets, sizes, scores = head(features).flatten(2).split([2, 2, 20], 1)
            cells = torch.from_numpy(np.indices((640 // stride,) * 2, np.float32)[::-1].reshape(2, -1).copy())
            boxes = [(cells + offsets.sigmoid()) * stride, sizes.sigmoid() ** 2 * 20 * stride]
            levels.append(torch.cat([*boxes, (2 * scores - 4).sigmoid()], 1))
        return {"detections": torch.cat(levels, 2)}


class Tabular(nn.Module):
    def __init__(self):
        super().__init__()
        hidden = [(nn.Linear(width, 384), nn.BatchNorm1d(384), nn.ReLU()) for width in (40, 384, 384)]
        self.layers = nn.Sequential(nn.BatchNorm1d(40), *(part for layer in hidden for part in layer))
        self.head = nn.Linear(384, 7)

    def forward(self, features):
        return {"probabilities": (3 * self.head(self.layers(features))).softmax(-1)}


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.layers = nn.Linear(64, 128 * 4 * 4), nn.Sequential()
        for before, after in [(128, 128), (128, 64), (64, 32), (32, 16)]:
            upsample = nn.ConvTranspose2d(before, after, 4, 2, 1)
            self.layers.extend([upsample, nn.InstanceNorm2d(after, affine=True), nn.LeakyReLU(0.2)])
        self.head = nn.Conv2d(16, 3, 7, padding=3, padding_mode="reflect")

    def forward(self, latent):
        return {"image": self.head(self.layers(self.project(latent).reshape(-1, 128, 4, 4))).tanh()}


@torch.no_grad()
def seeded(network, data_sets):
    """Draw weights that keep activations near 1, as a library's own do not, and measure the batch statistics."""
    for module in network.modules():
        for name, weight in module.named_parameters(recurse=False):
            if weight.ndim == 1 and "bias" not in name:  # a normalisation's gain, or a layer's scale
                weight.uniform_(0.6, 1.2)
            elif weight.ndim == 1:
                weight.normal_(0, 0.1)
            elif isinstance(module, nn.Embedding) or "weight" not in name:
                weight.normal_(0, 0.3)
            else:
                weight.normal_(0, (len(weight) if isinstance(module, hf.Conv1D) else weight[0].numel()) ** -0.5)
    network.eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.train().momentum = 1.0
    network(*(torch.cat([inputs[name] for inputs in data_sets]) for name in data_sets[0]))
    return network.eval(), data_sets


def small(architecture, data_sets, outputs=("logits",), **settings):
    kind = getattr(hf, architecture)
    network = kind(kind.config_class(attn_implementation="eager", **settings))
    return seeded(Ports(network, data_sets[0], outputs), data_sets)


def t5_encoder():
    sizes = {"d_model": 128, "d_kv": 32, "d_ff": 384, "num_layers": 4, "num_heads": 4, "vocab_size": VOCABULARY}
    ports, data_sets = small("T5EncoderModel", text_sets(), ["last_hidden_state"], **sizes)
    for block in ports.network.encoder.block:  # T5 leaves the scaling of attention's scores to its weights
        block.layer[0].SelfAttention.q.weight.data *= sizes["d_kv"] ** -0.5
    return ports, data_sets


def tables():
    """Return rows whose columns have very different scales, half of them skewed."""
    rows = torch.randn(2, 64, 40)
    rows[..., ::2] = rows[..., ::2].exp()
    return [{"features": batch * torch.logspace(-1, 3, 40)} for batch in rows]


def waveforms():
    return [{"input_values": functional.layer_norm(torch.from_numpy(speech(2, n))[None], [2 * RATE])} for n in (1, 2)]


ENCODER = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 384}
WORDS = {"vocab_size": VOCABULARY, "bos_token_id": CLS, "eos_token_id": SEP, "use_cache": False}
STAGES = {"hidden_sizes": [24, 48, 96, 192], "depths": [1, 1, 2, 1], "num_labels": 100}
SEEDED = {
    "vit": lambda: small("ViTForImageClassification", picture_sets(128), image_size=128, num_labels=100, **ENCODER),
    "swin": lambda: small(
        "SwinForImageClassification",
        picture_sets(112),
        image_size=112,
        embed_dim=32,
        depths=[2, 2, 2],
        num_heads=[2, 4, 8],
        num_labels=100,
    ),
    "convnext": lambda: small("ConvNextForImageClassification", picture_sets(128), **STAGES),
    "mobilenetv2": lambda: small(
        "MobileNetV2ForImageClassification", picture_sets(160), depth_multiplier=0.5, tf_padding=False, num_labels=100
    ),
    "regnet": lambda: small("RegNetForImageClassification", picture_sets(128), groups_width=8, **STAGES),
    "segformer": lambda: small(
        "SegformerForSemanticSegmentation",
        picture_sets(128),
        hidden_sizes=[16, 32, 80, 128],
        decoder_hidden_size=96,
        num_labels=19,
    ),
    "gpt2": lambda: small("GPT2LMHeadModel", text_sets(), n_embd=128, n_layer=4, n_head=4, n_positions=64, **WORDS),
    "llama": lambda: small("LlamaForCausalLM", text_sets(), num_key_value_heads=2, **ENCODER, **WORDS),
    "t5-encoder": t5_encoder,
    "distilbert": lambda: small(
        "DistilBertForQuestionAnswering",
        text_sets(),
        ["start_logits", "end_logits"],
        vocab_size=VOCABULARY,
        dim=128,
        n_layers=4,
        n_heads=4,
        hidden_dim=512,
    ),
    "wav2vec2": lambda: small(
        "Wav2Vec2ForCTC", waveforms(), conv_dim=[64] * 7, num_conv_pos_embeddings=32, mask_time_prob=0.0, **ENCODER
    ),
    "unet": lambda: seeded(UNet(), picture_sets(128)),
    "lstm-tagger": lambda: seeded(Tagger(), text_sets(["input_ids"])),
    "yolo-head": lambda: seeded(Detector(), [{"pixel_values": picture[None]} for picture in pictures(640)[:2]]),
    "tabular-mlp": lambda: seeded(Tabular(), tables()),
    "gan-decoder": lambda: seeded(Generator(), [{"latent": batch} for batch in torch.randn(2, 2, 64)]),
}


def load(architecture, source, needed="", **options):
    """Load a pretrained model. A weight whose name starts with `needed` may not be left at a random value."""
    network, report = getattr(hf, architecture).from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, **options
    )
    if missing := sorted(name for name in report["missing_keys"] if name.startswith(needed)):
        raise ValueError(f"{source} lacks {len(missing)} weights, such as {missing[0]}")
    return network


def pretrained(network, inputs, *outputs):
    return Ports(network, inputs, outputs).eval(), [inputs]


def dinov2(source):
    """Resize the position embeddings once, as a deployment does, and not in the graph at each run."""
    network = load("Dinov2Model", source)
    embeddings = network.embeddings
    resized = embeddings.interpolate_pos_encoding(torch.zeros(1, 257, network.config.hidden_size), 224, 224).detach()
    embeddings.interpolate_pos_encoding = lambda *_: resized
    return pretrained(network, picture_sets(224)[0], "last_hidden_state", "pooler_output")


def whisper_encoder(source):
    features = hf.WhisperFeatureExtractor()(speech(20, 0), sampling_rate=RATE, return_tensors="pt").input_features
    encoder = load("WhisperModel", source, needed="encoder.").encoder
    return pretrained(encoder, {"input_features": features}, "last_hidden_state")


def bert(output, source):
    network = load("BertModel", source, add_pooling_layer=False)
    return pretrained(network, text([[0], [1], [2], [3], [4]]), output)


def resnet(source):
    return pretrained(load("ResNetForImageClassification", source), {"pixel_values": pictures(224)}, "probabilities")


def reranker(source):
    pairs = text([[0, 1], [0, 2], [0, 3], [0, 4]], length=40)
    return pretrained(load("BertForSequenceClassification", source), pairs, "logits")


def detr_network(source):
    """The checkpoint's backbone is timm's ResNet-50. Its weights also fit transformers' own, under other names."""
    from safetensors.torch import load_file

    renames = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
        r"\.layer(\d)\.": lambda match: f".encoder.stages.{int(match[1]) - 1}.layers.",
        r"\.conv(\d)\.": lambda match: f".layer.{int(match[1]) - 1}.convolution.",
        r"\.bn(\d)\.": lambda match: f".layer.{int(match[1]) - 1}.normalization.",
        r"\.downsample\.0\.": ".shortcut.convolution.",
        r"\.downsample\.1\.": ".shortcut.normalization.",
    }
    weights = load_file(hf.utils.cached_file(source, "model.safetensors"))
    for old, new in renames.items():
        weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
    config = hf.DetrConfig(backbone_config=hf.ResNetConfig(out_features=["stage4"]), num_labels=91)
    return load("DetrForObjectDetection", None, config=config, state_dict=weights)


def detr(source):
    return pretrained(detr_network(source), {"pixel_values": pictures(480)[2:3]}, "logits", "pred_boxes")


PRETRAINED = {
    "dinov2-small": ("facebook/dinov2-small", dinov2),
    "whisper-tiny-encoder": ("openai/whisper-tiny", whisper_encoder),
    "minilm-embedding": ("sentence-transformers/all-MiniLM-L6-v2", partial(bert, "embedding")),
    "resnet50-softmax": ("microsoft/resnet-50", resnet),
    "ms-marco-reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", reranker),
    "e5-small": ("intfloat/e5-small-v2", partial(bert, "last_hidden_state")),
    "detr": ("facebook/detr-resnet-50", detr),
}
QUANTIZED = "minilm-int8"
NAMES = [*SEEDED, *PRETRAINED, QUANTIZED]


def write_values(folder, role, data_sets):
    ports = list(getattr(onnx.load(folder / "model.onnx").graph, role))
    for number, values in enumerate(data_sets):
        write_data_set(folder / f"test_data_set_{number}", role, ports, [values[port.name].numpy() for port in ports])


@torch.no_grad()
def export(folder, network, data_sets):
    outputs = [network(*inputs.values()) for inputs in data_sets]
    folder.mkdir(parents=True, exist_ok=True)
    names = {"input_names": list(data_sets[0]), "output_names": list(outputs[0])}
    example = tuple(data_sets[0].values())
    torch.onnx.export(network, example, folder / "model.onnx", dynamo=False, opset_version=17, **names)
    write_values(folder, "input", data_sets)
    write_values(folder, "output", outputs)


def copy_quantized(folder, source):
    source = source or hf.utils.cached_file("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / "model.onnx")
    write_values(folder, "input", [text([[0], [1], [2], [3], [4]])])


def write_case(root, weights, name):
    """Write one case, and return whether that went without an error. A failure does not stop the other cases."""
    source = weights and weights / (f"{name}.onnx" if name == QUANTIZED else name)
    if name not in SEEDED and source and not source.exists():
        print(f"{name}: skipped, there is no {source}", flush=True)
        return True
    start = time.perf_counter()
    torch.manual_seed(0)
    try:
        if name in SEEDED:
            export(root / name, *SEEDED[name]())
        elif name in PRETRAINED:
            repository, build = PRETRAINED[name]
            export(root / name, *build(str(source or repository)))
        else:
            copy_quantized(root / name, source)
    except Exception:
        print(f"{name}: failed\n{traceback.format_exc()}", file=sys.stderr, flush=True)
        return False
    size = (root / name / "model.onnx").stat().st_size
    print(f"{name}: {size / 2**20:.1f} MiB in {time.perf_counter() - start:.1f} s", flush=True)
    return True


def prepare_process():
    torch.set_num_threads(1)  # so that the stored outputs do not depend on --jobs
    warnings.filterwarnings("ignore", category=torch.jit.TracerWarning)  # about shapes, which are fixed
    warnings.filterwarnings("ignore", module=r"torch\.onnx")  # about other inputs than these, and constant folding
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--weights", type=Path, metavar="DIR", help="use no network, and skip the models not in DIR")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="models to export at a time, each on one core")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in NAMES]:
        parser.error(f"no model is named {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn"), prepare_process) as pool:
        written = list(pool.map(partial(write_case, args.folder, args.weights), dict.fromkeys(args.names or NAMES)))
    return 0 if all(written) else 1


if __name__ == "__main__":
    sys.exit(main())
