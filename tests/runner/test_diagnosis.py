"""What is concluded from each set of experiments, with their outcomes scripted."""

from types import SimpleNamespace

import pytest

from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.results.records import Environment, Status
from modeltests.results.tolerances import Tolerances
from modeltests.runner.machine import Setup
from modeltests.runner.steps.diagnosis import Diagnosis
from modeltests.suites.case import Case
from modeltests.worker.tasks import Check, Observation, Reference

PASSES, FAILS_ALIKE = Observation(), Observation(passes=False, passes_as_rows=False)
FAILS_OTHERWISE = Observation(passes=False, like_the_first=False)
CHANGES, PARALLEL = Observation(passes=False, repeats=False), {"execution_mode": "parallel"}
DIES = TaskFailed(Status.CRASH, "crashed")


def name_of(task, target, settings):
    session = task.session
    if task.first or task.evaluator:
        return "again" if task.first else "evaluator"
    if session.session_settings != dict(settings):
        return "unset"
    if session.disabled_optimisers:
        return "without"
    if session.target != target:
        return "fp32" if session.target.provider == target.provider else "cpu"
    return "plain" if session.optimisation == "disable" else "no_tf32" if not session.allow_tf32 else "?"


def diagnosed(folder, target, *, source="stored", non_finite=0, budget_s=30, settings=(), **outcomes):
    """The kinds of the causes, and the experiments in order. One that is not scripted fails as the first did."""
    target, tried = TARGETS[target], []

    def call(task, *_, **__):
        tried.append(name_of(task, target, settings))
        if isinstance(outcome := outcomes.get(tried[-1], FAILS_ALIKE), TaskFailed):
            raise outcome
        return outcome

    case = Case("suite", "case", folder / "model.onnx")
    pair = SimpleNamespace(case=case, setup=Setup(target, Environment()), tf32=target.name != "cpu")
    request = SessionRequest(case.model, target, folder, session_settings=dict(settings))
    check = Check(Reference((), source), Tolerances())
    diagnosis = Diagnosis(pair, request, check, SimpleNamespace(call=call), budget_s, [])
    return [cause.kind for cause in diagnosis.causes([SimpleNamespace(non_finite=non_finite)])], " ".join(tried)


@pytest.mark.parametrize(
    ("target", "given", "kinds", "tried"),
    [
        ("cpu", {"again": PASSES}, ["non-deterministic"], "again"),
        ("cpu", {"again": Observation(passes=False, repeats=False)}, ["non-deterministic"], "again"),
        ("cpu", {"again": CHANGES, "settings": PARALLEL}, ["non-deterministic"], "again unset"),
        (
            "cpu",
            {"again": CHANGES, "settings": PARALLEL, "unset": PASSES},
            ["non-deterministic", "session"],
            "again unset",
        ),
        ("cuda", {"settings": PARALLEL, "unset": PASSES, "no_tf32": PASSES}, ["session"], "again unset"),
        ("cuda", {"settings": PARALLEL, "no_tf32": PASSES}, ["tf32"], "again unset no_tf32"),
        ("cpu", {"again": DIES}, [], "again"),
        ("cpu", {"budget_s": 0}, [], ""),
        ("cpu", {"again": Observation(passes=False)}, ["order"], "again plain"),
        ("cpu", {"plain": PASSES}, ["optimisation"], "again plain without"),
        ("cpu", {"source": "cpu"}, [], "again plain"),
        ("cpu", {"source": "independent"}, ["kernel"], "again plain"),
        ("cpu", {"source": "independent", "plain": FAILS_OTHERWISE}, [], "again plain"),
        ("cpu", {"source": "independent", "plain": PASSES}, ["optimisation"], "again plain without"),
        ("cuda", {"source": "independent", "cpu": PASSES}, ["provider"], "again no_tf32 plain cpu"),
        ("cuda", {"no_tf32": PASSES, "plain": PASSES}, ["tf32"], "again no_tf32"),
        ("cuda", {"no_tf32": DIES, "plain": PASSES}, ["optimisation"], "again no_tf32 plain without"),
        ("cuda-fp16", {"fp32": PASSES}, ["fp16"], "again fp32"),
        ("cuda-fp16", {"fp32": PASSES, "non_finite": 2}, ["overflow"], "again fp32"),
        ("trt-native", {"cpu": PASSES}, ["provider"], "again no_tf32 cpu"),
        ("cuda", {"cpu": FAILS_OTHERWISE}, [], "again no_tf32 plain cpu"),
        ("cuda", {"evaluator": PASSES}, ["runtime"], "again no_tf32 plain cpu evaluator"),
        ("cuda", {"evaluator": FAILS_OTHERWISE}, [], "again no_tf32 plain cpu evaluator"),
        ("cuda", {}, ["data"], "again no_tf32 plain cpu evaluator"),
        ("cpu", {}, ["data"], "again plain evaluator"),
    ],
)
def test_a_cause_is_only_what_an_experiment_showed(tmp_path, target, given, kinds, tried):
    assert diagnosed(tmp_path, target, **given) == (kinds, tried)
