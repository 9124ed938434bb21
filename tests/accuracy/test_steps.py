"""A model with state is stepped, and each planted fault is caught at its step, with the right blame."""

import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.quantization import quantize_dynamic

from modeltests.accuracy.steps.answers import answer_steps
from modeltests.accuracy.steps.tasks import ALONE, AT_ONCE, PADDED, SHARED, AnswerSteps, StepInputs
from modeltests.suites.inputs.choices import Choices
from tests.support.command import Command
from tests.support.decoders import genai_decoder, optimum_decoder, streaming_lstm
from tests.support.faults import plant

# Each fault is in the runtime, for the model in the folder of that name, and spares the calls of the data sets.
WRONG_RUNTIME = """
    class Session(Base):
        def run(self, names, feeds, *more):
            feeds, fault = dict(feeds), os.path.basename(os.path.dirname(self.path))
            past = feeds["past_key_values.0.key"].shape[2] if "past_key_values.0.key" in feeds else 0
            rows = len(feeds.get("input_ids", ()))
            if fault == "runtime-position" and past and rows == 1:
                feeds["position_ids"] = feeds["position_ids"] + 1
            if fault == "runtime-padding" and not past:
                feeds["attention_mask"] = feeds["attention_mask"][[0] * rows]
            if fault == "runtime-state" and self.calls and np.array_equal(feeds["c0"], self.last[2]):
                feeds["c0"] = 0 * feeds["c0"]
            self.calls, self.last = self.calls + 1, super().run(names, feeds, *more)
            if fault == "runtime-forgets" and past >= 20:
                self.last[2][:, :, :-20] = 0
            return self.last

        def run_with_iobinding(self, binding, *more):
            super().run_with_iobinding(binding, *more)
            self.bound = getattr(self, "bound", 0) + 1
            if "runtime-buffer" in self.path and self.bound == 6:
                buffer = next(each for each in binding.get_outputs() if len(each.shape()) == 4)
                buffer.update_inplace(0 * buffer.numpy())
"""
WRONG = {  # the first wrong step, the way, and whose fault it is
    "export-position": (1, ALONE, "export"),
    "export-forgets": (14, ALONE, "export"),
    "export-padding": (0, PADDED, "export"),
    "export-state": (1, AT_ONCE, "export"),
    "int8-position": (1, ALONE, "export"),
    "int8-forgets": (14, ALONE, "export"),
    "fused-position": (1, ALONE, "export"),
    "runtime-position": (1, ALONE, "runtime"),
    "runtime-forgets": (13, ALONE, "runtime"),
    "runtime-padding": (0, PADDED, "runtime"),
    "runtime-state": (1, ALONE, "runtime"),
    "runtime-buffer": (5, SHARED, "runtime"),
}
SOUND = {
    "int4": [ALONE, PADDED, SHARED],
    "plain": [ALONE, PADDED],
    "int8": [ALONE],
    "fused": [ALONE],
    "lstm": [ALONE, AT_ONCE],
}


def quantise(path, *, fused):
    quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], reduce_range=True)
    if fused:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= {
            node.op_type for node in onnx.load(path).graph.node
        }


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    cli = Command(tmp_path_factory.mktemp("steps"))
    suite = cli.home / "suite"
    for fault in ("position", "forgets", "padding"):
        optimum_decoder(suite / f"export-{fault}", fault=fault)
    for name in ("int8", "int8-position", "int8-forgets", "fused", "fused-position"):
        form, _, fault = name.partition("-")
        quantise(optimum_decoder(suite / name, fault=fault), fused=form == "fused")
    streaming_lstm(suite / "export-state", fault="dropped")
    for name in ("plain", "runtime-position", "runtime-padding"):
        optimum_decoder(suite / name)
    for name in ("int4", "runtime-forgets"):
        genai_decoder(suite / name, int4=True, accuracy_level=4)
    genai_decoder(suite / "runtime-buffer")
    for name in ("lstm", "runtime-state"):
        streaming_lstm(suite / name)
    fault = plant(cli.home / "fault", WRONG_RUNTIME)
    return cli, cli.validate(suite, env=fault), fault


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes_in_every_way_that_it_allows(stepped, name):
    _, done, _ = stepped
    result = done.result(name)
    assert result["status"] == "pass", done.text
    assert (result["stepped"]["ways"], result["stepped"]["steps"]) == (SOUND[name], 32)
    assert f"stepped: {name} on cpu: a " in done.out


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_is_caught_at_its_step_and_blamed_rightly(stepped, name):
    result, (step, way, blamed) = stepped[1].result(name), WRONG[name]
    assert result["status"] == "mismatch"
    assert (result["stepped"]["wrong_step"], result["stepped"]["ways"][-1]) == (step, way), result["message"]
    assert result["message"].startswith(f"step {step} ") and f"so the {blamed} is at fault" in result["message"]


def repro(cli, name, tmp_path, fault):
    done = cli("bundle", cli.folder, "-k", name, "-o", tmp_path / f"{name}.zip")
    assert done.code == 0, done.text
    with ZipFile(tmp_path / f"{name}.zip") as zipped:
        zipped.extractall(tmp_path)
    command = [sys.executable, tmp_path / name / "repro.py", *(["boot.py"] if fault else [])]
    return subprocess.run(command, capture_output=True, text=True, env=cli.env | fault)


@pytest.mark.parametrize(
    "name", [name if name == "export-position" else pytest.param(name, marks=pytest.mark.slow) for name in WRONG]
)
def test_the_bundle_shows_the_fault_with_the_runtime_alone(stepped, tmp_path, name):
    cli, _, fault = stepped
    shown = repro(cli, name, tmp_path, fault if WRONG[name][2] == "runtime" else {})
    wrong = [line for line in shown.stdout.splitlines() if "differ" in line]
    assert shown.returncode == 1 and wrong[-1].startswith(f"step {WRONG[name][0]}"), shown.stdout + shown.stderr
    if WRONG[name][2] == "runtime":
        sound = subprocess.run(shown.args[:2], capture_output=True, text=True)
        assert sound.returncode == 0 and "step " in sound.stdout, sound.stdout + sound.stderr


@pytest.mark.slow
def test_explain_and_the_reproduction_show_the_wrong_step(stepped):
    cli, done, _ = stepped
    other = Command(cli.home / "again")
    explained = other("explain", cli.home / "suite", "-k", "export-position", "-e", "cpu")
    assert explained.code == 1 and "step 1 is the first that is wrong" in explained.out, explained.text
    again = other(done.result("export-position")["reproduce"], program=["bash", "-c"])
    assert again.code == 1 and "step 1 is the first that is wrong" in again.out, again.text


def answer_for(path):
    return answer_steps(AnswerSteps(StepInputs(path, Choices()), path.parent, 60), lambda _: None)


def test_a_model_that_looks_ahead_is_not_held_to_its_answer_for_all_chunks_at_once(tmp_path):
    model = onnx.load(path := streaming_lstm(tmp_path))
    model.graph.node[0].attribute.append(helper.make_attribute("direction", "reverse"))
    onnx.save(model, path)
    assert answer_for(path).ways == [ALONE]


def test_a_decoder_whose_tokens_share_a_scale_gets_a_stepped_reference(tmp_path):
    model = onnx.load(path := optimum_decoder(tmp_path))
    model.graph.node[-1].output[0] = "exact"
    model.graph.node.append(helper.make_node("DynamicQuantizeLinear", ["exact"], ["levels", "scale", "zero"]))
    model.graph.node.append(helper.make_node("DequantizeLinear", ["levels", "scale", "zero"], ["logits"]))
    onnx.save(model, path)
    answer = answer_for(path)
    assert (answer.in_one_call, answer.ways) == (False, [ALONE])


def test_a_decoder_that_cannot_be_computed_unrounded_is_unchecked(cli, suite):
    model = onnx.load(path := optimum_decoder(suite, fault="position"))
    model.graph.node[-1].output[0] = "exact"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1, 1, 1), np.uint8), "kernel"))
    nodes = """shape = Shape(exact); flat = Constant <value_ints = [0, 1, -1]> (); row = Reshape(exact, flat)
        levels, scale, zero = DynamicQuantizeLinear(row); sums = ConvInteger(levels, kernel, zero)
        floats = Cast <to = 1> (sums); scaled = Mul(floats, scale); logits = Reshape(scaled, shape)"""
    model.graph.node.extend(map(onnx.parser.parse_node, nodes.replace("\n", ";").split(";")))
    onnx.save(model, path)
    done = cli.validate(suite)
    assert done.code == 4 and "a wrong cache would pass too" in done.out, done.text


def test_stored_data_is_stepped_too_and_is_unchecked_if_no_step_differs_from_the_last(cli, tmp_path):
    graph = """<ir_version: 8, opset_import: ["": 17]>
        g (float[1, 4] x, float[1, 4] state_in) => (float[1, 4] y, float[1, 4] state_out)
        <float[4] one = {1, 1, 1, 1}> {
            scaled = Mul(x, one)
            y = Add(scaled, state_in)
            state_out = %s(x, state_in)
        }"""
    x, state = np.arange(4, dtype="f")[None], np.full((1, 4), 5, "f")
    for name, operator, after in (("sums", "Add", x + state), ("settled", "Max", state)):
        (data := tmp_path / "suite" / name / "test_data_set_0").mkdir(parents=True)
        onnx.save(onnx.parser.parse_model(graph % operator), data.parent / "model.onnx")
        np.savez(data / "inputs.npz", x=x, state_in=state)
        np.savez(data / "outputs.npz", y=x + state, state_out=after)
    done = cli.validate(tmp_path / "suite")
    assert done.statuses == {"sums": "pass", "settled": "unchecked"}, done.text
    assert done.result("sums")["stepped"]["steps"] == 32
