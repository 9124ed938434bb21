"""A user's own answers: some of the outputs, an array for a ZipMap, loose files, and a function."""

import shutil

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import modeltests
from tests.support import models
from tests.support.models import X

BOTH = "g (float[n,4] x) => (float[n,4] y, float[n,4] z) { y = Add(x, x) \n z = Neg(x) }"
ZIPPED = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
    g (float[n,4] x) => (float[n,4] y, seq(map(int64, float)) p) {
    y = Neg(x) \n p = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 5, 3, 1]> (x) }""")


@pytest.fixture(autouse=True)
def like_the_command(cli, monkeypatch):
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)


def write(folder, model, files):
    models.write_case(folder, model)
    for name, array in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, array)
        else:
            path.write_bytes(numpy_helper.from_array(array).SerializeToString())


def test_each_form_is_checked_and_a_gate_sees_fewer_stored_outputs(cli, suite):
    forms = {
        "second": (BOTH, "s/input_0.npy", "s/output_1.npy", -X),
        "named": (BOTH, "s/input_0.npy", "s/output_z.npy", -X),
        "array": (ZIPPED, "s/input_0.npy", "s/output_1.npy", X.astype(np.float64)),
        "tensor": (ZIPPED, "s/input_0.pb", "s/output_1.pb", X),
        "loose": (models.DOUBLE, "test_data_0_input.pb", "test_data_0_output.pb", 2 * X),
    }
    for name, (model, given, answer, right) in forms.items():
        write(suite / name, model, {given: X, answer: right})
        write(suite / f"{name}-wrong", model, {given: X, answer: right + 1})
    models.write_case(suite / "whole", BOTH, ([X], [2 * X, -X]))
    done = cli.validate(suite)
    assert done.statuses == dict.fromkeys([*forms, "whole"], "pass") | {f"{name}-wrong": "mismatch" for name in forms}
    second = done.result("second")
    assert [each["name"] for each in second["outputs"]] == ["y", "z"] and "'y'" in second["warnings"][0]
    assert done.result("loose")["outputs"][0]["data_set"] == "test_data_0" and not done.data["run"]["unused"]

    shutil.copytree(cli.folder, cli.home / "base")
    (suite / "whole/test_data_set_0/output_1.pb").unlink()
    later = cli.validate(suite, "-k", "whole", "--baseline", cli.home / "base")
    assert later.code == 1 and "2 stored outputs were checked, and now only 1" in later.out


def test_a_function_answers_for_drawn_inputs_in_this_process():
    seen = []

    def doubled(inputs):
        seen.append(inputs["x"].shape)
        return 2 * inputs["x"].astype(np.float64)

    (result,) = modeltests.check(models.parse(BOTH), expected=doubled).results
    assert seen == [(1, 4), (1, 4), (2, 4)] and len(result.outputs) == 6


def test_a_function_may_answer_in_order_or_by_name_and_a_wrong_answer_fails():
    with pytest.raises(AssertionError, match=r"test_data_set_0: p: element 0: key \d"):
        modeltests.check(ZIPPED, {"x": X}, lambda inputs: (-inputs["x"], inputs["x"][:, ::-1]))
    for answer, words in [({"q": X}, "no output 'q'"), ([X] * 3, "returned 3 outputs"), ({"p": X.T}, "4 classes")]:
        with pytest.raises(modeltests.UserError, match=words):
            modeltests.check(ZIPPED, {"x": X}, lambda _, answer=answer: answer)
