"""Polygraphy's files, raw and named tensors, data that needs converting, and files that are not used."""

import base64
import io
import json
import pickle
import shutil

import numpy as np
import pytest

from modeltests.suites.data.layout import inputs_hash
from modeltests.suites.discovery import folders
from tests.suites.test_data import Trap
from tests.support import models
from tests.support.command import Command
from tests.support.models import DOUBLE, TWO_OUTPUTS, X, good, write_case, write_files
from tests.support.polygraphy import tensor, write_inputs, write_outputs

FREE = DOUBLE.replace("[1,4]", "[n,4]")
HALF = DOUBLE.replace("float[", "float16[")
PAIR = "g (float[1,4] a, float[1,4] b) => (float[1,4] y) { y = Sub(a, b) }"
TOKENS = "g (int64[1,4] input_ids, int64[1,4] mask) => (int64[1,4] logits) { logits = Sub(input_ids, mask) }"
KERAS = "g (float[1,4] input_2, float[1,4] input_1) => (float[1,4] y) { y = Sub(input_1, input_2) }"
INNER = "g (float[1,4] x) => (float[1,4] y) { t = Neg(x) \n y = Sub(x, t) }"
IDS = X.astype(np.int64)


def loose(folder, model, files):
    """Write each array in the format that its file's suffix names."""
    write_case(folder, model)
    for name, value in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, bytes):
            path.write_bytes(value)
        elif path.suffix == ".pb":
            path.write_bytes(models.numpy_helper.from_array(value).SerializeToString())
        else:
            (np.save if path.suffix == ".npy" else lambda path, value: value.tofile(path))(path, value)


def polygraphy(folder, off, inputs="inputs.json", outputs="outputs.json", home="."):
    write_case(folder / home, TWO_OUTPUTS)
    (folder / inputs).parent.mkdir(exist_ok=True)
    write_inputs(folder / inputs, {"x": X}, {"x": 3 * X})
    write_outputs(folder / outputs, {"z": -X, "y": 2 * X}, {"z": off - 3 * X, "y": 6 * X})


def two_runners(folder, off):
    write_inputs(write_case(folder, INNER) / "inputs.json", {"x": X})
    write_outputs(folder / "outputs.json", trt=[{"y": 2 * X + 1 - off}], onnxrt=[{"t": X, "y": 2 * X + off}])


def early_polygraphy(folder, off):
    np.savez(file := io.BytesIO(), X)
    marked = {
        "array": file.getvalue().decode("latin-1"),
        "__polygraphy_encoded_ndarray": "polygraphy_serialized_json_type",
    }
    (write_case(folder) / "inputs.json").write_text(json.dumps([{"x": marked}]))
    write_outputs(folder / "outputs.json", {"y": 2 * X + off})


def files(model, inputs, name, output):
    return lambda folder, off: loose(folder, model, inputs | {name: output + off})


FORMS = {
    "polygraphy": polygraphy,
    "polygraphy-any-name": lambda folder, off: polygraphy(folder, off, "data/feed.json", "data/golden.json"),
    "polygraphy-above": lambda folder, off: polygraphy(folder, off, home="onnx"),
    "polygraphy-two-runners": two_runners,
    "polygraphy-early": early_polygraphy,
    "raw": files(DOUBLE, {"input_0.bin": X}, "output_0.bin", 2 * X),
    "raw-free": files(FREE, {"data/input_0.bin": np.tile(X, (3, 1))}, "data/output_0.bin", np.tile(2 * X, (3, 1))),
    "raw-half": files(FREE.replace("float", "float16"), {"input_0.bin": np.half(X)}, "output_0.bin", np.half(2 * X)),
    "raw-named": files(PAIR, {"b.bin": X, "a.bin": 3 * X}, "y.bin", 2 * X),
    "prefixed": files(PAIR, {"data/input_b.npy": X, "data/input_a.npy": 3 * X}, "data/output_y.npy", 2 * X),
    "prefixed-misnamed": files(DOUBLE, {"input_image.npy": X}, "output_scores.npy", 2 * X),
    "named": files(
        TOKENS, {"test_data/input_ids.npy": 3 * IDS, "test_data/Mask.pb": IDS}, "test_data/logits.npy", 2 * IDS
    ),
    "keras": files(KERAS, {"input_1.npy": 3 * X, "input_2.npy": X}, "output_0.npy", 2 * X),
    "from-one": files(PAIR, {"input_1.pb": 3 * X, "input_2.pb": X}, "output_1.pb", 2 * X),
    "float64-input": files(DOUBLE, {"input_0.npy": X.astype(float)}, "output_0.npy", 2 * X),
    "float64": files(DOUBLE, {"input_0.npy": X.astype(float)}, "output_0.npy", 2 * X.astype(float)),
    "float32-for-half": files(HALF, {"input_0.pb": X}, "output_0.pb", 2 * X),
    "int32": files(TOKENS, {"input_0.npy": np.int32(3 * IDS), "input_1.npy": IDS}, "output_0.npy", 2 * IDS),
}
WARNINGS = {
    "raw-half": "was read as float16[1, 4]",
    "polygraphy-two-runners": "only onnxrt-runner-N0 is checked against",
    "prefixed-misnamed": "bound by position",
    "from-one": "numbered from 1",
    "float64-input": "'x' is stored as float64",
    "float64": "'x' is stored as float64",
    "float32-for-half": "converted to float16",
    "int32": "'input_ids' is stored as int32",
}
SAVED = json.dumps([{"x": tensor(X)}]).encode()
TRAP = base64.b64encode(pickle.dumps(Trap())).decode()
ERRORS = {
    "raw-two-free": (DOUBLE.replace("[1,4]", "[n,m]"), {"input_0.bin": X}, "input_0.bin: its size does not give"),
    "raw-size": (DOUBLE, {"input_0.bin": X.astype(float)}, "32 bytes, and 'x', which is float32 [1, 4], needs 16"),
    "raw-cut": (FREE, {"input_0.bin": X[0, :3]}, "needs a multiple of 16"),
    "raw-empty": (FREE, {"input_0.bin": b""}, "input_0.bin: it has 0 bytes"),
    "raw-extra": (DOUBLE, {"input_0.bin": X, "input_1.bin": X}, "input_1.bin: the model's inputs are only ['x']"),
    "raw-numpy": (FREE, {"input_0.bin": base64.b64decode(tensor(X)["array"])}, "Rename it to input_0.npy"),
    "raw-text": (
        "g (string[1] x) => (string[1] y) { y = Identity(x) }",
        {"input_0.bin": b"word"},
        "not a tensor of numbers",
    ),
    "json-cut": (DOUBLE, {"inputs.json": SAVED[:90]}, "inputs.json: not Polygraphy's inputs"),
    "json-twice": (DOUBLE, {"a.json": SAVED, "b.json": SAVED}, "a.json stands for the same input"),
    "json-torch": (DOUBLE, {"inputs.json": json.dumps([{"x": {"tensor": TRAP}}]).encode()}, "never loaded"),
    "json-pickle": (DOUBLE, {"inputs.json": json.dumps([{"x": tensor(np.array([Trap()]))}]).encode()}, "never loaded"),
    "json-plain-outputs": (
        DOUBLE,
        {"inputs.json": SAVED, "outputs.json": b"[1]"},
        "outputs.json: this test data is not",
    ),
    "names-unknown": (PAIR, {"input_p.npy": X, "input_q.npy": X, "output_y.npy": X}, "gave nothing for ['a', 'b']"),
    "first-missing": (PAIR, {"input_1.pb": X}, "input_1.pb: expected input_0.pb here for 'a'"),
    "last-missing": (PAIR, {"input_0.pb": X}, "input_0.pb gave nothing for ['b']"),
    "overflow": (HALF, {"input_0.npy": 1e5 * X}, "input_0.npy: its value 100000.0 does not fit the float16 of 'x'"),
    "wrapped": (DOUBLE.replace("float", "int32"), {"input_0.npy": IDS << 31}, "does not fit the int32 of 'x'"),
    "kind": (DOUBLE, {"input_0.npy": IDS}, "input_0.npy: it holds int64 [1, 4], and the input 'x' is float32 [1, 4]"),
    "shape": (DOUBLE, {"input_0.npy": X.T}, "input_0.npy: it holds float32 [4, 1]"),
    "recorded-no-outputs": (DOUBLE, {"s/input_0.pb": X, "s/recorded.json": b"{}"}, "s: this recording is half written"),
    "recorded-one-output": (
        TWO_OUTPUTS,
        {"s/input_0.pb": X, "s/output_0.pb": 2 * X, "s/recorded.json": b"{}"},
        "s: this recording has no file for the outputs ['z']",
    ),
    "one-set-without": (DOUBLE, {"a/input_0.pb": X, "a/output_0.pb": 2 * X, "b/input_0.pb": X}, "b: it has no outputs"),
}
JSON_ERRORS = {
    "json-counts": "outputs of 1 iteration, and",
    "json-no-inputs": "no file of their inputs",
    "json-runners": "one runner",
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    cli = Command(tmp_path_factory.mktemp("more-forms"))
    suite = cli.home / "suite"
    for name, write in FORMS.items():
        write(suite / name / "right", 0)
        write(suite / name / "wrong", 1)
    for name, (model, content, _) in ERRORS.items():
        loose(suite / name, model, content)
    for name in JSON_ERRORS:
        polygraphy(suite / name, 0)
    write_outputs(suite / "json-counts/outputs.json", {"y": X})
    write_outputs(suite / "json-runners/outputs.json", trt=[{"y": X}], tf=[{"y": X}])
    (suite / "json-no-inputs/inputs.json").unlink()
    write_case(suite / "output-type", DOUBLE, ([X], [2 * X.astype(float)]))
    write_inputs(write_case(suite / "json-inputs-only") / "inputs.json", {"x": X}, {"x": -X})
    return cli.validate(suite, "--jobs", 2)


@pytest.mark.xdist_group("more-forms")
@pytest.mark.parametrize("form", FORMS)
def test_each_form_passes_when_right_and_fails_when_wrong(sweep, form):
    results = [sweep.result(f"{form}/{which}") for which in ("right", "wrong")]
    assert [(r["status"], r["reference"]) for r in results] == [("pass", "stored"), ("mismatch", "stored")], results
    warnings = " ".join(results[0]["warnings"])
    assert WARNINGS[form] in warnings if form in WARNINGS else not warnings


@pytest.mark.xdist_group("more-forms")
@pytest.mark.parametrize("case", [*ERRORS, *JSON_ERRORS])
def test_data_that_is_in_doubt_is_an_error_that_names_it(sweep, case):
    result = sweep.result(case)
    assert result["status"] == "error" and f"/suite/{case}" in result["message"]
    assert (JSON_ERRORS.get(case) or ERRORS[case][2]) in result["message"]


@pytest.mark.xdist_group("more-forms")
def test_an_output_of_another_type_is_converted_only_along_with_the_inputs(sweep):
    assert sweep.statuses["output-type"] == "mismatch"


@pytest.mark.xdist_group("more-forms")
def test_every_iteration_of_inputs_alone_is_run_and_nothing_that_was_read_is_called_unused(sweep):
    result = sweep.result("json-inputs-only")
    assert (result["status"], result["reference"], len(result["outputs"])) == ("pass", "independent", 2)
    assert sweep.data["run"]["unused"] == []


def test_what_is_not_used_is_named_and_counted_and_weights_are_not(cli, suite, tmp_path):
    models.with_external_weights(suite / "net")
    write_case(suite / "net/other", DOUBLE)
    quiet = ["net/config.json", "net/pytorch_model.bin", "net/vocab.txt", "net/model.onnx.json", "README.md"]
    named = ["more.zip", "deep/er/more.tar.gz", "net/model.plan", "net/other/image.bin", "net/other/outputs.json"]
    named += ["net/test_data_set_0/input_0.bin", "net/test_data_set_0/old.zip", "samples/x.npy"]
    for name in quiet + named:
        (suite / name).parent.mkdir(parents=True, exist_ok=True)
        (suite / name).write_text("{}")
    done = cli.validate(suite)
    assert done.code == 0 and sorted(done.data["run"]["unused"]) == sorted(str(suite / name) for name in named)
    summary = (cli.folder / "summary.md").read_text()
    for text in (done.out, summary):
        assert "PASSED: 2 pass; 8 files not used" in text and all(name in text for name in named)
    for shard in (1, 2):
        cli.validate(suite, "--shard", f"{shard}/2", "-o", tmp_path / str(shard))
    assert "8 files not used" in cli("merge", tmp_path / "1", tmp_path / "2", "-o", tmp_path / "all").out


def test_what_is_not_used_is_named_in_an_archive_an_empty_suite_and_beside_a_single_model(cli, suite, tmp_path):
    (suite / "only").mkdir(parents=True)
    (suite / "only/net.plan").touch()
    done = cli.validate(suite)
    assert done.code == 5 and "only/net.plan" in done.out
    write_files(good(suite / "net") / "runs/first", "input", [X])
    assert "net/runs/first" in cli.validate(suite / "net/model.onnx").out
    assert "all.zip/only/net.plan" in cli.validate(shutil.make_archive(tmp_path / "all", "zip", suite)).out


def test_polygraphys_inputs_give_way_to_recordings_only_when_every_iteration_has_one(suite):
    (data := write_case(suite) / "data").mkdir()
    write_inputs(data / "feed.json", {"x": X}, {"x": -X})
    for count in (1, 2):
        write_case(suite, DOUBLE, *[([X], [2 * X])] * count)
        (suite / f"test_data_set_{count - 1}/recorded.json").write_text(json.dumps({"inputs": inputs_hash(data)}))
        assert (data in folders.scan(suite, "suite")[0].data_sets) == (count == 1)
