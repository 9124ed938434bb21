"""Compiled models: real ones in ORT format, and EPContext models for a stand-in provider."""

import onnx
import onnxruntime
from onnx import helper

from tests.support.models import DOUBLE, parse

TARGET = "CompilingExecutionProvider"
# No provider that installs everywhere can load what it has compiled. This one's side file is an ONNX model.
LOADS_CONTEXTS = """
    import onnx
    from types import SimpleNamespace as Part

    class Session(Base):
        def __init__(self, path, settings, providers, **options):
            self.names = [name for name, _ in providers]
            if self.names[0] != "CPUExecutionProvider" and path.endswith("_ctx.onnx"):
                given = {each.name: each.s.decode() for each in onnx.load(path).graph.node[0].attribute}
                path = os.path.join(os.path.dirname(path), given["ep_cache_context"])
            super().__init__(path, settings, providers=["CPUExecutionProvider"], **options)
            if path.endswith("probe.onnx") and self.names[0] != "CPUExecutionProvider":
                open(path.replace(".onnx", "_ctx.onnx"), "w").close()  # which shows that it compiles
        def get_providers(self):
            return self.names
        def get_provider_graph_assignment_info(self):
            parts = super().get_provider_graph_assignment_info()
            return [Part(ep_name=self.names[0], get_nodes=part.get_nodes) for part in parts]
    onnxruntime.get_available_providers = lambda: ["CompilingExecutionProvider", "CPUExecutionProvider"]
"""


def write_ort(path, model=DOUBLE, library=None):
    """Have ONNX Runtime save a model, which may be text, in ORT format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath, settings.intra_op_num_threads = str(path), 1
    if library:
        settings.register_custom_ops_library(library)
    model = parse(model) if isinstance(model, str) else model
    onnxruntime.InferenceSession(model.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return path


def write_context(path, text=DOUBLE, side_file="net.bin", **attributes):
    """Write an EPContext model with the ports of `text`, and its side file."""
    model = parse(text)
    (path.parent / side_file).parent.mkdir(parents=True, exist_ok=True)
    (path.parent / side_file).write_bytes(model.SerializeToString())
    attributes = {"embed_mode": 0, "ep_cache_context": side_file, "source": TARGET} | attributes
    ports = ([port.name for port in each] for each in (model.graph.input, model.graph.output))
    node = helper.make_node("EPContext", *ports, name="compiled", domain="com.microsoft", **attributes)
    del model.graph.node[:]
    model.graph.node.append(node)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path
