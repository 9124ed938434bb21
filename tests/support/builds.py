"""Another interpreter, with this one's ONNX Runtime and a change planted in it."""

import shlex
import sys
import zipfile

from tests.support.faults import plant

SLOWER = """
    class Session(Base):
        def run(self, *arguments):
            started = time.perf_counter()
            outputs = super().run(*arguments)
            end = started + (time.perf_counter() - started) * {factor}
            while time.perf_counter() < end:
                pass
            return outputs
"""


_SLOWER_RUN = """
import time
_run = InferenceSession.run
def _slowly(*given):
    started = time.perf_counter()
    outputs = _run(*given)
    end = started + (time.perf_counter() - started) * {factor}
    while time.perf_counter() < end:
        pass
    return outputs
InferenceSession.run = _slowly
"""


def slower_wheel(wheel, folder, factor):
    """A copy of a real wheel, whose every run takes `factor` times as long."""
    folder.mkdir()
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(folder / wheel.name, "w") as copy:
        for member in source.infolist():
            more = _SLOWER_RUN.format(factor=factor) * (member.filename == "onnxruntime/__init__.py")
            copy.writestr(member, source.read(member) + more.encode(), zipfile.ZIP_STORED)
    return folder / wheel.name


def build_with(folder, session):
    path = shlex.quote(plant(folder, session)["PYTHONPATH"])
    (folder / "python").write_text(f'#!/bin/sh\nPYTHONPATH={path} exec {shlex.quote(sys.executable)} "$@"\n')
    (folder / "python").chmod(0o755)
    return folder / "python"


# The real runtime is handed a graph in which each node of one operator works on many copies of its input.
SLOW_OPERATOR = """
    import onnx
    from onnx import helper, numpy_helper

    class Session(Base):
        def __init__(self, path, settings, **options):
            model = onnx.load(path)
            graph, nodes = model.graph, []
            for node in graph.node:
                if node.op_type != {operator!r}:
                    nodes.append(node)
                    continue
                source, answer = node.input[0], node.output[0]
                first = numpy_helper.from_array(np.array([0]))
                nodes.append(helper.make_node("Constant", [], [answer + "first"], value=first))
                node.input[0], node.output[0] = answer + "in", answer + "out"
                nodes.append(helper.make_node("Concat", [source] * {copies}, node.input[:1], axis=0))
                nodes += [node, helper.make_node("Gather", [node.output[0], answer + "first"], [answer])]
            graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
            Real.__init__(self, model.SerializeToString(), settings, **options)
"""
