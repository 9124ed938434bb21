"""A worker's steps on the fake TensorRT provider, in this process. Its module says which habits are the real one's."""

import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from modeltests.accuracy import experiment, validation
from modeltests.backends.ort.inferred_shapes import write_with_shapes
from modeltests.backends.ort.session import open_session
from modeltests.backends.registry import TARGETS, provider_of
from modeltests.backends.session import ProfilesIncomplete, ProviderLost, SessionRequest
from modeltests.backends.tensorrt import profiles
from modeltests.backends.tensorrt.opening import ALWAYS_REBUILT, INFERRED_SHAPES, OWN_PROFILES, engine_files
from modeltests.common.errors import CaseError
from modeltests.results.records import Sampling
from modeltests.results.tolerances import Tolerances
from modeltests.runner.doctor.selftest_models import split_at_no_shape, split_between_inputs
from modeltests.runner.record import recording
from modeltests.runner.record.tasks import Record
from modeltests.suites.builtin.suite import write_case
from modeltests.suites.data.data_sets import read_signature
from modeltests.suites.inputs.choices import Choices
from modeltests.timing import measure as timing
from modeltests.timing.tasks import Hold, Measure
from modeltests.worker import tasks
from modeltests.worker.parts import open_part
from tests.support import models
from tests.support.fake_gpu import FakeGpu

SPLIT = {"no-shape": split_at_no_shape, "two-inputs": split_between_inputs}


def quiet(phase):
    pass


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    return FakeGpu(tmp_path_factory.mktemp("gpu"))


@pytest.fixture
def gpu(fake, monkeypatch):
    for name in ("FAKE_GPU", "FAKE_LOG"):
        monkeypatch.setenv(name, str(fake.env[name]))
    for name in ("InferenceSession", "get_available_providers", "preload_dlls"):
        monkeypatch.setattr(onnxruntime, name, getattr(onnxruntime, name))  # to have them put back
    monkeypatch.syspath_prepend(fake.folder)
    monkeypatch.setattr(sys, "orig_argv", ["boot.py"])
    exec((fake.folder / "sitecustomize.py").read_text(), {})
    fake.sessions()
    return fake


def case(folder, generated, **options):
    data_sets = write_case(generated, folder / "case/model.onnx")
    (folder / "scratch").mkdir()
    request = SessionRequest(folder / "case/model.onnx", TARGETS["tensorrt"], folder / "scratch", options)
    return request, tasks.Check(tasks.Reference(data_sets, "stored"), Tolerances())


def given(*shapes):
    return dict(zip(profiles.KEYS, shapes, strict=True))


@pytest.mark.parametrize(
    ("name", "warnings"), [("no-shape", [INFERRED_SHAPES, OWN_PROFILES]), ("two-inputs", [OWN_PROFILES])]
)
def test_a_split_graph_passes_and_is_timed_on_the_very_engines_and_file(gpu, tmp_path, name, warnings):
    request, check = case(tmp_path, SPLIT[name]())
    seen = validation.validate(tasks.Validate(request, check), quiet)
    assert [each.passed for each in seen.outputs] == [True, True] and seen.warnings == warnings
    assert seen.placement.nodes["CPUExecutionProvider"] == {"Det": 1}
    assert seen.session.model.is_relative_to(request.scratch) == (name == "no-shape")
    built, _ = engine_files(request), gpu.sessions()
    timing.measure(Measure(seen.session, check, Sampling(0, runs=1)), quiet)
    assert [(each["model"], each["built"]) for each in gpu.sessions()] == [(str(seen.session.model), False)]
    assert len(built) == 2 and engine_files(request) == built

    validation.validate(tasks.Validate(request, check), quiet)  # as a later run does with kept engines
    assert engine_files(request) == built


def test_a_retry_finds_neither_the_engines_nor_the_timings_of_the_refused_attempt(gpu, tmp_path):
    request, _ = case(tmp_path, split_between_inputs())
    request = replace(request, timing_cache=tmp_path / "TensorrtExecutionProvider_cache_sm86.timing")
    fitted = provider_of(request.target).open_fitted
    signature = read_signature(request.model)
    fitted(request, signature, lambda: [("one", split_between_inputs().inputs[0])], open_session)
    assert [each["built"] for each in gpu.sessions()] == [True, False]
    assert not engine_files(request) and not request.timing_cache.exists()


@pytest.mark.parametrize("step", ["hold", "record", "part", "experiment"])
def test_every_step_opens_a_split_graph(gpu, tmp_path, step):
    request, check = case(tmp_path, generated := split_at_no_shape())
    if step == "hold":
        assert timing.hold(Hold(request, check, Sampling(0, runs=1)), quiet).outputs[0].passed
    elif step == "record":
        task = Record(request, check.reference.data_sets, None, Choices(), tmp_path / "made")
        assert recording.record(task, quiet).warnings == [INFERRED_SHAPES, OWN_PROFILES]
    elif step == "part":
        assert open_part(request, request.model, generated.inputs).run(generated.inputs[1])[0].shape == (6,)
    else:
        assert experiment.experiment(tasks.Experiment(request, check, tmp_path / "first", True, False), quiet).passes


def test_a_piece_with_no_dynamic_input_makes_a_derived_profile_give_way_too(gpu, tmp_path):
    text = "g (float[n,3,3] x) => (float y) { m = ReduceMean <axes=[0], keepdims=0> (x) \n d = Det(m) \n y = Neg(d) }"
    request = SessionRequest(models.write_case(tmp_path, text) / "model.onnx", TARGETS["tensorrt"], tmp_path)
    assert open_part(request, request.model, [{"x": np.ones((2, 3, 3), np.float32)}])
    assert [profiles.KEYS[0] in each["options"] for each in gpu.sessions()] == [True, False]


def test_a_users_profile_is_never_dropped(gpu, tmp_path):
    request, check = case(tmp_path, split_at_no_shape(), **given("x:1x3x3", "x:2x3x3", "x:4x3x3"))
    with pytest.raises(ProfilesIncomplete):
        validation.validate(tasks.Validate(request, check), quiet)
    both = given("a:1x3x3,b:1x4", "a:2x3x3,b:2x4", "a:4x3x3,b:4x4")
    request, check = case(tmp_path / "two", split_between_inputs(), **both)
    seen = validation.validate(tasks.Validate(request, check), quiet)
    built = engine_files(request)
    timing.measure(Measure(seen.session, check, Sampling(0, runs=1)), quiet)
    assert gpu.sessions()[-1]["options"].items() >= both.items()
    assert seen.warnings == [ALWAYS_REBUILT] and engine_files(request) != built


def test_a_rank_that_onnx_cannot_infer_comes_from_a_run_and_no_size_does(tmp_path):
    text = """g (float[?,4] x, int64[k] to) => (float[a,b] y) {
        s = Mul(x, w) \n r = Reshape(s, to) \n q = Squeeze(x) \n y = Add(r, q) }"""
    model = models.parse(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((1, 4), 2, np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    inputs = [{"x": np.ones((rows, 4), np.float32), "to": np.array([rows, 4])} for rows in (1, 2)]
    write_with_shapes(tmp_path / "m.onnx", copy := tmp_path / "copy/m.onnx", inputs)
    graph = onnx.load(copy).graph
    dims = {port.name: port.type.tensor_type.shape.dim for port in (*graph.input, *graph.value_info)}
    assert [bool(dim.dim_param) for dim in (*dims["r"], *dims["x"])] == [True, True, True, False]
    assert not dims.get("q")  # its rank depends on the data
    assert (onnxruntime.InferenceSession(copy, providers=["CPUExecutionProvider"]).run(None, inputs[1])[0] == 3).all()


@pytest.mark.parametrize(
    ("version", "fault", "words"),
    [
        ("10.14.1.48", "", ""),
        ("11.1.0.106", "", ""),
        ("10.14.1.48", "ignores-fp16", "but computed in FP32"),
        ("10.14.1.48", "fp32-is-faster", ""),
    ],
)
def test_the_probe_tells_fp16_from_tf32(gpu, tmp_path, monkeypatch, version, fault, words):
    monkeypatch.setenv("FAKE_TENSORRT", version)
    monkeypatch.setenv("FAKE_FAULT", fault)
    monkeypatch.setattr("modeltests.backends.tensorrt.fp16_proof._SIZE", 16)
    monkeypatch.setattr("modeltests.backends.cuda.libraries.tensorrt_version", lambda: version)
    request = SessionRequest(tmp_path / "probe.onnx", TARGETS["tensorrt-fp16"], tmp_path)
    try:
        found = provider_of(request.target).prove_fp16(request, open_session) or ""
    except ProviderLost as error:
        found = str(error)
    assert found.endswith(words) and bool(found) == bool(words)
    casts = [node for node in onnx.load(tmp_path / "fp16/probe.onnx").graph.node if node.op_type == "Cast"]
    assert bool(casts) == version.startswith("11")


@pytest.mark.parametrize("key", ["trt_fp16_enable", "trt_bf16_enable", "trt_int8_enable"])
def test_an_option_that_tensorrt_11_would_ignore_is_refused(gpu, tmp_path, monkeypatch, key):
    request = SessionRequest(models.good(tmp_path) / "model.onnx", TARGETS["tensorrt"], tmp_path, {key: "True"})
    assert open_part(request, request.model, [{"x": models.X}])
    monkeypatch.setenv("FAKE_TENSORRT", "11.1.0.106")
    with pytest.raises(CaseError, match=f"TensorRT 11.1.0.106 ignores {key}"):
        open_part(request, request.model, [{"x": models.X}])
