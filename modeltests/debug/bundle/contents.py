"""The files of a bundle."""

import json
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from onnx import numpy_helper

from modeltests.backends.options import level_name, providers_of
from modeltests.backends.plugins.names import is_file
from modeltests.backends.session import SessionRequest
from modeltests.backends.session_settings import attributes_of, entries_of
from modeltests.common.codec import encode
from modeltests.reports.wording import describe, details
from modeltests.results.records import Environment, OutputCheck, Result, Status
from modeltests.results.tolerances import Tolerances
from modeltests.suites.data.data_sets import DataSet
from modeltests.suites.data.values import write_data_set

FORMAT = 1

_SOURCES = {
    "stored": "stored with the model",
    "independent": "computed with NumPy, from the specifications of the operators",
    "cpu": "the CPU provider's, with optimisation off",
    "original": "those of its original model",
}


def write_data(folder: Path, data_sets: Sequence[DataSet], *, inputs_only: bool = False) -> list[dict[str, Any]]:
    """Write the data in the zoo's layout, and as .npy files for a script with no onnx. Return an index of those."""
    numbers, described = count(), []
    (folder / "arrays").mkdir()

    def store(value: Any) -> Any:
        if value is None or isinstance(value, list):
            return value and [store(item) for item in value]
        if isinstance(value, dict):
            return {"map": [[key, np.asarray(item).item()] for key, item in value.items()]}
        stored: dict[str, Any] = {"file": f"arrays/{next(numbers)}.npy"}
        if value.dtype.isbuiltin == 2:  # not one of numpy's own types
            tensor = numpy_helper.from_array(value)
            stored |= {"onnx_type": tensor.data_type, "shape": list(value.shape)}
            value = np.frombuffer(tensor.raw_data, np.uint8)
        np.save(folder / stored["file"], value.astype(str) if value.dtype.kind == "O" else value, allow_pickle=False)
        return stored

    for number, data in enumerate(data_sets):
        entry: dict[str, Any] = {"name": f"test_data_set_{number}"}
        inputs, outputs = data.signature.inputs + data.signature.weights, data.signature.outputs
        expected = {} if inputs_only else data.outputs()
        for role, values, ports in (("input", data.inputs(), inputs), ("output", expected, outputs)):
            present = [port for port in ports if port.name in values]
            write_data_set(folder / entry["name"], role, present, [values[port.name] for port in present])
            entry[f"{role}s"] = {name: store(value) for name, value in values.items()}
        described.append(entry)
    return described


def add_bounds(data: list[dict[str, Any]], data_sets: Sequence[DataSet], result: Result) -> None:
    """Add to the index of the data the calibrated bounds that judged each data set, as plain limits."""
    entries = {data_set.name: entry for data_set, entry in zip(data_sets, data, strict=True)}
    for check in result.outputs:
        if check.rounding and check.rounding.decided and check.data_set in entries:
            entries[check.data_set].setdefault("bounds", {})[check.name] = limits_of(check)


def limits_of(check: OutputCheck) -> dict[str, float]:
    """Give what an output was held to, as plain limits."""
    limits = {"atol": check.atol, "rtol": check.rtol}
    rms_error = check.rounding and check.rounding.rms_error
    if not check.passed and not check.differing and rms_error and check.tolerance_used:
        limits["rms"] = rms_error / check.tolerance_used  # only the overall bound has failed
    return limits


def write_script(
    folder: Path,
    request: SessionRequest,
    environment: Environment,
    tolerances: Tolerances,
    data: list[dict[str, Any]],
    optimisers: Sequence[str] = (),
) -> None:
    """Write repro.py, and the case.json that tells it what to run."""
    providers = []
    for name, options in providers_of(request, environment.onnxruntime or ""):
        providers.append((name, {key: value for key, value in options.items() if "engine_cache" not in key}))
    case = {
        "format": FORMAT,
        "onnxruntime": environment.onnxruntime,
        "model": "model.ort" if (folder / "model.ort").exists() else "model.onnx",
        "providers": providers,
        "attributes": attributes_of(request.session_settings),
        "config_entries": entries_of(request.session_settings),
        "custom_ops": [each.name for each in environment.custom_ops],
        "plugin": encode(environment.plugin),
        "optimisation": level_name(request.optimisation),
        "cured_without": list(optimisers),
        "variables": environment.variables | ({} if request.allow_tf32 else {"NVIDIA_TF32_OVERRIDE": "0"}),
        "tolerances": {name: encode(tolerances.of(name)) for each in data for name in each["outputs"]},
        "data_sets": data,
    }
    (folder / "case.json").write_text(json.dumps(case, indent=1))
    shutil.copyfile(Path(__file__).with_name("repro.py"), folder / "repro.py")


def write_notes(folder: Path, result: Result, environment: Environment, notes: Sequence[str]) -> None:
    """Write the result and its environment as JSON, and a README for whoever gets the bundle."""
    (folder / "environment.json").write_text(json.dumps({"format": FORMAT, **encode(environment)}, indent=1))
    (folder / "result.json").write_text(json.dumps({"format": FORMAT, **encode(result)}, indent=1))
    notes = list(notes)
    if result.status is Status.FALLBACK:
        notes.append("repro.py checks outputs only. The nodes that each provider ran are in result.json.")
    if any(cause.kind == "ep-context" for cause in result.causes):
        notes.append(
            "repro.py makes no EPContext model, so it passes. `modeltests run --ep-context on` shows the fault."
        )
    if any(cause.kind == "concurrency" for cause in result.causes):
        threads = result.variant["concurrency"]
        notes.append(
            f"repro.py uses one thread, so it passes. `modeltests run --concurrency {threads}` shows the fault."
        )
    if result.phase:
        notes.append("repro.py makes plain calls and binds no cache, so it may pass. A timed run shows the fault.")
    if result.nodes and result.nodes.wrong:
        notes.append("repro.py checks outputs only. `modeltests run --deep` checks the nodes too.")
    if any(rule.as_written.get("compare", "elementwise") != "elementwise" for rule in result.rules):
        notes.append("repro.py compares element by element, unlike the rule that failed, so it may judge otherwise.")
    source = _SOURCES.get(result.reference or "")
    only_reduced = result.reference_in_doubt and (folder / "reduced").exists()
    code = {each.name: f"and the custom operators {each}" for each in environment.custom_ops}
    if plugin := environment.plugin:
        code = {plugin.name: f"and the plugin {plugin}", **code}
    needed = " ".join(code.values()) or "alone installed"
    library = "".join(f" /path/to/{name}" for name in code if is_file(name))
    script = "reduced/repro.py" if only_reduced else "repro.py"
    text = [
        f"{result.status.value}: {result.label} on {result.target}\n{describe(environment)}",
        details(result),
        f"To see it, with ONNX Runtime {needed}:\n\n    python {script}{library}",
        f"The expected outputs are {source}." if result.reference and not result.reference_in_doubt else "",
        *notes,
    ]
    (folder / "README.txt").write_text("\n\n".join(filter(None, text)) + "\n", "utf-8", "backslashreplace")
