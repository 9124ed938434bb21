"""Session settings, custom operators and compiled models, through the command."""

import json
import shlex
import sys
import zipfile

import numpy as np
import onnx
import pytest

import modeltests
from modeltests.backends.session import CUSTOM_OPS_VARIABLE
from modeltests.builds.variables import environment_changes
from modeltests.results.folder import ResultFolder
from tests.support import custom_ops, models
from tests.support.command import Command
from tests.support.compiled import LOADS_CONTEXTS, TARGET, write_context, write_ort
from tests.support.custom_ops import MODULE, SIGNED
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.models import DOUBLE, X, write_case

SQUARE = DOUBLE.replace("Add", "Mul")
APPROXIMATE = "optimization.enable_gelu_approximation"
# Against an exact answer, the error of ONNX Runtime's own approximation of GELU is a real fault of one setting.
GELU = """g (float[1,8] x) => (float[1,8] y) <float[8] b = {0, 0, 0, 0, 0, 0, 0, 0}, float k = {1000}> {
    g = com.microsoft.BiasGelu(x, b)
    r = Relu(x)
    d = Sub(g, r)
    y = Mul(d, k)
}"""
IN_PYTHON = """
from onnxruntime_extensions import get_library_path, onnx_op

@onnx_op(op_type="Triple")
def triple(x):
    return {factor} * x
"""


@pytest.fixture
def extensions():
    return pytest.importorskip(MODULE)


def write_list(folder, *entries):
    (folder / "list.json").write_text(json.dumps(entries))
    return folder / "list.json"


def unpacked(cli, done):
    assert done.code == 0, done.text
    with zipfile.ZipFile(cli.home / "bundle.zip") as zipped:
        zipped.extractall(cli.home)
    return [sys.executable, cli.home / "bundle/repro.py"]


def test_a_setting_is_in_the_variant_spares_the_reference_and_is_named_as_the_cause(cli, suite):
    (model := models.parse(GELU)).opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    write_case(suite, model)
    own = {"plain": {"intra_op_num_threads": 2}, "rough": {APPROXIMATE: True, "enable_mem_pattern": False}}
    entries = [{"model_name": name, "model_path": "model.onnx", "session": each} for name, each in own.items()]
    done = cli.validate(write_list(suite, *entries), "--session", "intra_op_num_threads=1")
    assert done.statuses == {"plain": "pass", "rough": "mismatch"}, done.text
    assert done.result("plain")["variant"] == {"session": {"intra_op_num_threads": "1"}}
    rough = done.result("rough")
    assert rough["message"].endswith(f"Cause: it passes without the session setting {APPROXIMATE}=1")
    assert "--session intra_op_num_threads=1" in rough["reproduce"]
    again = cli(program=unpacked(cli, cli("bundle", cli.folder)))
    assert again.code == 1 and "differ" in again.out, again.text


@pytest.mark.slow
def test_another_setting_is_neither_resumed_nor_compared(cli, suite, tmp_path):
    run = ["run", models.good(suite), "-e", "cpu", "-t", 3, "--resume", "--session"]
    assert cli(*run, "intra_op_num_threads=1", "-o", tmp_path / "one").code == 0
    assert "1 reused" in cli(*run, "intra_op_num_threads=01", "-o", tmp_path / "one").out
    assert cli(*run, "intra_op_num_threads=2").code == 0
    assert "another variant" in cli("compare", tmp_path / "one", cli.folder).out
    assert "reused" not in cli(*run, "intra_op_num_threads=1").out


@pytest.mark.slow
def test_a_setting_that_stops_a_model_from_loading_is_named_as_the_cause(cli, suite):
    done = cli.validate(models.good(suite), "--session", "session.disable_cpu_ep_fallback=1")
    assert done.statuses == {"suite": "error"} and done.result("suite")["causes"][0]["kind"] == "session", done.text


@pytest.mark.slow
def test_flushing_denormals_reaches_every_case_and_no_reference(cli, suite):
    tiny = "g (float[1,4] x) => (float[1,4] y) <float k = {1e30}> { a = Add(x, x) \n r = Relu(a) \n y = Mul(r, k) }"
    for name in "abc":
        models.write_files(write_case(suite / name, tiny) / "test_data_set_0", "input", [X * np.float32(1e-40)])
    done = cli.validate(suite, "--session", "session.set_denormal_as_zero=1", "--atol", 0, "--jobs", 1)
    assert [[cause["kind"] for cause in each["causes"]] for each in done.data["results"]] == [["session"]] * 3


def test_a_real_custom_operator_passes_and_fails_with_a_planted_fault(cli, suite, extensions):
    custom_ops.sound(suite / "sound")
    custom_ops.with_swapped_outputs(suite / "swapped")
    write_case(suite / "drawn", custom_ops.with_operator())
    write_ort(suite / "drawn/model.ort", custom_ops.with_operator(), extensions.get_library_path())
    done = cli.validate(suite, "--custom-ops", MODULE, "--deep", "--calibrate", "on")
    assert done.statuses == {"drawn": "pass", "drawn/model.ort": "unchecked", "sound": "pass", "swapped": "mismatch"}
    assert done.code == 1 and f"with {MODULE} (" in done.out
    assert not any(result["not_calibrated"] for result in done.data["results"])
    assert (done.result("drawn")["nodes"]["checked"], done.result("drawn")["nodes"]["problem"]) == (3, "")
    assert "is in ORT format" in done.result("drawn/model.ort")["nodes"]["problem"]
    assert f"--custom-ops {MODULE}" in done.result("swapped")["reproduce"]


def test_a_change_to_an_operator_is_not_resumed(cli, suite, tmp_path, extensions):
    write_case(suite, custom_ops.with_operator("y = ai.onnx.contrib.Triple(x)"), ([X], [3 * X]))
    for factor, status in ((3, "pass"), (3.5, "mismatch")):
        (tmp_path / "ours.py").write_text(IN_PYTHON.format(factor=factor))
        done = cli.validate(suite, "--custom-ops", "ours", "--resume", env={"PYTHONPATH": tmp_path})
        assert done.statuses == {"suite": status}, done.text


@pytest.mark.slow
def test_compare_names_a_change_to_an_operator_and_merge_refuses_it(cli, suite, tmp_path, extensions):
    for name in "ab":
        models.good(suite / name)
    for shard in (1, 2):
        (tmp_path / "ours.py").write_text(IN_PYTHON.format(factor=10**shard))
        flags = ["--custom-ops", "ours", "--shard", f"{shard}/2", "-o", tmp_path / str(shard)]
        assert cli.validate(suite, *flags, env={"PYTHONPATH": tmp_path}).code == 0
    done = cli("merge", tmp_path / "1", tmp_path / "2", "-o", tmp_path / "all")
    assert done.code == 2 and done.err.count(" with ours (") == 2, done.text
    (before,), (after,) = (ResultFolder(tmp_path / shard).read().environments.values() for shard in "12")
    assert environment_changes(before, after) == [f"custom operators {before.custom_ops[0]} to {after.custom_ops[0]}"]


def test_only_the_user_names_code(cli, suite, tmp_path, extensions):
    marker = tmp_path / "loaded"
    (suite / "theirs.py").write_text(f"open({str(marker)!r}, 'w')\nfrom {MODULE} import get_library_path")
    (suite / "modeltests.toml").write_text('custom-ops = "theirs"')
    models.write_files(write_case(suite / "net", custom_ops.with_operator()) / "test_data_set_0", "input", [SIGNED])
    cli.env |= {"PYTHONPATH": str(suite), CUSTOM_OPS_VARIABLE: '["theirs"]'}
    assert "with --custom-ops" in cli.validate(suite).result("net")["message"]
    entry = {"model_name": "net", "model_path": "net/model.onnx"}
    written = {"+session.collect_node_memory_stats_to_file": str(marker)}
    for more, said in (({"custom_ops": "theirs"}, "custom_ops"), ({"session": written}, "a model list cannot set")):
        done = cli.validate(write_list(suite, entry | more))
        assert done.code == 2 and "list.json" in done.err and said in done.err, done.text
    assert not marker.exists()
    assert cli.validate(suite, "--config", suite / "modeltests.toml").code == 0 and marker.exists()


@pytest.mark.slow
def test_what_is_no_custom_operator_ends_the_run(cli, suite, tmp_path):
    (tmp_path / "empty.so").touch()
    said = {"absent": "No module named", "json": "no get_library_path", tmp_path / "empty.so": "RegisterCustomOps"}
    for given, words in said.items():
        done = cli.validate(models.good(suite), "--custom-ops", given)
        assert done.code == 3 and f"--custom-ops {given} does not work" in done.err and words in done.err
    assert [cli.validate(suite, "--custom-ops", given).code for given in ("gone.so", "a==1")] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("as_library", [False, True])
def test_the_other_commands_have_the_custom_operators(cli, suite, extensions, as_library):
    library = [extensions.get_library_path()] * as_library
    flags = ["-e", "cpu", "--custom-ops", *(library or [MODULE])]
    write_case(suite / "net", custom_ops.with_operator())
    assert cli("record", suite, *flags).code == 0
    assert cli("tolerances", "predict", suite, "--precision", "fp16", *flags[2:]).code == 0
    assert modeltests.run(suite, targets=["cpu"], mode="validate", custom_ops=flags[-1]).exit_code == 0
    (model := custom_ops.with_operator()).graph.node[2].op_type = "Add"
    original = (suite / "net/model.onnx").rename(cli.home / "original.onnx")
    write_case(suite / "net", model)
    done = cli("explain", suite, *flags, "--against", original, "--session", "intra_op_num_threads=1", "--json")
    assert done.code == 1 and json.loads(done.out)["op_type"] == "Add", done.text
    assert cli(program=shlex.split(json.loads(done.out)["reproduce"])).statuses == {"explained": "mismatch"}
    assert cli("run", suite, *flags).code == 1
    script = unpacked(cli, cli("bundle", cli.folder))
    again = cli(*library, program=script)
    assert again.code == 1 and "differ" in again.out, again.text
    assert cli(program=script).code == (3 if as_library else 1)


@pytest.mark.slow
def test_a_bundle_loads_no_operator_that_only_the_results_name(cli, suite, extensions):
    write_ort(suite / "net.ort", custom_ops.with_operator("y = Neg(x)"))
    write_case(suite, custom_ops.with_operator(), name="net.onnx")
    assert cli.validate(suite, "--custom-ops", MODULE).statuses == {"net": "pass", "net.ort": "mismatch"}
    done = cli("bundle", cli.folder)
    assert done.code == 2 and f"Name {MODULE} with --custom-ops" in done.err
    again = cli(program=unpacked(cli, cli("bundle", cli.folder, "--custom-ops", MODULE)))
    assert again.code == 1 and "differ" in again.out and (cli.home / "bundle/model.ort").is_file()


@pytest.mark.no_gpu
def test_fp16_spares_a_custom_operator_and_refuses_a_compiled_model(cli, suite, tmp_path, extensions):
    custom_ops.sound(suite / "custom")
    write_ort(suite / "net.ort")
    gpu = FakeGpu(tmp_path / "gpu")
    done = cli.validate(suite, "--custom-ops", MODULE, targets="cuda-fp16", env=gpu.env)
    assert done.statuses == {"custom": "pass", "net.ort": "error"}, done.text
    assert not done.result("custom")["not_calibrated"]
    assert "is in ORT format, so it cannot be converted to FP16" in done.result("net.ort")["message"]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """One timed run of models in ORT format on the CPU, and one of EPContext models on their stand-in provider."""
    top = tmp_path_factory.mktemp("compiled")
    write_ort(models.good(top / "ort/stored") / "model.ort")
    write_ort(write_case(top / "ort/wrong") / "model.ort", SQUARE)
    write_ort(top / "ort/lone.ort")
    write_context(write_case(top / "ort/context") / "model_ctx.onnx")
    write_context(write_case(top / "ctx/sound") / "model_ctx.onnx")
    write_context(write_case(top / "ctx/wrong") / "model_ctx.onnx", SQUARE)
    write_context(top / "ctx/lone/net_ctx.onnx")
    write_ort(top / "ctx/left.ort")
    only = ["-k", "*.ort", "-k", "*_ctx"]
    on_cpu = Command(top / "cpu")("run", top / "ort", "-e", "cpu", "-t", 3, *only)
    stand_in = plant(top / "provider", LOADS_CONTEXTS)
    return on_cpu, Command(top / "other").validate(
        top / "ctx", *only, "--ep-context", "on", targets=TARGET, env=stand_in
    )


@pytest.mark.xdist_group("compiled")
def test_a_model_in_ort_format_is_validated_placed_and_timed(compiled):
    result = compiled[0].result("stored/model.ort")
    assert (result["status"], result["reference"], result["opset"]) == ("pass", "stored", 17)
    assert result["placement"] == {"CPUExecutionProvider": 1} and result["timing"]["latency_ms"]["samples"] == 3
    assert compiled[1].statuses["left.ort"] == "fallback"


@pytest.mark.xdist_group("compiled")
def test_a_wrong_conversion_is_caught_by_the_original(compiled):
    for done, case in zip(compiled, ("wrong/model.ort", "wrong/model_ctx"), strict=True):
        result = done.result(case)
        assert (result["status"], result["reference"]) == ("mismatch", "original"), done.text
        assert result["message"].endswith("Cause: its original model.onnx passes, so suspect the conversion")
    assert "was not compiled again" in compiled[1].result("sound/model_ctx")["warnings"][0]
    assert compiled[1].statuses["sound/model_ctx"] == "pass" and not compiled[1].data["run"]["unused"]


@pytest.mark.xdist_group("compiled")
def test_a_compiled_model_says_what_it_lacks(compiled):
    on_cpu, on_its_own = compiled
    assert on_cpu.statuses["lone.ort"] == "unchecked"
    assert "its reference is this same .ort file" in on_cpu.result("lone.ort")["message"]
    assert "Name the provider that compiled it" in on_cpu.result("context/model_ctx")["message"]
    lone = on_its_own.result("lone/net_ctx")
    assert lone["status"] == "error" and "put its original beside it as net.onnx" in lone["message"]


@pytest.mark.slow
def test_the_other_commands_take_a_model_in_ort_format_or_say_why_not(cli, suite, tmp_path):
    write_ort(write_case(suite / "pair") / "model.ort")
    lone = write_ort(suite / "lone/net.ort")
    done = cli("explain", lone, "-e", "cpu")
    assert done.code == 1 and "is in ORT format" in done.err and "Explain its original" in done.err
    assert cli("tolerances", "predict", suite / "pair", "--precision", "tf32").code == 0
    line = cli.validate(lone, "--calibrate", "on", "--session", "intra_op_num_threads=1").out.splitlines()[-1]
    assert "1 not calibrated" in line and "1 checked only against the same .ort file" in line
    assert cli("record", lone, "-e", "cpu", "-o", tmp_path / "copy").code == cli("record", suite, "-e", "cpu").code == 0
    for folder, count in ((suite, 3), (tmp_path / "copy", 1)):
        done = cli.validate(folder)
        assert done.code == 0 and [each["reference"] for each in done.data["results"]] == ["stored"] * count
    with pytest.raises(AssertionError, match="differ"):
        modeltests.check(lone, inputs={"x": X}, expected={"y": X}, target="cpu")


@pytest.mark.network
@pytest.mark.slow
def test_the_oldest_runtime_takes_settings_and_names_one_that_it_lacks(cli, suite, oldest_python):
    flags = ["--python", oldest_python, "--session", "execution_mode=parallel", "--session"]
    assert cli.validate(models.good(suite), *flags, "session.disable_prepacking=1").code == 0
    assert (
        "has no execution_order=memory_efficient" in cli.validate(suite, *flags, "execution_order=memory_efficient").out
    )
