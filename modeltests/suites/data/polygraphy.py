"""Test data in the JSON files of Polygraphy's --save-inputs and --save-outputs. Nothing is ever unpickled.

Each tensor is a .npy file in base64. The inputs are a list of iterations, each a map from names to tensors. The outputs
hold such a list for each runner.
"""

import base64
import binascii
import json
import re
from pathlib import Path
from typing import Any

from modeltests.common.errors import CaseError, DamagedFile
from modeltests.common.text import counted

Iteration = dict[str, str]  # each tensor by name, still as text
_HEAD_BYTES = 4096
_TENSOR = re.compile(rb'"(array|tensor)"\s*:\s*"(k05VTVBZ|UEsD|gA|\\u0093NUMPY|PK)')  # numpy's, zip's or pickle's start


def role_in(path: Path) -> str | None:
    """Say whether a file holds Polygraphy's "input" or "output" tensors, by how it starts. Any other gives None."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).replace(b"\0", b"")  # ASCII then reads alike in all of JSON's encodings
    except OSError:
        return None
    if not _TENSOR.search(head):
        return None
    return "output" if re.search(rb'"lst"\s*:\s*\[', head) else "input"


def read_inputs(path: Path) -> list[Iteration]:
    """Read each iteration's inputs."""
    try:
        top = json.loads(path.read_bytes())
        return [_iteration(path, each) for each in (top if isinstance(top, list) else [top])]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path, "inputs", error) from error


def read_outputs(path: Path, warnings: list[str]) -> list[Iteration]:
    """Read each iteration's outputs. Of several runners, ONNX Runtime's is taken, with a warning."""
    try:
        runners = json.loads(path.read_bytes())["lst"]
        names = [name for name, _ in runners]
        chosen = runners if len(runners) == 1 else [each for each in runners if each[0].startswith("onnxrt")]
        if len(chosen) != 1:
            raise CaseError(f"{path}: it holds the outputs of {names}. Save those of the one runner that you trust.")
        ((name, iterations),) = chosen
        if len(runners) > 1:
            warnings.append(f"{path.name}: of the runners {names}, only {name} is checked against")
        return [_iteration(path, {key: each["values"] for key, each in one["outputs"].items()}) for one in iterations]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path, "outputs", error) from error


def iterations(paths: dict[str, Path], warnings: list[str]) -> list[dict[str, Iteration]]:
    """Read a folder's files, given by role, and pair the inputs of each iteration with its outputs."""
    read = {}
    if "input" in paths:
        read["input"] = read_inputs(paths["input"])
    if "output" in paths:
        read["output"] = read_outputs(paths["output"], warnings)
    inputs, outputs = (len(read[role]) if role in read else 1 for role in ("input", "output"))
    if "output" in read and inputs != outputs:
        beside = f"the inputs beside it are of {inputs}" if "input" in read else "no file of their inputs is beside it"
        counts = f"the outputs of {counted(outputs, 'iteration')}, and {beside}"
        raise CaseError(f"{paths['output']}: it holds {counts}. Use --save-inputs and --save-outputs in one run.")
    return [dict(zip(read, each, strict=True)) for each in zip(*read.values(), strict=True)]


def numpy_file(text: str) -> bytes:
    """Turn a tensor's text into the file that numpy wrote. Early releases of Polygraphy did not use base64."""
    try:
        return base64.b64decode(text.encode(), validate=True)
    except binascii.Error:
        return text.encode("latin-1", "replace")


def _iteration(path: Path, tensors: Any) -> Iteration:
    if pickled := [name for name, each in tensors.items() if "tensor" in each]:
        remedy = "Save it as a numpy array."
        raise CaseError(f"{path}: '{pickled[0]}' is a pickled PyTorch tensor, which is never loaded. {remedy}")
    return {name: str(each["array"]) for name, each in tensors.items()}


def _damaged(path: Path, role: str, error: Exception) -> DamagedFile:
    cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
    return DamagedFile(f"{path}: not Polygraphy's {role} in a form that can be read ({cause}). Save them again.")
