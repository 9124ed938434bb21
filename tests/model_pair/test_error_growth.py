"""The search for the nodes at which a candidate's error grows."""

import numpy as np

from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.model_pair.error_growth import find_error_growth
from modeltests.model_pair.samples import batches
from modeltests.model_pair.tasks import FindErrorGrowth
from tests.support.models import X, write_case


def test_an_input_that_no_node_reads_does_not_stop_the_search(tmp_path):
    text = "g (float[1,4] x, float[1,4] spare) => (float[1,4] y) <float w = {%s}> { a = Mul(x, w) y = Neg(a) }"
    models = [write_case(tmp_path / weight, text % weight) / "model.onnx" for weight in ("2", "3")]
    batches.write(tmp_path / "inputs", {"x": np.stack([X, X]), "spare": np.stack([X, X])})
    sessions = [SessionRequest(model, TARGETS["cpu"], model.parent) for model in models]
    names = {"x": "x", "spare": "spare"}
    task = FindErrorGrowth(sessions, [names, names], {"y": "y"}, tmp_path / "inputs", tmp_path)
    assert [(each.node, each.after) for each in find_error_growth(task, lambda phase: None)] == [("a", 0.5)]
