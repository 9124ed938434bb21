"""`qualify` carries a streaming model's state, which samples that all start from zeros would never read."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import modeltests
from tests.support.decoders import streaming_lstm

COSINE = "cosine>=0.99"


@pytest.fixture
def qualify(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELTESTS_LOCKS", str(tmp_path / "locks"))
    base, random = streaming_lstm(tmp_path / "base"), np.random.RandomState(0)

    def run(change, require=COSINE, batches=(1,) * 40, **more):
        change(new := streaming_lstm(tmp_path / "new"))
        zeros = (np.zeros((1, batch, 16), "f") for batch in batches)
        samples = [{"x": random.normal(size=(2, each.shape[1], 8)), "h0": each, "c0": each} for each in zeros]
        return modeltests.qualify(base, new, samples, require, mode="validate", **more)

    return run


def in_int8(path):
    quantize_dynamic(path, path, reduce_range=True)


def without_its_cells(path):
    """Make the LSTM start each call with empty cells. Rename that input too, so it is matched by position."""
    model = onnx.load(path)
    model.graph.node[0].input[6], model.graph.input[2].name = "", "cells"
    onnx.save(model, path)


def test_a_model_that_ignores_its_state_is_no_go_although_each_sample_is_right(qualify):
    found = qualify(without_its_cells)
    assert found.requirements[0].holds and found.exit_code == 1
    assert f"carries its state through the first 40 samples, {COSINE} fails" in found.failures[0]


@pytest.mark.parametrize("batches", [(1,) * 40, (1, 1, 1, 2, 2) * 8])
def test_a_sound_quantisation_is_a_go_whatever_the_shapes(qualify, batches):
    found = qualify(in_int8, batches=batches)
    assert found.go and found.samples == 40, found.verdict.line


def test_a_metric_that_cannot_judge_the_state_gives_no_go(qualify):
    found = qualify(without_its_cells, "mine>=0.5", metrics={"mine": lambda *_: 1.0})
    assert found.exit_code == 4 and "no requirement can judge it over many calls" in found.unchecked[0]
