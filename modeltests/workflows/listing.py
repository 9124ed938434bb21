"""`modeltests list`: what a run would do, with no target loaded and nothing downloaded."""

import logging
from collections.abc import Sequence

from modeltests.backends import host
from modeltests.backends.nvidia_libraries import Gpu
from modeltests.backends.targets import TARGETS, Target
from modeltests.common.errors import MachineError
from modeltests.policy.decide import Policy
from modeltests.results.records import Environment
from modeltests.runner import machine
from modeltests.runner.plan import Pair, make_plan
from modeltests.runner.pool import open_pool
from modeltests.runner.settings import Settings
from modeltests.suites.catalogue import open_suites
from modeltests.workflows.workspace import open_stores

log = logging.getLogger(__name__)

_FIRST_WITH_TF32 = 80


def list_pairs(specs: Sequence[str], settings: Settings, assumed: Gpu | None) -> list[Pair]:
    policy = Policy([*settings.tolerances, *settings.skips])
    with open_stores(settings) as stores:
        suites = open_suites(specs, settings.patterns, stores)
        facts = None
        try:
            with open_pool(settings.python, stores.scratch) as pool:
                facts = machine.survey(pool, settings.targets)
        except MachineError as error:
            log.warning("rules that select on the version of ONNX Runtime are left out, because %s", error)
        gpu = assumed or (facts and facts.gpu) or next(iter(host.gpus()), None)
        targets = settings.targets or machine.default_targets(facts, bool(assumed) or machine.has_gpu(facts))
        environment = Environment(onnxruntime=facts.onnxruntime if facts else None)
        setups = [_expected(target, gpu, environment) for target in targets]
        return [pair for pairs in make_plan(suites, setups, policy, settings.shard) for pair in pairs]


def _expected(target: Target, gpu: Gpu | None, environment: Environment) -> machine.Setup:
    tf32 = target.uses_cuda and gpu is not None and gpu.capability >= _FIRST_WITH_TF32
    return machine.Setup(target, environment, None if target == TARGETS["cpu"] else gpu, tf32)
