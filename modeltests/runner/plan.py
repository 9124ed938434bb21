"""The plan: every case on every target, with the rules resolved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from modeltests.common.codec import digest
from modeltests.common.errors import CaseError, UserError
from modeltests.common.files import sha256
from modeltests.policy.decide import Decision, Policy
from modeltests.policy.rules import Rule, read_model_config
from modeltests.policy.selectors import Scope
from modeltests.runner.machine import Setup
from modeltests.runner.settings import Settings
from modeltests.suites import model_file
from modeltests.suites.case import Case, Suite


@dataclass(frozen=True)
class Pair:
    spec: str  # of its suite
    case: Case
    setup: Setup
    decision: Decision


def make_plan(
    suites: Sequence[Suite], setups: Sequence[Setup], policy: Policy, shard: tuple[int, int] = (1, 1)
) -> list[list[Pair]]:
    """The pairs of each case. A case's pairs stay in one shard, because they share its reference."""
    cases = [(suite.spec, case) for suite in suites for case in suite.cases]
    return [_pairs(spec, case, setups, policy) for spec, case in cases[shard[0] - 1 :: shard[1]]]


def with_files(plan: list[list[Pair]], suites: Sequence[Suite], policy: Policy) -> list[list[Pair]]:
    """The plan again, once the files of every case that will run are downloaded or generated."""
    wanted = {(pair.spec, pair.case.id) for pairs in plan for pair in pairs if pair.decision.action != "skip"}
    changed = {}
    for suite in suites:
        listed = [case for case in suite.cases if (suite.spec, case.id) in wanted]
        for before, after in zip(listed, suite.obtain(listed), strict=True):
            if after != before:
                changed[suite.spec, after.id] = after
    return [
        _pairs(key[0], changed[key], [pair.setup for pair in pairs], policy)
        if (key := (pairs[0].spec, pairs[0].case.id)) in changed
        else pairs
        for pairs in plan
    ]


def _pairs(spec: str, case: Case, setups: Sequence[Setup], policy: Policy) -> list[Pair]:
    own: list[Rule] = []
    try:
        own = read_model_config(case.config) if case.config.is_file() else []
    except UserError as error:
        case = replace(case, problem=str(error))
    opset = case.opset or (model_file.opset(case.model) if policy.selects_on("opset") else None)
    return [Pair(spec, case, setup, policy.decide(_scope(case, opset, setup), own)) for setup in setups]


def _scope(case: Case, opset: int | None, setup: Setup) -> Scope:
    return Scope(
        case=case.id,
        target=setup.target.name,
        target_aliases=setup.target.aliases,
        gpu=setup.gpu.name if setup.gpu else None,
        capability=setup.gpu.capability if setup.gpu else None,
        tf32=setup.tf32,
        onnxruntime=setup.environment.onnxruntime,
        opset=opset,
    )


def content_hash(case: Case) -> str:
    """A hash of the model, its weights and its data, wherever they lie. Raises CaseError."""
    if case.problem:
        raise CaseError(case.problem)
    try:
        weights = [path for path in model_file.external_files(case.model) if path.is_file()]
        data = [(path.parent.name, path.name, sha256(path)) for path in case.data_files()]
        names = [folder.name for folder in case.data_sets]
        return digest([sha256(case.model), [sha256(path) for path in weights], names, data])
    except OSError as error:
        raise CaseError(f"{error.filename}: cannot be read: {error.strerror}. Check the file.") from error


def fingerprint(pair: Pair, content: str, settings: Settings) -> str:
    """Equal only if the pair would be judged the same way. The runtime is in the result's environment."""
    rules = [(rule.settings, rule.outputs, rule.reason) for rule in pair.decision.rules]
    timing = settings.sampling if settings.timed else None
    return digest([content, pair.setup.options, rules, timing, settings.fail_weak])[:32]
