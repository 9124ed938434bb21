"""trt-native's use of TensorRT's Python API. The real bindings load here against libraries that do nothing."""

import ast
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnx
import pytest

from modeltests.backends.cuda.driver import Buffer, Stream
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import Mode, SessionRequest
from modeltests.backends.tensorrt.native import build, session
from modeltests.backends.tensorrt.profiles import Range

SOURCE = "\n".join(path.read_text() for path in sorted(Path(build.__file__).parent.glob("*.py")))
CLASSES = {  # of the expressions in that source that hold one of TensorRT's objects
    "builder": "Builder",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "config": "IBuilderConfig",
    "config.get_timing_cache()": "ITimingCache",
    "profile": "IOptimizationProfile",
    "tensor": "ITensor",
    "kind": "DataType",
    "self._runtime": "Runtime",
    "self._engine": "ICudaEngine",
    "self._context": "IExecutionContext",
}
NOT_TENSORRTS = {
    *(
        name
        for each in (dict, list, str, Path, np, np.ndarray, np.dtype, Buffer(), Stream, Range)
        for name in dir(each)
    ),
    *(name for each in (onnx, onnx.helper, onnx.TensorProto, onnx.NodeProto(), Mode) for name in dir(each)),
    *SessionRequest.__dataclass_fields__,
    *Range.__dataclass_fields__,
    *("device_id", "fp16", "graph", "node", "handle", "buffer", "cache", "import_module"),
}
ENTRY_POINTS = """createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL getPluginRegistry
    createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry getNvOnnxParserVersion
    initLibNvInferPlugins"""
MISSING = """
import functools, json, sys, tensorrt_bindings as trt

def has(name):
    if name.startswith("override "):  # the bindings list these only in the class's documentation
        return f"def {name.split()[1]}(self" in trt.IOutputAllocator.__doc__
    return functools.reduce(lambda held, part: getattr(held, part, None), name.split("."), trt) is not None

print(json.dumps([name for name in sys.argv[1:] if not has(name)]))
"""


def names_used(source):
    """List TensorRT's names in this code. An attribute of anything unknown is listed too, so that none escapes."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ClassDef) and any("trt." in ast.unparse(base) for base in node.bases):
            defined = (part.name if isinstance(part, ast.FunctionDef) else part.targets[0].id for part in node.body)
            names |= {f"override {name}" for name in defined if name != "__init__"}
        elif isinstance(node, ast.Attribute):
            owner, whole = ast.unparse(node.value), ast.unparse(node).replace("self._trt.", "trt.")
            if whole.startswith("trt."):
                names.add(whole.removeprefix("trt."))
            elif owner in CLASSES and whole != "profile.items":  # that profile is one of ours
                names.add(f"{CLASSES[owner]}.{node.attr}")
            elif owner != "self" and node.attr not in NOT_TENSORRTS:
                names.add(whole)
    return names


@pytest.mark.network
@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("cc"), reason="needs x86-64 and a C compiler")
@pytest.mark.parametrize(
    ("major", "package"),
    [
        (10, "tensorrt-cu13-bindings==10.*"),
        (11, "tensorrt-cu13-bindings==11.*"),
        pytest.param(10, "tensorrt-cu12-bindings==10.9.*", marks=pytest.mark.slow),
    ],
)
def test_every_name_that_we_use_is_in_the_real_bindings(tmp_path, major, package):
    if sys.version_info >= (3, 14):
        pytest.skip("these bindings have no wheel for this Python")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", tmp_path, package]
    subprocess.run(install, check=True)
    empty = "".join(f"void {name}(void) {{}}" for name in ENTRY_POINTS.split())
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "empty"], input=empty, text=True, check=True)
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        (tmp_path / f"lib{name}.so.{major}").symlink_to("empty")

    switches = {f"BuilderFlag.{flag}" for flag in build._PRECISIONS.values()}
    names = names_used(SOURCE) | switches | {f"DataType.{name}" for name in session._NARROW}
    names |= {f"IBuilderConfig.{name}" for name in build._NUMBERS.values()}
    assert {"IExecutionContext.execute_async_v3", "TensorLocation.HOST", "override notify_shape"} < names
    planted = "builder.build_engine; unknown.get_binding_shape\nclass A(trt.IOutputAllocator):\n def on_shape(): pass"
    env = os.environ | {"PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)}
    missing = subprocess.check_output([sys.executable, "-c", MISSING, *names, *names_used(planted)], env=env)
    wrong = {"Builder.build_engine", "unknown.get_binding_shape", "override on_shape"}
    assert set(json.loads(missing)) == wrong | (switches if major == 11 else set())


@pytest.mark.parametrize(
    ("target", "flags", "network", "set_flags"),
    [
        ("trt-native", {"FP16": "fp16"}, 2, []),
        ("trt-native-fp16", {"FP16": "fp16"}, 0, ["fp16"]),
        ("trt-native-fp16", {}, 2, []),  # as in TensorRT 11, which gets a converted model
    ],
)
def test_a_network_is_strongly_typed_unless_a_flag_lowers_it(monkeypatch, target, flags, network, set_flags):
    trt = MagicMock(BuilderFlag=SimpleNamespace(**flags))
    trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED, builder = 1, trt.Builder()
    builder.create_network().num_inputs, builder.build_serialized_network.return_value = 0, b"engine"
    monkeypatch.setattr(build, "tensorrt", lambda: trt)
    monkeypatch.setattr(build, "logger", lambda: None)
    build.build_engine(SessionRequest(Path("m.onnx"), TARGETS[target], Path()))
    assert builder.create_network.call_args.args == (network,)
    assert [call.args[0] for call in builder.create_builder_config().set_flag.call_args_list] == set_flags
