import numpy as np
import onnx
import pytest

from modeltests.common.errors import CaseError
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.suites.data.values import write_value
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual
from tests.support.models import DOUBLE, X, parse, write_case

PAIR = "g (float[1,4] a, float[1,4] b) => (float[1,4] y, float[1,4] z) { y = Sub(a, b) \n z = Neg(a) }"


def data_set(folder, model, inputs, outputs=()):
    write_case(folder, model, (inputs, outputs))
    return open_data_sets([folder / "test_data_set_0"], read_signature(folder / "model.onnx"))[0]


def test_unnamed_files_skip_the_weights_that_are_listed_as_inputs(tmp_path):
    model = "g (float[1] w, float[1,4] x) => (float[1,4] y) <float[1] w = {2}> { y = Mul(x, w) }"
    assert list(data_set(tmp_path, model, [X]).inputs()) == ["x"]


def test_names_win_over_position(tmp_path):
    data = data_set(tmp_path, PAIR, [("b", X), ("a", 2 * X)], [("z", X), ("y", 2 * X)])
    assert (data.inputs()["a"][0, 0], data.outputs()["y"][0, 0], data.warnings) == (2, 2, [])


def test_a_misnamed_tensor_is_bound_by_position_with_a_warning(tmp_path):
    data = data_set(tmp_path, DOUBLE, [("img", X)])
    assert list(data.inputs()) == ["x"]
    assert "['img'] were bound by position to ['x']" in data.warnings[0]


@pytest.mark.parametrize("inputs", [[("img", X.T)], [("img", X.astype(np.float64))], [], [X, X]])
def test_inputs_that_do_not_fit_name_both_sides(tmp_path, inputs):
    with pytest.raises(CaseError, match=r"its inputs \[.*\] fit the model's \['x'\]"):
        data_set(tmp_path, DOUBLE, inputs).inputs()


def test_files_are_in_numeric_order(tmp_path):
    names = [f"x{number}" for number in range(12)]
    model = f"g ({', '.join(f'float[1,4] {name}' for name in names)}) => (float[1,4] y) {{ y = Sum(x0) }}"
    inputs = data_set(tmp_path, model, [X * number for number in range(12)]).inputs()
    assert [inputs[name][0, 0] for name in names] == list(range(12))


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"), (b"\xff\xff", "corrupt"), (b"", "fresh copy")],
)
def test_a_bad_file_is_named(tmp_path, content, words):
    data = data_set(tmp_path, DOUBLE, [X])
    (data.folder / "input_0.pb").write_bytes(content)
    with pytest.raises(CaseError, match=rf"input_0\.pb: .*{words}"):
        data.inputs()


def test_a_gap_in_the_numbers_is_refused(tmp_path):
    data = data_set(tmp_path, PAIR, [X, X])
    (data.folder / "input_1.pb").rename(data.folder / "input_2.pb")
    with pytest.raises(CaseError, match="no gap"):
        data.inputs()


def test_seeded_inputs_repeat_vary_and_fill_free_dimensions():
    ports = parse("g (float[n,c,h,w] a, int64[n,t] b, int64 c, float[t] d) => (float y) { y = Neg(a) }").graph.input
    model = onnx.ModelProto(graph=onnx.GraphProto(input=ports))
    first, again, second = (Drawer(model, None).draw(usual(seed, 1)[2]).inputs for seed in (0, 0, 1))
    assert [value.shape for value in first.values()] == [(1, 3, 224, 224), (1, 32), (), (32,)]
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not any(np.array_equal(first[name], second[name]) for name in first)


def test_a_tensor_stored_for_a_sequence_does_not_read_as_empty(tmp_path):
    data = data_set(tmp_path, "g (float[1,4] x) => (seq(float[1,4]) y) { y = SequenceEmpty() }", [X], [X[0]])
    with pytest.raises(CaseError, match="SequenceProto"):
        data.outputs()


def test_a_large_tensor_is_written_as_protobuf_would_write_it(tmp_path):
    value = np.arange(400_000, dtype=np.float32).reshape(400, 1000).T
    write_value(tmp_path / "large.pb", onnx.ValueInfoProto(name="y"), value)
    assert (tmp_path / "large.pb").read_bytes() == onnx.numpy_helper.from_array(value, "y").SerializeToString()
