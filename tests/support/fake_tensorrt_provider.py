"""The habits of ONNX Runtime's TensorRT provider, as its source has them. It builds nothing, and computes nothing.

- It splits a graph at each node that TensorRT lacks, and then refuses a piece whose input has no shape.
- With profiles, it builds piece by piece, up to the first that has a dynamic input which they lack. It builds a piece
  again unless the stored profile names exactly the inputs that the options name.
- Without, it builds a dynamic piece when it runs, and again whenever a shape is outside those that it has seen.
- It names an engine without regard to the weights, and loads any that it finds.
- It ignores that TensorRT refused a timing cache, and then follows a null pointer.
- On TensorRT 11, it ignores `trt_fp16_enable`.
"""

import os
import signal
import sys
import time
from itertools import groupby
from pathlib import Path

import onnx
from flatbuffers import flexbuffers

LACKED = ("Det",)


class Provider:
    def __init__(self, path, options, tf32):
        self._fault, version = os.environ.get("FAKE_FAULT"), os.environ.get("FAKE_TENSORRT", "10.14.1.48")
        self.fp16 = options["trt_fp16_enable"] == "True" and version.startswith("10.") and self._fault != "ignores-fp16"
        self.builds, self.loaded = 0, None  # the latter is the model that a stored engine was built from
        self._path, self._options, self._late = Path(path), options, {}
        self._header = f"{os.environ['FAKE_GPU']}, {version}, TF32 {tf32}|".encode()
        profiles = _profiles(options)
        for number, dynamic in enumerate(_pieces(onnx.load(path, load_external_data=False))):
            name = f"{self._path.stem}_{number}{'_fp16' * self.fp16}_sm86.engine"
            engine = Path(options["trt_engine_cache_path"], name)
            if profiles and (lacking := ",".join(name for name in dynamic if name not in profiles)):
                raise RuntimeError(f"Following input(s) has no associated shape profiles provided: {lacking}")
            if dynamic and not profiles:
                self._late[engine] = dynamic, None
            elif not engine.exists() or (profiles and _stored(engine) != profiles):
                self._build(engine, {name: profiles[name] for name in dynamic} if profiles else None)
            elif (content := engine.read_bytes()) == b"damaged":
                raise RuntimeError(f"TensorRT EP could not deserialize engine from cache: {engine}")
            else:
                self.loaded = content

    def before_running(self, inputs):
        """Build each piece that has not seen such shapes. The graph's inputs stand in for a piece's own."""
        sizes = [size for value in inputs.values() for size in value.shape]
        for engine, (names, seen) in self._late.items():
            if seen is None and engine.exists() and (stored := _stored(engine)):
                if engine.read_bytes() == b"damaged":
                    raise RuntimeError("TensorRT EP Failed to Build Engine.")
                seen = stored[names[0]]
            least, most = (seen[: len(sizes)], seen[-len(sizes) :]) if seen else (sizes, sizes)
            wider = [*map(min, least, sizes), *map(max, most, sizes)]
            if wider != seen:
                self._build(engine, dict.fromkeys(names, wider))
            self._late[engine] = names, wider

    def _build(self, engine, profile):
        timing = self._options.get("trt_timing_cache_path")
        timing = timing and Path(timing, "TensorrtExecutionProvider_cache_sm86.timing")
        before = timing.read_bytes() if timing and timing.exists() else self._header
        if before != self._header and self._fault == "refuse-cache":
            raise RuntimeError(f"TensorRT EP could not create timing cache: {timing}")
        if foreign := not before.startswith(self._header):
            print("Timing cache header mismatch", file=sys.stderr, flush=True)
        time.sleep(0.2 * bool(timing))
        self.builds += 1
        if self._options["trt_engine_cache_enable"] == "True":
            engine.parent.mkdir(exist_ok=True)
            engine.write_bytes(self._path.read_bytes())
            if profile is not None:
                engine.with_suffix(".profile").write_bytes(flexbuffers.Dumps(profile))
        if foreign:
            os.kill(os.getpid(), signal.SIGSEGV)
        if timing:
            timing.write_bytes(before + b"entry;")


class Rtx(Provider):
    """TensorRT-RTX's provider, which has its own names for the profiles, no FP16 flag and no engine files."""

    def __init__(self, path, options, tf32):
        if unknown := [key for key in options if key.startswith("trt_")]:
            raise RuntimeError(f'Unknown provider option: "{unknown[0]}".')
        renamed = {key.replace("nv_", "trt_"): value for key, value in options.items()}
        fixed = {"trt_fp16_enable": "False", "trt_engine_cache_enable": "False", "trt_engine_cache_path": "unused"}
        super().__init__(path, renamed | fixed, tf32)


def _profiles(options):
    """Give all the numbers of each input that the options name."""
    found = {}
    for which in ("min", "opt", "max"):
        for entry in filter(None, options.get(f"trt_profile_{which}_shapes", "").split(",")):
            name, shape = entry.split(":")
            found.setdefault(name, []).extend(map(int, shape.split("x")))
    return found


def _stored(engine):
    path = engine.with_suffix(".profile")
    return flexbuffers.Loads(path.read_bytes()) if path.exists() else None


def _pieces(model):
    """List the dynamic inputs of each piece. One that holds a shape counts as dynamic."""
    declared = {
        dim.dim_param
        for port in (*model.graph.input, *model.graph.value_info, *model.graph.output)
        for dim in port.type.tensor_type.shape.dim
    } - {""}  # unlike onnx, the runtime makes up no names
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {port.name: port.type.tensor_type for port in (*graph.value_info, *graph.output, *graph.input)}
    constants = {tensor.name for tensor in graph.initializer} | {""}
    constants |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    runs = [(lacked, list(nodes)) for lacked, nodes in groupby(graph.node, lambda node: node.op_type in LACKED)]
    pieces = []
    for nodes in (nodes for lacked, nodes in runs if not lacked):
        made = {name for node in nodes for name in node.output}
        shapes = {node.input[1] for node in nodes if node.op_type == "Reshape"}
        pieces.append([])
        for name in sorted({name for node in nodes for name in node.input} - made - constants):
            ranked = name in types and types[name].HasField("shape")
            free = [dim.dim_param for dim in types[name].shape.dim if not dim.HasField("dim_value")] if ranked else [""]
            if len(runs) > 1 and not declared.issuperset(free):
                raise RuntimeError(f"TensorRT input: {name} has no shape specified.")
            if free or name in shapes:
                pieces[-1].append(name)
    return pieces
