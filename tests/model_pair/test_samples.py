"""Samples from an .npz file, a folder and a caller."""

import tracemalloc
from contextlib import ExitStack

import numpy as np
import pytest

from modeltests.common.errors import CaseError, UserError
from modeltests.model_pair.samples import batches, sources
from modeltests.suites.data.data_sets import read_signature
from tests.support import models

X = np.arange(28, dtype=np.float32).reshape(7, 4)


@pytest.fixture
def model(tmp_path):
    return models.write_case(tmp_path / "case") / "model.onnx"


def drained(source):
    found = []
    while (taken := source.take(3))[0]:
        found += [batches.sample(taken[1], index) for index in range(len(taken[0]))]
    return {key: np.array([each[key] for each in found]) for key in found[0]}


def from_file(model, path):
    with ExitStack() as stack:
        return drained(sources.Arrays(stack, path, read_signature(model), path.parent))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [X, X[:, None], np.asfortranarray(X), X.astype(">f4"), X.astype(float)])
def test_each_form_of_an_array_gives_the_same_samples(model, tmp_path, save, stored):
    save(path := tmp_path / "s.npz", x=stored, labels=np.arange(7), files=np.array([{}], object))
    found = from_file(model, path)
    assert found["x"].tolist() == X[:, None].tolist() and found["labels"].tolist() == list(range(7))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_large_file_is_never_whole_in_memory(model, tmp_path, save):
    save(path := tmp_path / "s.npz", x=np.zeros((1 << 20, 4), np.float32))
    with ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        source = sources.Arrays(stack, path, read_signature(model), tmp_path)
        assert [len(source.take(4096)[0]) for _ in range(5)] == [4096] * 5
        assert tracemalloc.get_traced_memory()[1] < 2 << 20


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"a": X, "b": X}, "nothing for the input 'x'"),
        ({"x": X, "labels": np.arange(6)}, "the same number of samples"),
        ({"x": np.float32(1)}, "along its first axis"),
        ({"x": X[:, :3]}, r"float32 \[1, 3\], and the input 'x' is float32 \[1, 4\]"),
        ({"x": X.astype(np.uint8)}, "it holds uint8"),
        ({"x": X.astype(object)}, "pickled objects, which are never loaded"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(model, tmp_path, arrays, said):
    np.savez(path := tmp_path / "s.npz", **arrays)
    with pytest.raises((UserError, CaseError), match=f"s.npz.*{said}"):
        from_file(model, path)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: b"x,y\n", lambda data: data.replace(X[6].tobytes(), bytes(16))]
)
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    np.savez(path := tmp_path / "s.npz", x=X)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"s\.npz: not an \.npz file that can be read"):
        from_file(model, path)


def test_a_folder_gives_its_data_sets_in_order(model):
    for number in (10, 2):
        models.write_files(folder := model.with_name(f"test_data_set_{number}"), "input", [models.X * number])
        np.save(folder / "labels.npy", number)
    np.savez(model.with_name("test_data_set_11.npz"), x=models.X * 11, labels=11)
    model.with_name("notes").mkdir()
    found = drained(source := sources.data_sets(model.parent, model, read_signature(model)))
    assert found["labels"].tolist() == found["x"][:, 0, 0].tolist() == [2, 10, 11] and "notes" in source.notes[0]


def test_labels_for_only_some_samples_are_refused(model):
    source = sources.given(lambda _: [{"x": [1, 2, 3, 4], "labels": 1}, {"x": X[0]}], read_signature(model))
    with pytest.raises(UserError, match="sample 1: it has no 'labels'"):
        source.take(2)


def test_a_batch_comes_back_from_its_file(tmp_path):
    ragged, words = [X[:0], X.T, np.array(True)], np.array([["é", ""], ["long word", "b"]], object)
    batches.write(tmp_path / "batch", {"ragged": ragged, "words": words, "empty": np.array(["", ""], object)})
    found = batches.read(tmp_path / "batch")
    assert [each.tolist() for each in found["ragged"]] == [each.tolist() for each in ragged]
    assert (found["words"].tolist(), found["empty"].tolist()) == (words.tolist(), ["", ""])
