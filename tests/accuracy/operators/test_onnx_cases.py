"""Each of our definitions against ONNX's own cases for its operator."""

import importlib
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as onnx_cases

from modeltests.accuracy.reference.definitions import NoOpinion, by_definition, is_defined
from tests.support.nodes import same

DEFINED = sorted(
    schema.name
    for schema in onnx.defs.get_all_schemas()
    if is_defined(onnx.NodeProto(op_type=schema.name, domain=schema.domain))
)
FOLDER = Path(onnx_cases.__file__).parent
SOURCES = {".".join(path.relative_to(FOLDER).with_suffix("").parts): path.read_text() for path in FOLDER.rglob("*.py")}
WITH_CASES = [operator for operator in DEFINED if any(f'"{operator}",' in text for text in SOURCES.values())]
# ONNX's answer counts what ceil_mode adds as padding. ONNX Runtime's is the same as ours.
WRONG_IN_ONNX = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def cases_of(operator):
    """Importing a module makes its cases, and to make them all takes long."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they overflow and divide by zero on purpose
        for module in (name for name, text in SOURCES.items() if f'"{operator}",' in text):
            importlib.import_module(f"{onnx_cases.__name__}.{module}")
    alone = (case for case in onnx_cases._NodeTestCases if len(case.model.graph.node) == 1)
    return [case for case in alone if case.model.graph.node[0].op_type == operator and "_expanded" not in case.name]


def as_value(stored):
    if isinstance(stored, onnx.TensorProto):
        return onnx.numpy_helper.to_array(stored)
    return stored if isinstance(stored, list) else np.asarray(stored)


def is_answered_rightly(case):
    (node,), ((inputs, outputs),) = case.model.graph.node, case.data_sets
    given = dict(zip(filter(None, node.input), map(as_value, inputs), strict=True))
    opset = next(each.version for each in case.model.opset_import if each.domain == node.domain)
    readings = by_definition(node, opset, [given.get(name) for name in node.input])
    wanted = ([value for name, value in zip(node.output, reading, strict=True) if name] for reading in readings)
    return any(all(map(agrees, ours, map(as_value, outputs))) for ours in wanted)


def agrees(ours, theirs):
    """ONNX computes its answers in their own type, so those of 16 bits are a few roundings off."""
    tolerance = {"float16": 4e-3, "bfloat16": 3e-2}.get(
        np.asarray(theirs[0] if isinstance(theirs, list) else theirs).dtype.name
    )
    return same(ours, theirs, tolerance or 1e-3, tolerance or 1e-5)


@pytest.mark.parametrize("operator", WITH_CASES)
def test_a_definition_answers_some_of_onnxs_cases_and_none_wrongly(operator):
    verdicts = {}
    for case in cases_of(operator):
        with suppress(NoOpinion):
            verdicts[case.name] = is_answered_rightly(case)
    assert verdicts
    assert {name for name, right in verdicts.items() if not right} <= WRONG_IN_ONNX
