"""What a cluster of two nodes cannot show: many losses, and nodes that differ."""

from dataclasses import replace

import pytest

from modeltests.backends.registry import TARGETS
from modeltests.common.errors import MachineError
from modeltests.policy.decide import Policy
from modeltests.results.records import Environment, Status
from modeltests.runner.case_run import CaseRunner
from modeltests.runner.executor import ExecutorLost
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished, ResumeCache
from modeltests.runner.plan import Planner
from modeltests.runner.processes.locks import DeviceLock
from modeltests.runner.ray.node import Node
from modeltests.runner.scheduler import Team, execute
from modeltests.runner.settings import Settings
from modeltests.runner.supply import Supply
from modeltests.suites.discovery import folders
from modeltests.suites.shards import part_of
from modeltests.suites.suite import Suite
from tests.support import models

SETUP = Setup(TARGETS["cpu"], Environment(onnxruntime_build="ours"))


class Fragile:
    """A station that the case `deadly` takes down."""

    jobs = 1

    def __init__(self, setup=SETUP):
        self.name, self.setups = "a node", [setup]

    def run(self, jobs, size):
        for pair, blank in jobs:
            if pair.case.id == "deadly":
                raise ExecutorLost("a node was lost.")
            yield Finished(pair, replace(blank, status=Status.PASS))


def test_a_case_that_takes_its_machines_down_does_not_take_them_all(suite):
    for name in ("deadly", "sound"):
        models.good(suite / name)
    part = part_of([Suite(str(suite), folders.scan(suite, "suite"))], (1, 1), {})
    runner, finished = CaseRunner(Settings(), ResumeCache({}, []), DeviceLock()), []
    supply = Supply(Planner([SETUP], Policy(), Settings()), part, runner, side_by_side=True)
    execute([Team([Fragile() for _ in range(5)], supply, runner)], finished.append)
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
