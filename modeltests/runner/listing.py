"""`modeltests list`: what a run would do, with no target loaded and nothing downloaded."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from modeltests.backends import host
from modeltests.backends.options import options_for
from modeltests.backends.provider import Gpu
from modeltests.backends.registry import provider_of
from modeltests.backends.session import SessionRequest
from modeltests.backends.targets import CPU, Target
from modeltests.builds.interpreters import open_interpreter
from modeltests.common.errors import CaseError, MachineError, UserError
from modeltests.options.settings import Settings
from modeltests.results.records import Environment
from modeltests.runner import machine
from modeltests.runner.plan import Pair, Planner
from modeltests.runner.plugins import chosen_device, plugin_for
from modeltests.runner.workspace import chosen_suites, open_workspace
from modeltests.suites.case import Case
from modeltests.suites.suite import Suite
from modeltests.worker.parent.pool import open_pool
from modeltests.worker.tasks import Facts

log = logging.getLogger(__name__)


def list_pairs(specs: Sequence[str], settings: Settings, assumed: Gpu | None, *, install: bool = False) -> list[Pair]:
    """Plan a run without starting it, for the `assumed` GPU or else for this machine. `install` may get a runtime."""
    policy = settings.policy()
    with open_workspace(replace(settings, offline=True)) as stores:
        suites = settings.part_of(chosen_suites(specs, settings, stores)).suites
        facts = None
        try:
            with open_interpreter(settings, install=install) as own, open_pool(settings, stores.scratch, own) as pool:
                facts = machine.survey(pool, settings.targets)
        except MachineError as error:
            if settings.plugins and not settings.targets:  # they say which targets a run has
                raise
            log.warning("rules that select on the version of ONNX Runtime are left out, because %s", error)
        targets = settings.targets or machine.default_targets(facts, bool(assumed) or machine.has_gpu(facts))
        environment = Environment(onnxruntime=facts.onnxruntime if facts else None)
        setups = [_expected(each, assumed or _device(each, facts, settings), environment, settings) for each in targets]
        planner = Planner(setups, policy, settings)
        pairs = [pair for listed in planner.plan(suites) for pair in _at_each_size(listed, planner, suites)]
        _check_profiles(pairs, suites)
        return pairs


def _at_each_size(pairs: list[Pair], planner: Planner, suites: list[Suite]) -> list[Pair]:
    """Give a case's pairs for each size of --dim, unless its model is not downloaded."""
    if not planner.settings.dims:
        return pairs
    (case,) = next(suite for suite in suites if suite.spec == pairs[0].spec).obtain([pairs[0].case])
    return pairs if case.problem else planner.at_each_size([replace(pair, case=case) for pair in pairs])


def _device(target: Target, facts: Facts | None, settings: Settings) -> Gpu | None:
    """Give the GPU that a target would run on here."""
    gpus, options = (facts and facts.gpus) or host.gpus(), options_for(target, settings.options)
    if facts and (plugin := plugin_for(target, facts.plugins)):
        own = chosen_device(plugin, target, options).gpu
        return own and machine.as_cuda_knows(own, facts)
    return provider_of(target).gpu(gpus, options)


def _expected(target: Target, gpu: Gpu | None, environment: Environment, settings: Settings) -> machine.Setup:
    provider, gpu = provider_of(target), None if target.provider == CPU else gpu
    return machine.Setup(target, environment, gpu, provider.expects_tf32(gpu, settings.tf32))


def _check_profiles(pairs: list[Pair], suites: list[Suite]) -> None:
    """Check the shape profiles, as a run does before it builds. A model that is not downloaded is passed over."""
    obtain = {suite.spec: suite.obtain for suite in suites}
    violations = []
    for pair in pairs:
        if pair.decision.action == "skip" or not pair.options.keys() & pair.setup.provider.shape_options:
            continue
        (case,) = [pair.case] if pair.dims else obtain[pair.spec]([pair.case])
        try:
            if case.problem:
                log.warning("%s: its shape profiles were not checked", case.id)
            else:
                _check_pair(pair, case)
        except CaseError as error:
            violations.append(f"{case.id} on {pair.setup.target.name}: {error}")
    if violations:
        raise UserError("\n".join(violations))


def _check_pair(pair: Pair, case: Case) -> None:
    from modeltests.suites.data.data_sets import open_data_sets, read_signature  # these import onnx
    from modeltests.suites.inputs.drawing import Drawer
    from modeltests.suites.inputs.recipes import planned

    signature = read_signature(case.model)
    stored = ((data.name, data.inputs()) for data in open_data_sets(case.data_sets, signature))
    request = SessionRequest(case.model, pair.setup.target, case.model.parent, pair.options)
    if not case.data_sets:
        drawer = Drawer.of(case.model, pair.draws)
        stored = ((name, drawer.draw(recipes[0]).inputs) for name, recipes in planned(drawer, None, deep=False))
    pair.setup.provider.fit(request, signature, stored)
