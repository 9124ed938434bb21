"""Expected outputs and samples are read or refused, and a model's other files raise no false alarm."""

import json

import numpy as np
import pytest

from modeltests.common.cache import Cache
from modeltests.common.errors import UserError
from modeltests.model_pair.samples import sources
from modeltests.suites.catalogue import open_suites
from modeltests.suites.data.data_sets import read_signature
from modeltests.suites.workspace import Workspace
from tests.suites.test_data_forms import SAVED, loose
from tests.support.models import X, good, write_case, write_files

SUM = "g (float[n,4] x) => (float[n,1] y) { y = ReduceMean <axes=[1]> (x) }"
Y = np.float32([[7]])
LOST = {
    "golden": {"golden/in.npy": X, "golden/out.npy": Y},
    "any-name": {"a.npy": X, "b.npy": Y},
    "no-batch-axis": {"a.npy": X[0], "b.npy": Y[0]},
    "protobuf": {"io/a.pb": X, "io/b.pb": Y},
    "raw": {"a.bin": X, "b.raw": Y},
    "deep": {"tests/data/v1/a.npy": X, "tests/data/v1/b.npy": Y},
    "iterations": {"fed/0000000000.json": SAVED, "got/0000000000.json": SAVED},
    "a-mean-as-answer": {"output_mean.npy": Y},
    "answer-alone": {"expected.npy": Y},
}
OF_UNKNOWN_SHAPE = {"torch": {"golden.pt": b"PK"}, "text": {"in.txt": b"1 2 3 4", "out.txt": b"7"}}
HARMLESS = {
    "table": {"priors.npy": np.ones((50, 1), np.float32)},
    "mean": {"mean.npy": X[0], "anchors.npy": np.ones((3, 3))},
    "statistics": {"mean.npy": X, "target_std.npy": Y},
    "weights": {"voices.bin": np.tile(X, 9), "out/other.bin": np.tile(X, 5), "saved_model.pb": b"\x08\x01\x12\x00"},
    "log": {"output.txt": b"exported"},
}


@pytest.fixture
def problems(tmp_path):
    stores = Workspace(tmp_path, Cache(tmp_path / "cache"))
    return lambda spec: {case.id: case.problem for case in open_suites([str(spec)], [], stores)[0].cases}


@pytest.mark.parametrize("stored", [False, True])
def test_answers_that_are_not_read_are_an_error_and_other_files_are_not(problems, suite, stored):
    for name, files in (LOST | OF_UNKNOWN_SHAPE | HARMLESS).items():
        loose(suite / name, SUM, files)
        if stored:
            write_case(suite / name, SUM, ([X], [Y]))
    refused = {name for name, problem in problems(suite).items() if "is not read. Save" in problem}
    assert refused == (LOST.keys() if stored else LOST.keys() | OF_UNKNOWN_SHAPE.keys())
    assert "golden/out.npy" in problems(suite / "golden/model.onnx")["golden"]


def test_answers_beside_the_models_folder_are_its_own_unless_another_model_is_as_near(problems, suite):
    loose(suite / "net/onnx", SUM, {"../golden/in.npy": X, "../golden/out.npy": Y})
    assert "golden/out.npy" in problems(suite)["net"]
    good(suite / "net/other")
    assert not any(problems(suite).values())


def test_a_list_that_names_its_data_is_not_held_to_other_files(problems, suite):
    loose(write_case(suite, SUM, ([X], [Y])), SUM, LOST["golden"])
    entries = [
        {"model_name": path, "model_path": "model.onnx", "test_data_path": path} for path in (".", "test_data_set_0")
    ]
    (suite / "list.json").write_text(json.dumps(entries))
    assert [name for name, problem in problems(suite / "list.json").items() if problem] == ["."]


def test_a_copy_of_a_stored_output_in_another_form_is_no_error(problems, suite):
    loose(write_case(suite, SUM, ([X], [Y])), SUM, {"test_data_set_0/output_0.bin": Y})
    assert problems(suite) == {"suite": ""}


@pytest.mark.parametrize("stray", ["7.npy", "labels.npy", "7.bin", "more/0/input_0.npy", "cats/7.npy", "0/7.npy"])
def test_a_folder_of_samples_in_which_some_would_be_dropped_is_refused(suite, stray):
    write_files(suite / "0", "input", [X])
    loose(suite, SUM, {"0/expected.npy": Y, "0/labels.npy": np.int64(1), "README.md": b"digits"})
    model = suite / "model.onnx"
    assert sources.data_sets(suite, model, read_signature(model)).take(9)[0] == ["0"]
    loose(suite, SUM, {stray: X})
    with pytest.raises(UserError, match=f"1 file would not be read, such as .*/{stray}"):
        sources.data_sets(suite, model, read_signature(model))
