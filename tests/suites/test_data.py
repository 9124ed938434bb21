"""Test data in the forms that people have it, `record`, and the onnx package's own tests."""

import json
import os
import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.support import models
from tests.support.command import Command
from tests.support.models import DOUBLE, TWO_OUTPUTS, X, write_case, write_files

NAMES = [f"x{n}" for n in range(12)]
SUM = f"g (float[1,4] {', float[1,4] '.join(NAMES)}) => (float[12,4] y) {{ y = Concat <axis=0> ({', '.join(NAMES)}) }}"
WEIGHT_FIRST = "g (float[1] w, float[1,4] x) => (float[1,4] y) <float[1] w = {2}> { y = Mul(x, w) }"
NARROW = {"BFLOAT16": ml_dtypes.bfloat16, "FLOAT8E5M2": ml_dtypes.float8_e5m2, "INT4": ml_dtypes.int4}


class Trap:
    def __reduce__(self):
        return os.abort, ()


def npz(folder, model=DOUBLE, **arrays):
    np.savez(write_case(folder, model) / "test_data_0.npz", **arrays)


def npy(folder, off, dtype=np.float32):
    (data := write_case(folder) / "test_data_set_0").mkdir()
    np.save(data / "input_0.npy", X.astype(dtype))
    np.save(data / "output_0.npy", 2 * X + off)


def two_files(folder, off):
    (data := write_case(folder, TWO_OUTPUTS) / "test_data_set_0").mkdir()
    np.savez(data / "inputs.npz", X)
    np.savez(data / "outputs.npz", z=off - X, y=2 * X)


def twelve(folder, off):
    sets = [[X * n + k for n in range(12)] for k in range(12)]
    write_case(folder, SUM, *((inputs, [np.concatenate(inputs) + off * (k == 10)]) for k, inputs in enumerate(sets)))


def junk(folder, off):
    write_case(folder, DOUBLE, ([X], [2 * X + off]))
    for name in ("._model.onnx", "._test_data_set_0", "test_data_set_0/._input_0.pb", "._test_data_0.npz"):
        (folder / name).write_text("junk")


def clamped(folder, off):
    write_case(folder, DOUBLE, ([X * 50], [np.float32([[100, 200, 255, 255]]) + off]))
    (folder / "config.txt").write_text("post_processing: true")


def narrow(kind, as_bits=False):
    def write(folder, off):
        ports = [helper.make_tensor_value_info(name, getattr(TensorProto, kind), [5]) for name in "xy"]
        nodes = [helper.make_node("Cast", ["x"], ["wide"], to=1), helper.make_node("Neg", ["wide"], ["minus"])]
        nodes.append(helper.make_node("Cast", ["minus"], ["y"], to=getattr(TensorProto, kind)))
        graph = helper.make_graph(nodes, "g", ports[:1], ports[1:])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        x, y = (np.array(values).astype(NARROW[kind]) for values in ([1, -2, 3, 4, -6], [-1, 2, -3, -4, 6 + off]))
        write_case(folder, model, ([x.view(np.uint16) if as_bits else x], [y.view(np.uint16) if as_bits else y]))

    return write


FORMS = {
    "weight-listed-first": lambda folder, off: write_case(folder, WEIGHT_FIRST, ([X], [2 * X + off])),
    "misnamed": lambda folder, off: write_case(folder, DOUBLE, ([("img", X)], [("out", 2 * X + off)])),
    "reversed": lambda folder, off: write_case(folder, TWO_OUTPUTS, ([X], [("z", off - X), ("y", 2 * X)])),
    "twelve": twelve,
    "junk": junk,
    "clamped": clamped,
    "npz-stacked": lambda folder, off: npz(folder, TWO_OUTPUTS, inputs=[X], outputs=[2 * X, off - X]),
    "npz-plain": lambda folder, off: npz(folder, inputs=X, outputs=2 * X + off),
    "npz-free-rank": lambda folder, off: npz(folder, DOUBLE.replace("[1,4] y", "[] y"), inputs=X, outputs=2 * X + off),
    "npz-named": lambda folder, off: npz(folder, x=X, y=2 * X + off),
    "npz-numbered": lambda folder, off: npz(folder, TWO_OUTPUTS, output_1=off - X, input_0=X, output_0=2 * X),
    "npz-two-files": two_files,
    "npy": npy,
    "npy-big-endian": lambda folder, off: npy(folder, off, ">f4"),
    "bfloat16-as-bits": narrow("BFLOAT16", as_bits=True),
    **{kind.lower(): narrow(kind) for kind in NARROW},
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    cli = Command(tmp_path_factory.mktemp("forms"))
    suite = cli.home / "suite"
    for name, write in FORMS.items():
        write(suite / name / "right", 0)
        write(suite / name / "wrong", 1)
    npz(suite / "npz-inputs-only", x=X)
    npz(suite / "npz-strange-key", x=X, expected=2 * X)
    npz(suite / "npz-pickled", inputs=np.array([Trap()]), outputs=2 * X)
    (write_case(suite / "npz-cut") / "test_data_0.npz").write_bytes(b"PK\x03\x04 and no more")
    (write_case(suite / "npz-pointer") / "test_data_0.npz").write_text("version https://git-lfs.github.com/spec/v1")
    for name in ("npy-pickled", "npy-is-a-pickle", "npy-and-pb"):
        npy(suite / name, 0)
    np.save(suite / "npy-pickled/test_data_set_0/input_0.npy", np.array([Trap()]))
    (suite / "npy-is-a-pickle/test_data_set_0/input_0.npy").write_bytes(pickle.dumps(Trap()))
    write_files(suite / "npy-and-pb/test_data_set_0", "output", [X])
    return cli.validate(suite, "--jobs", 2)


@pytest.mark.xdist_group("forms")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_passes_when_right_and_fails_when_wrong(sweep, form):
    results = [sweep.result(f"{form}/{which}") for which in ("right", "wrong")]
    assert [(r["status"], r["reference"]) for r in results] == [("pass", "stored"), ("mismatch", "stored")], results


@pytest.mark.xdist_group("forms")
@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("npz-strange-key", "the key 'expected'"),
        ("npz-pickled", "pickled objects"),
        ("npy-pickled", "pickled objects"),
        ("npy-is-a-pickle", "numpy did not write it"),
        ("npz-cut", "fresh copy"),
        ("npz-pointer", "LFS pointer"),
        ("npy-and-pb", "the same output"),
    ],
)
def test_data_that_cannot_be_trusted_is_an_error(sweep, case, words):
    assert sweep.statuses[case] == "error" and words in sweep.result(case)["message"]
    assert sweep.result("npz-inputs-only")["reference"] == "independent"


@pytest.mark.slow
def test_a_model_over_2_gb_runs_from_any_folder_and_a_missing_file_of_weights_is_named(cli, suite):
    model = models.parse("g (int64[1] row) => (float[1,4] y) { y = Gather(table, row) }")
    rows = 2**27 + 1
    table = model.graph.initializer.add(name="table", dims=[rows, 4], data_type=1, data_location=TensorProto.EXTERNAL)
    table.external_data.add(key="location", value="weights.bin")
    write_files(suite / "test_data_set_0", "input", [np.array([rows - 1])])
    write_files(suite / "test_data_set_0", "output", [X])
    (suite / "model.onnx").write_bytes(model.SerializeToString())
    with (suite / "weights.bin").open("wb") as file:
        file.seek(2**31)
        file.write(X.tobytes())
    assert cli.validate(suite).statuses == {"suite": "pass"}
    (suite / "weights.bin").unlink()
    assert "weights.bin: this file of weights is missing" in cli.validate(suite).result("suite")["message"]


def test_record_adds_data_sets_that_catch_a_later_change_and_never_replaces_one(cli, suite):
    write_case(suite / "none")
    write_case(suite / "inputs", DOUBLE, ([X], []), ([3 * X], []))
    models.good(suite / "whole")
    np.savez(suite / "whole/test_data.npz", images=X)
    npz(suite / "packed", x=X)
    before = {path: path.read_bytes() for path in suite.rglob("*.pb")}
    done = cli("record", suite)
    made = [line.split("suite/")[1] for line in done.out.splitlines()]
    assert made == [
        f"{case}/test_data_set_{n}"
        for case, n in (("inputs", 2), ("inputs", 3), ("none", 0), ("packed", 0), ("whole", 1))
    ]
    assert all(path.read_bytes() == content for path, content in before.items())
    assert json.loads((suite / made[0] / "recorded.json").read_text())["target"] == "cpu"
    done = cli.validate(suite)
    assert {(result["status"], result["reference"]) for result in done.data["results"]} == {("pass", "stored")}
    for case in ("none", "inputs"):
        write_case(suite / case, DOUBLE.replace("Add", "Mul"))
    assert cli.validate(suite).statuses == {"inputs": "mismatch", "none": "mismatch", "packed": "pass", "whole": "pass"}


def test_record_copies_a_model_that_cannot_keep_its_data_beside_it(cli, suite, tmp_path):
    write_case(write_case(suite, name="a.onnx"), name="b.onnx")
    done = cli("record", suite, "builtin", "-k", "a", "-k", "cnn*")
    assert done.code == 1 and done.err.count("with -o") == 2 and len(list(suite.iterdir())) == 2
    assert cli("record", suite, "-o", tmp_path / "out").code == 0
    assert cli.validate(tmp_path / "out").statuses == {"a": "pass", "b": "pass"}
    write_case(suite, TWO_OUTPUTS, name="a.onnx")
    assert "another model's file" in cli("record", suite, "-k", "a", "-o", tmp_path / "out").err


def test_conformance_runs_the_onnx_packages_tests_with_reasons_for_what_fails(cli):
    names = ["*/test_abs", "*_cast_*FLOAT8E5M2*", "*identity_opt", "*sequence_insert*", "*string_concat*", "*_adam"]
    done = cli.validate("onnx-conformance", *(f"-k={name}" for name in names))
    assert done.code == 0 and len(done.statuses) > 15, (onnx.__version__, done.text)
    assert [case for case, status in done.statuses.items() if status != "pass"] == ["node/test_adam"]
    assert "training operators" in done.result("node/test_adam")["message"]
