"""Run model.onnx as case.json says, and compare its outputs with the expected ones. Exits 1 if any differs.

    python repro.py [PROVIDER...]

It needs ONNX Runtime alone. A float agrees when |expected - actual| <= atol + rtol * |expected|.
"""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CASE = json.loads((HERE / "case.json").read_text(encoding="utf-8"))
os.environ.update({"ORT_DISABLE_TELEMETRY": "1", **CASE["variables"]})

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402


def load(stored: Any) -> Any:
    """Read a value that case.json describes."""
    if stored is None or isinstance(stored, list):
        return stored and [load(item) for item in stored]
    if "map" in stored:
        return dict(stored["map"])
    array = np.load(HERE / stored["file"])
    if "onnx_type" not in stored:
        return array.astype(object) if array.dtype.kind == "U" else array
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(stored["shape"], stored["onnx_type"])
    ctypes.memmove(value.data_ptr(), array.tobytes(), array.size)  # a type that numpy lacks, as its bytes
    return value


def run(session: Any, inputs: "dict[str, Any]", raw_outputs: bool) -> Any:
    """Run the model once. `raw_outputs` keeps them as OrtValues, for types that numpy lacks."""
    feeds = {name: value for name, value in inputs.items() if value is not None}
    if not raw_outputs:
        return session.run(None, feeds)
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    return session.run_with_ort_values(None, {n: wrap(v) if isinstance(v, np.ndarray) else v for n, v in feeds.items()})


def difference(expected: Any, actual: Any, limits: "dict[str, Any]") -> str:
    """Say how two values differ. The text is empty if they agree."""
    if isinstance(expected, onnxruntime.OrtValue):
        contents = {ctypes.string_at(each.data_ptr(), each.tensor_size_in_bytes()) for each in (expected, actual)}
        return "" if len(contents) == 1 else "its bytes differ"
    if isinstance(expected, dict) and isinstance(actual, dict):
        if expected.keys() != actual.keys():
            return "its keys differ"
        expected, actual = (np.array([each[key] for key in expected]) for each in (expected, actual))
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return f"expected {len(expected)} items, got {len(actual)}"
        return next(filter(None, (difference(want, actual[n], limits) for n, want in enumerate(expected))), "")
    want, got = np.asarray(expected), np.asarray(actual.numpy() if hasattr(actual, "numpy") else actual)
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return f"expected {want.dtype} {want.shape}, got {got.dtype} {got.shape}"
    wrong: Any = want != got
    if want.dtype.kind == "f":
        got = got.clip(0, 255) if limits["post_processing"] else got
        wrong = ~np.isclose(got.astype(float), want.astype(float), limits["rtol"], limits["atol"], equal_nan=True)
        if "rms" in limits and (rms := np.sqrt(np.nanmean((got.astype(float) - want) ** 2))) > limits["rms"]:
            return f"the errors have an RMS of {rms:g}, where rounding allows {limits['rms']:g}"
    if not (at := np.flatnonzero(wrong)).size:
        return ""
    return f"{at.size} of {want.size} differ; at {at[0]}, expected {want.flat[at[0]]}, got {got.flat[at[0]]}"


def main() -> int:
    """Run every data set, and return the exit code."""
    providers: Any = [(name, {}) for name in sys.argv[1:]] or [tuple(each) for each in CASE["providers"]]
    print(f"ONNX Runtime {onnxruntime.__version__}; the failure was seen with {CASE['onnxruntime']}", flush=True)
    if hasattr(onnxruntime, "preload_dlls") and any("CUDA" in name for name, _ in providers):
        onnxruntime.preload_dlls()
    code = check(providers, [])
    if code == 1 and (optimisers := CASE.get("cured_without")):
        print(f"\nAgain, with disabled_optimizers={optimisers}:", flush=True)
        check(providers, optimisers)
    return code


def check(providers: Any, disabled: list[str]) -> int:
    """Run every data set without these optimisers, and return the exit code."""
    try:
        return compare(providers, {"disabled_optimizers": set(disabled)} if disabled else {})
    except Exception as error:
        print(f"it failed: {error}")
        return 1


def compare(providers: Any, more: dict[str, Any]) -> int:
    """Open a session with these further arguments, and print how each output compares."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, CASE["optimisation"])
    session = onnxruntime.InferenceSession(
        str(HERE / "model.onnx"), settings, providers=providers, enable_fallback=0, **more
    )
    if providers[0][0] not in session.get_providers():
        print(f"{providers[0][0]} did not load, so this shows nothing about it")
        return 3
    failed = False
    for data in CASE["data_sets"]:
        expected = {name: load(value) for name, value in data["outputs"].items()}
        raw_outputs = any(isinstance(value, onnxruntime.OrtValue) for value in expected.values())
        outputs = run(session, {name: load(value) for name, value in data["inputs"].items()}, raw_outputs)
        actual = {port.name: outputs[index] for index, port in enumerate(session.get_outputs())}
        for name in {**actual, **expected} if any(each["outputs"] for each in CASE["data_sets"]) else ():
            found = "only one side has it"
            if name in expected and name in actual:
                limits = {**CASE["tolerances"][name], **data.get("bounds", {}).get(name, {})}
                found = difference(expected[name], actual[name], limits)
            print(f"{data['name']}: {name}: {found or 'agrees'}")
            failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
