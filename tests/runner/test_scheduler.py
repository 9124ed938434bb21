"""What a cluster of two nodes cannot show: many losses, several kinds of GPU, and nodes that differ."""

from dataclasses import replace

import pytest

from modeltests.backends.provider import Gpu
from modeltests.backends.registry import TARGETS
from modeltests.common.errors import MachineError
from modeltests.options.settings import Settings
from modeltests.results.records import Environment, Status
from modeltests.rules.decide import Policy
from modeltests.runner.executor import ExecutorLost
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished, ResumeCache
from modeltests.runner.ray.node import Node
from modeltests.runner.scheduler import Scheduler
from modeltests.suites.discovery import folders
from modeltests.suites.shards import part_of
from modeltests.suites.suite import Suite
from modeltests.worker.parent.locks import DeviceLock
from tests.support import models

SETUP = Setup(TARGETS["cpu"], Environment(onnxruntime_build="ours"))


class Fragile:
    """An executor that the case `deadly` takes down."""

    jobs = 1

    def __init__(self, setup=SETUP):
        self.name, self.setups = "a node", [setup]

    def run(self, jobs, size):
        for pair, blank in jobs:
            if pair.case.id == "deadly":
                raise ExecutorLost("a node was lost.")
            yield Finished(pair, replace(blank, status=Status.PASS))

    def stop(self):
        pass


def scheduled(suite, executors, earlier=(), environments=()):
    part, finished = part_of([Suite(str(suite), folders.scan(suite, "suite"))], (1, 1), {}), []
    resumed = ResumeCache({each.key: each for each in earlier}, environments)
    Scheduler(executors, part, Policy(), Settings(), resumed, DeviceLock()).run(finished.extend)
    return finished


def with_gpu(name):
    node = Fragile()
    node.setups += [Setup(TARGETS["cuda"], Environment(gpu=name), Gpu(name, 80))]
    return node


def test_each_kind_of_gpu_runs_every_case_and_resumes_only_its_own(suite):
    nodes = [with_gpu(name) for name in ("A10", "H100", "A10")]
    first = scheduled(models.good(suite), nodes)
    assert sorted(each.pair.setup.environment.gpu or "none" for each in first) == ["A10", "H100", "none"]
    on_a10 = [each.result for each in first if each.pair.setup.environment.gpu == "A10"]
    again = scheduled(suite, nodes, on_a10, [each.pair.setup.environment for each in first])
    assert [each.pair.setup.environment.gpu for each in again if each.reused] == ["A10"]


def test_losing_the_last_executor_ends_the_run(suite):
    models.good(suite / "deadly")
    with pytest.raises(MachineError, match="No other like it is left"):
        scheduled(suite, [Fragile(), Fragile()])


def test_a_case_that_takes_its_machines_down_does_not_take_them_all(suite):
    for name in ("deadly", "sound"):
        models.good(suite / name)
    finished = scheduled(suite, [Fragile() for _ in range(5)])
    results = sorted((each.result.case, each.result.status, each.result.message[:15]) for each in finished)
    assert results == [("deadly", Status.CRASH, "3 machines were"), ("sound", Status.PASS, "")]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"environment": Environment(onnxruntime_build="theirs")}, "build of ONNX Runtime"),
        ({"target": TARGETS["cuda"]}, "default targets"),
        ({"tf32": True}, "TF32"),
    ],
)
def test_nodes_that_could_give_other_verdicts_are_refused(change, words):
    cluster = pytest.importorskip("modeltests.runner.ray.cluster")
    cluster._require_alike([Fragile(), Fragile()])
    with pytest.raises(MachineError, match=words):
        cluster._require_alike([Fragile(), Fragile(replace(SETUP, **change))])


def test_a_node_with_other_code_is_refused():
    with pytest.raises(MachineError, match="another version of modeltests"):
        Node().open("other code", Settings(), 1)
