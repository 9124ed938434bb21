"""Variants of a model that share data, and the names of models in Hugging Face's layout."""

import sqlite3

import numpy as np
import pytest
from onnx import numpy_helper

from modeltests.history import tables
from modeltests.suites.discovery import folders
from tests.support.models import DOUBLE, X, good, parse, write_case, write_rules

HALF = DOUBLE.replace("float[", "float16[")


def layers(folder):
    """Write a model in FP32 and in FP16, whose rounding is beyond the fixed tolerance, with the data of the first."""
    x, w = np.float32(np.random.RandomState(0).normal(size=(2, 64, 64)))
    for name, kind, dtype in (("model.onnx", "float", np.float32), ("model.fp16.onnx", "float16", np.float16)):
        model = parse(f"g ({kind}[64,64] x) => ({kind}[64,64] y) {{ t = MatMul(x, w) \n y = MatMul(t, w) }}")
        model.graph.initializer.append(numpy_helper.from_array(w.astype(dtype), "w"))
        write_case(folder, model, ([x], [x @ w @ w]), name=name)


def test_variants_share_data_and_each_is_checked_against_it(cli, suite):
    write_case(good(suite / "right"), HALF, name="model_fp16.onnx")
    write_case(good(suite / "wrong"), HALF.replace("Add", "Mul"), name="model_fp16.onnx")
    write_case(good(suite / "unlike"), DOUBLE, name="model_head.onnx")
    layers(suite / "rounds")
    write_case(write_case(suite / "raw"), HALF, name="model_fp16.onnx")
    X.tofile(suite / "raw/input_0.bin")
    done = cli.validate(suite)
    failed = {case: status for case, status in done.statuses.items() if status != "pass"}
    assert failed == {"wrong/model_fp16": "mismatch"} | dict.fromkeys(
        ["unlike", "unlike/model_head", "raw/model_fp16"], "error"
    )
    assert done.result("right/model_fp16")["reference"] == "stored"
    assert "outside its fixed tolerance" in done.result("rounds/model.fp16")["warnings"][0]
    assert cli.validate(suite / "rounds/model.fp16.onnx").code == 0


def test_variants_in_folders_of_their_own_share_the_data_above_them(suite):
    for name in ("fp32", "int8"):
        write_case(suite / name)
    np.savez(suite / "test_data.npz", x=X)
    assert [(case.problem, case.reduced) for case in folders.scan(suite, "suite")] == [("", False), ("", True)]


@pytest.mark.parametrize(
    ("root", "model", "name", "former"),
    [
        ("", "org/bert/onnx", "org/bert", "org/bert/onnx"),
        ("bert", "onnx", "bert", "onnx"),
        ("bert/onnx", "", "bert", "onnx"),
        ("models--org--bert/snapshots/abc", "onnx", "org/bert", "onnx"),
        ("bert", "", "bert", ""),
    ],
)
def test_a_model_in_an_onnx_folder_is_named_after_what_holds_that(suite, root, model, name, former):
    good(suite / root / model)
    (case,) = folders.scan(suite / root, (suite / root).name)
    assert (case.id, case.former_id) == (name, former)
    assert folders.single(case.model).id in (name, name.rpartition("/")[2])


def test_a_name_that_is_taken_is_left_as_it_was(suite):
    good(good(suite / "bert") / "onnx")
    assert [case.id for case in folders.scan(suite, "suite")] == ["bert", "bert/onnx"]


def test_a_former_id_matches_in_filters_rules_baselines_and_the_history(cli, suite, tmp_path):
    good(suite / "a")
    good(suite / "bert/onnx")
    assert cli.validate(suite, "-k", "bert/onnx").statuses == {"bert": "pass"}
    skips = write_rules(tmp_path / "skips.json", {"case": "*/onnx", "action": "skip"})
    assert cli.validate(suite, "--skips", skips).statuses["bert"] == "skipped"

    base, database = tmp_path / "base", tmp_path / "history.db"
    cli.validate(suite, "-o", base)
    text = (base / "results.json").read_text().replace('"bert"', '"bert/onnx"').replace("former_case", "unknown")
    (base / "results.json").write_text(text)
    for more in ([], ["-k", "bert"], ["-k", "a"], ["--shard", "1/2"], ["--shard", "2/2"], []):
        done = cli.validate(suite, "--baseline", base, *more)
        assert done.code == 0 and done.data["baseline"]["changes"] == [], (more, done.text)
    assert cli("compare", cli.folder, base).code == 0
    for folder in (base, cli.folder):
        assert cli("post", folder, "--db", database).code == 0
    with sqlite3.connect(database) as connection:
        assert sorted(connection.execute(f"SELECT model FROM {tables.series.name}")) == [("a",), ("bert",)]
