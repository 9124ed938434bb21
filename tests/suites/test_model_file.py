import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from modeltests.common.errors import CaseError
from modeltests.suites import model_file
from modeltests.suites.data.data_sets import read_signature
from tests.support import models

LARGE = np.ones(1 << 20, np.float32)


@pytest.fixture
def heavy(tmp_path):
    """With weights in every place that can hold them, and one tensor in another file."""
    model = onnx.load(path := models.with_external_weights(tmp_path) / "model.onnx", load_external_data=False)
    constant = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(LARGE))
    branch = helper.make_graph([constant], "branch", [], [], [helper.make_tensor("typed", 1, LARGE.shape, LARGE)])
    model.graph.node.extend([constant, helper.make_node("If", ["x"], ["i"], then_branch=branch)])
    model.graph.initializer.append(numpy_helper.from_array(LARGE, "large"))
    model.graph.input.append(helper.make_tensor_value_info("large", 1, LARGE.shape))
    model.functions.append(helper.make_function("own", "f", [], ["c"], [constant], []))
    path.write_bytes(model.SerializeToString())
    return path


def test_planning_reads_no_weights(heavy):
    tracemalloc.start()
    found = model_file.opset(heavy), model_file.external_files(heavy), model_file.input_names(heavy)
    signature = read_signature(heavy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (17, (heavy.with_name("weights.bin"),), {"x", "large"})
    assert [[port.name for port in ports] for ports in (signature.inputs, signature.weights)] == [["x"], ["large"]]
    assert peak < LARGE.nbytes / 4 and model_file.load(heavy).ByteSize() > 5 * LARGE.nbytes


def test_a_large_model_that_is_cut_short_says_so(heavy):
    heavy.write_bytes(heavy.read_bytes()[: 2 * LARGE.nbytes])
    with pytest.raises(CaseError, match="corrupt or cut short"):
        read_signature(heavy)


def test_a_second_output_is_never_overlooked(tmp_path):
    one, two = (models.write_case(tmp_path / name, getattr(models, name)) for name in ("DOUBLE", "TWO_OUTPUTS"))
    long_name = models.write_case(tmp_path / "long", models.TWO_OUTPUTS.replace("z", "z" * 200))
    found = [model_file.surely_has_one_output(case / "model.onnx") for case in (one, two, long_name)]
    assert found == [True, False, False]
