"""Export a PyTorch module, and check the export against the module itself."""

import torch

import modeltests


class Pooled(torch.nn.Module):
    """Averages a sequence, and classifies it."""

    def __init__(self, mean):
        super().__init__()
        self.mean, self.head = mean, torch.nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.mean(x))


def check(module, path):
    """Export a module with a free batch and length, and hold the export to it on drawn inputs."""
    free = {"x": {0: "batch", 1: "length"}}
    torch.onnx.export(
        module, torch.zeros(1, 32, 8), path, input_names=["x"], output_names=["y"], dynamic_axes=free, dynamo=False
    )
    modeltests.check(path, expected=lambda inputs: module(torch.from_numpy(inputs["x"])))


torch.manual_seed(0)
check(Pooled(lambda x: x.mean(1)).eval(), "sound.onnx")
print("sound.onnx agrees with PyTorch")

try:  # int() makes the tracer store the length of its example, so this export is right only for 32 tokens
    check(Pooled(lambda x: x.sum(1) / int(x.shape[1])).eval(), "traced.onnx")
except AssertionError as error:
    print("traced.onnx disagrees on", str(error).split(": ")[2])
