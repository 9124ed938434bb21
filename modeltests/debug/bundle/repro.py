"""Run the model as case.json says, and compare its outputs with the expected ones. Exits 1 if any differs.

    python repro.py [LIBRARY...] [PROVIDER...]

It needs ONNX Runtime alone, and any plugin or custom operators that the failure was seen with. Their modules are
imported, and the paths of their libraries are arguments.
A float agrees when |expected - actual| <= atol + rtol * |expected|.
"""

import ctypes
import importlib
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


def step(session: Any, call: Any, inputs: Any, state: Any, expected: Any) -> "dict[str, Any]":
    """Make one call of a model that has state, and update that. Return the parts of its outputs that are expected."""
    names = [port.name for port in session.get_outputs()]
    inputs |= {name: state[output] for name, output in call["carried"].items()}
    if "shared" in call:  # each cache is written into the buffer that it is read from
        binding, device = session.io_binding(), "cuda" if "CUDA" in session.get_providers()[0] else "cpu"
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                inputs[name] = onnxruntime.OrtValue.ortvalue_from_numpy(
                    value, device if name in call["shared"] else "cpu"
                )
            binding.bind_ortvalue_input(name, inputs[name])
        buffers = {output: inputs[name] for name, output in call["shared"].items()}
        for name in names:
            if name in buffers:
                binding.bind_ortvalue_output(name, buffers[name])
            else:
                binding.bind_output(name)
        session.run_with_iobinding(binding)
        outputs = {name: binding.copy_outputs_to_cpu()[names.index(name)] for name in expected}
        state |= buffers
    else:
        made = session.run(None, inputs)
        outputs = {name: made[index] for index, name in enumerate(names)}
        state |= {name: outputs[name] for name in call["keeps"] if name in outputs}
    if "places" in call:  # those that are no padding
        return {name: outputs[name][load(call["places"])] for name in expected}
    return {name: outputs[name][tuple(map(slice, value.shape))] for name, value in expected.items()}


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
    libraries = [word for word in sys.argv[1:] if not word.isidentifier()]
    named: Any = [(word, {}) for word in sys.argv[1:] if word not in libraries]
    providers: Any = named or [tuple(each) for each in CASE["providers"]]
    print(f"ONNX Runtime {onnxruntime.__version__}; the failure was seen with {CASE['onnxruntime']}", flush=True)
    if hasattr(onnxruntime, "preload_dlls") and any("CUDA" in name for name, _ in providers):
        onnxruntime.preload_dlls()
    operators = []
    for name in CASE["custom_ops"]:
        try:
            operators.append(custom_ops_library(name, libraries))
        except Exception as error:
            print(f"the custom operators {name} did not load: {error}. Install them, or name their library.")
            return 3
    libraries = [word for word in libraries if Path(word).name not in CASE["custom_ops"]]
    if CASE.get("plugin") and not named:
        try:
            providers[0] += (plugin_device(CASE["plugin"], libraries, *providers[0]),)
        except Exception as error:
            print(f"the plugin {CASE['plugin']['name']} did not load: {error}. Install it, or name its library.")
            return 3
    code = check(providers, operators, [])
    if code == 1 and (optimisers := CASE.get("cured_without")):
        print(f"\nAgain, with disabled_optimizers={optimisers}:", flush=True)
        check(providers, operators, optimisers)
    return code


def custom_ops_library(name: str, libraries: list[str]) -> str:
    """Find the library of this name among those that were given, or else ask the module of this name for it."""
    given = next((word for word in libraries if Path(word).name == name), None)
    path = str(Path(given or importlib.import_module(name).get_library_path()).absolute())
    onnxruntime.SessionOptions().register_custom_ops_library(path)
    return path


def plugin_device(plugin: Any, libraries: list[str], provider: str, options: dict[str, str]) -> Any:
    """Register the plugin from the library that was named, or else from its module, and return its device."""
    path = Path(libraries[0] if libraries else importlib.import_module(plugin["name"]).get_library_path()).absolute()
    onnxruntime.register_execution_provider_library(plugin["registered_as"], str(path))
    own = [
        each for each in onnxruntime.get_ep_devices() if each.ep_name == provider and "library_path" in each.ep_metadata
    ]
    own.sort(key=lambda each: (each.device.type.name == "CPU", each.device.metadata.get("pci_bus_id", "")))
    if not own:
        raise LookupError("it finds no device on this machine")
    number = options.pop("device_id", "0")
    return next((each for each in own if each.ep_options.get("device_id") == number), None) or own[int(number)]


def check(providers: Any, operators: list[str], disabled: list[str]) -> int:
    """Run every data set without these optimisers, and return the exit code."""
    try:
        return compare(providers, operators, {"disabled_optimizers": set(disabled)} if disabled else {})
    except Exception as error:
        print(f"it failed: {error}")
        return 1


def compare(providers: Any, operators: list[str], more: dict[str, Any]) -> int:
    """Open a session with these further arguments, and print how each output compares."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, CASE["optimisation"])
    for key, value in CASE["attributes"].items():  # a list names an enum and its member
        setattr(settings, key, getattr(getattr(onnxruntime, value[0]), value[1]) if isinstance(value, list) else value)
    for key, value in CASE["config_entries"].items():
        settings.add_session_config_entry(key, value)
    for library in operators:
        settings.register_custom_ops_library(library)
    _, options, *device = providers[0]
    if device:
        settings.add_provider_for_devices(device, options)
    more = {"providers": None if device else providers, "enable_fallback": 0, **more}
    files = {data.get("model", CASE["model"]) for data in CASE["data_sets"]}
    sessions = {file: onnxruntime.InferenceSession(str(HERE / file), settings, **more) for file in files}
    if any(providers[0][0] not in each.get_providers() for each in sessions.values()):
        print(f"{providers[0][0]} did not load, so this shows nothing about it")
        return 3
    failed = False
    state: dict[str, Any] = {}
    for data in CASE["data_sets"]:
        session = sessions[data.get("model", CASE["model"])]
        expected = {name: load(value) for name, value in data["outputs"].items()}
        raw_outputs = any(isinstance(value, onnxruntime.OrtValue) for value in expected.values())
        inputs = {name: load(value) for name, value in data["inputs"].items()}
        if "carried" in data:
            actual = step(session, data, inputs, state, expected)
        else:
            outputs = run(session, inputs, raw_outputs)
            actual = {port.name: outputs[index] for index, port in enumerate(session.get_outputs())}
        if not expected:
            continue
        for name in {**actual, **expected}:
            found = "only one side has it"
            if name in expected and name in actual:
                limits = {**CASE["tolerances"][name], **data.get("bounds", {}).get(name, {})}
                found = difference(expected[name], actual[name], limits)
            print(f"{data['name']}: {name}: {found or 'agrees'}")
            failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
