"""A decoder's two phases, in the one timing loop."""

import itertools
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.errors import CaseError
from modeltests.results.records import Sampling
from modeltests.results.tolerances import Tolerances
from modeltests.suites.state.finding import find_state
from modeltests.suites.state.loop import Loop
from modeltests.suites.state.sharing import shared_buffers
from modeltests.timing import measure, phases, sampling
from modeltests.timing.tasks import Measure, SummariseTurns, TakeTurn
from modeltests.worker.fp16 import convert
from modeltests.worker.tasks import Check, Reference
from tests.support.decoders import genai_decoder, optimum_decoder
from tests.support.faults import plant

ROWS, PROMPT = 2, 5
# The runtime loses the first token of a buffer that is both its past and its present.
LOSES_A_TOKEN = """
    class Session(Base):
        def run_with_iobinding(self, binding):
            super().run_with_iobinding(binding)
            pasts = {value.data_ptr() for value in binding._bound_inputs.values() if value}
            for value in binding.get_outputs():
                if value.data_ptr() in pasts:
                    value.numpy()[:, :, 0] = 0
"""


def quiet(text):
    pass


def task_for(model, phase, target="cpu", **more):
    inputs = Loop(find_state(model)).feeds(np.arange(ROWS * PROMPT).reshape(ROWS, PROMPT))
    np.savez(data := model.with_name("prompt.npz"), **inputs)
    check = Check(Reference((data,), "stored"), Tolerances(), model=model)
    return Measure(SessionRequest(model, TARGETS[target], model.parent), check, Sampling(0, 3), phase=phase, **more)


def wrong_calls(seen):
    own = [check for check in seen.outputs if "bound cache" in check.data_set]
    assert len(own) == 2
    return [check.data_set for check in own if not check.passed]


@pytest.fixture
def calls(monkeypatch):
    """The inputs and the outputs of each call through I/O binding."""
    seen, run = [], onnxruntime.InferenceSession.run_with_iobinding

    def record(session, binding):
        run(session, binding)
        outputs = binding.get_outputs()
        seen.append((dict(binding._numpy_obj_references), dict(binding._bound_inputs), outputs))

    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", record)
    return seen


@pytest.mark.parametrize(("write", "shares"), [(genai_decoder, True), (optimum_decoder, False)])
def test_every_decode_sample_covers_the_same_positions_with_a_bound_cache(tmp_path, calls, write, shares):
    seen = measure.hold(task_for(write(tmp_path), "decode", prompt=20), quiet)
    assert wrong_calls(seen) == [] and seen.timing.input_shapes == {"input_ids": [ROWS, 20]}
    assert seen.timing.throughput_per_s == pytest.approx(1000 * ROWS / seen.timing.latency_ms.median)
    lengths = [arrays["attention_mask"].shape[1] for arrays, _, _ in calls]
    assert lengths == [20, *list(range(21, 29)) * (seen.timing.warm_up_runs + 3 + 1)]
    _, bound, outputs = calls[-1]
    past = bound["past_key_values.0.key"]
    assert (past.data_ptr() in [value.data_ptr() for value in outputs]) == shares


def test_prefill_counts_the_prompts_tokens_and_another_length_is_another_workload(tmp_path):
    task = task_for(genai_decoder(tmp_path), "prefill")
    seen, longer = measure.hold(task, quiet), measure.hold(replace(task, prompt=9), quiet)
    assert wrong_calls(seen) == [] and seen.timing.input_shapes == {"input_ids": [ROWS, PROMPT]}
    assert seen.timing.throughput_per_s == pytest.approx(1000 * ROWS * PROMPT / seen.timing.latency_ms.median)
    assert seen.inputs_hash != longer.inputs_hash


def test_a_decode_latency_is_of_one_token_alone_and_in_turns(tmp_path, monkeypatch):
    def in_80_ms(call, seconds=0, runs=1, clock=None):
        call()
        return sampling.Calls([0.08] * runs, [0.0] * runs)

    monkeypatch.setattr(sampling, "time_calls", in_80_ms)
    monkeypatch.setattr(measure, "time_calls", in_80_ms)
    seen = measure.hold(task_for(genai_decoder(tmp_path), "decode"), quiet)
    turn, turns = measure.take_turn(TakeTurn(0), quiet), measure.summarise_turns(SummariseTurns(), quiet)
    assert [seen.timing.latency_ms.median, turn, turns.median] == pytest.approx([10, 10, 10])


@pytest.mark.parametrize(("faulty", "wrong"), [(range(9), "first"), (range(17, 999), "last")])
def test_logits_that_are_wrong_only_at_first_or_only_later_are_caught(tmp_path, monkeypatch, faulty, wrong):
    run, count = onnxruntime.InferenceSession.run_with_iobinding, itertools.count()

    def spoil(session, binding):
        run(session, binding)
        if next(count) in faulty:
            binding.get_outputs()[0].numpy()[:] *= 1.1

    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", spoil)
    (name,) = wrong_calls(measure.hold(task_for(genai_decoder(tmp_path), "decode"), quiet))
    assert wrong in name


def test_no_buffer_is_shared_that_a_cast_or_another_node_reads(tmp_path):
    stateful = find_state(model := genai_decoder(tmp_path))
    everything = set(shared_buffers(model, stateful, 1, 9))
    assert everything == {each.output for each in stateful.carried}
    convert(model, tmp_path / "fp16.onnx")
    assert shared_buffers(tmp_path / "fp16.onnx", stateful, 1, 9) == {}
    asking = onnx.load(model)
    asking.graph.node.append(onnx.helper.make_node("Shape", ["past_key_values.0.key"], ["length"]))
    onnx.save(asking, model)
    assert shared_buffers(model, find_state(model), 1, 9) == {}


def test_a_length_past_the_context_or_the_memory_is_refused(tmp_path):
    task = task_for(genai_decoder(tmp_path), "decode", prompt=1020)
    with pytest.raises(CaseError, match="context"):
        measure.hold(task, quiet)
    with pytest.raises(CaseError, match="memory"):
        measure.hold(replace(task, prompt=100, free_bytes=1000), quiet)


def test_a_provider_that_compiles_has_no_phases(tmp_path):
    with pytest.raises(CaseError, match="tensorrt would build again"):
        phases.Phase(task_for(genai_decoder(tmp_path), "decode", "tensorrt"), None, {})


def test_a_fault_of_the_shared_buffer_alone_fails_a_run(cli, suite, tmp_path):
    genai_decoder(suite)
    done = cli("run", suite, "-e", "cpu", "--time-budget", 0.05, env=plant(tmp_path / "fault", LOSES_A_TOKEN))
    wrong = [each for each in done.data["results"] if each["status"] == "mismatch"]
    assert done.code == 1 and wrong and not any(each["timing"] for each in wrong), done.text


@pytest.mark.gpu
@pytest.mark.parametrize("write", [genai_decoder, optimum_decoder])
def test_the_cache_stays_on_the_gpu(tmp_path, calls, write):
    task = task_for(write(tmp_path), "decode", "cuda")
    seen = measure.hold(replace(task, session=replace(task.session, allow_tf32=False)), quiet)
    _, bound, outputs = calls[-1]
    assert wrong_calls(seen) == []
    assert {value.device_name() for value in [bound["past_key_values.0.key"], *outputs]} == {"cuda"}


@pytest.mark.gpu
def test_both_phases_are_timed_on_the_gpu(cli, suite):
    genai_decoder(suite / "genai", int4=True)
    optimum_decoder(suite / "optimum")
    done = cli("run", suite, "-e", "cuda,cuda-fp16", "--time-budget", 0.3)
    timed = [each for each in done.data["results"] if "phase" in each["variant"]]
    assert done.code == 0 and len(timed) == 8, done.text
    assert all(each["timing"]["throughput_per_s"] > 0 for each in timed)
