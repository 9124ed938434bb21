"""A whole provider in one module: onnx's evaluator, with an option that makes it wrong and an experiment for that."""

from dataclasses import replace

from modeltests.backends.provider import Provider, Variation
from modeltests.backends.session import Bound, Placement
from modeltests.results.records import Cause


class Evaluator(Provider):
    fallbacks, backend, uses_onnxruntime = (), __name__, False

    @property
    def option_readers(self):
        return {"gain": lambda text: str(int(text))}

    def device(self, gpu):
        return "evaluator-0"

    def variations(self, request, model, tf32):
        yield Variation("no gain", replace(request, options={}), Cause("gain", "it passes with no gain"))


PROVIDERS = [Evaluator("Evaluator", "evaluator")]


def load_libraries(target, plugin):
    import onnx.reference  # noqa: F401


class Session:
    def __init__(self, request, *, trace=False):
        from onnx.reference import ReferenceEvaluator

        self.evaluator, self.gain = ReferenceEvaluator(str(request.model)), int(request.options.get("gain", 1))

    def run(self, inputs):
        return [self.gain * output for output in self.evaluator.run(None, inputs)]

    def bind(self, inputs, like):
        return Bound(lambda: self.run(inputs), lambda: self.run(inputs))

    def placement(self):
        return Placement({"Evaluator": {node.op_type: 1 for node in self.evaluator.rt_nodes_}})


open_session = Session
