"""Refuse a recording that the independent answer contradicts, since it would make a wrong answer the right one."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modeltests.common.errors import CaseError
from modeltests.results.records import Result
from modeltests.runner.fingerprints import content_of
from modeltests.runner.outcomes import blank_result
from modeltests.runner.pair_session import PairSession
from modeltests.runner.protocol import run_test
from modeltests.runner.steps.references import References
from modeltests.runner.steps.state import RunningTest
from modeltests.suites.compiled import form_of


def require_independent_agreement(session: PairSession, made: Sequence[Path]) -> None:
    """Test the pair on the inputs of these data sets, as a run would. Raises CaseError if it is shown to be wrong."""
    if form_of(session.pair.case.plain_model):
        return
    result = _tested(session, made)
    is_wrong = not all(check.passed for check in result.outputs) or (result.nodes and result.nodes.wrong)
    if is_wrong and result.covered and result.covered.nodes:
        raise CaseError(
            f"nothing was recorded, since the independent answer contradicts this build: {result.message.rstrip('.')}. "
            "Record with another build or target, or allow the difference with a tolerance."
        )


def _tested(session: PairSession, made: Sequence[Path]) -> Result:
    pool, pair = session.pool, session.pair
    settings = replace(session.settings, timed=False, diagnose_budget_s=0)
    inputs = tuple(session.folder / "inputs" / f"recording_{each.name}" for each in made)
    for source, copy in zip(made, inputs, strict=True):
        shutil.copytree(source, copy, ignore=lambda _, names: [name for name in names if not name.startswith("input")])
    fp16 = pair.case.fp16 and replace(pair.case.fp16, data_sets=inputs, pinned=False)
    pair = replace(pair, case=replace(pair.case, data_sets=inputs, pinned=False, fp16=fp16))
    blank = blank_result(pair, content_of(pair.case, pair.fp16_case).hash, settings)
    with pool.folder() as folder, References(pool, settings.cache) as references:
        return run_test(RunningTest(pool, pair, settings, folder, blank), references).result
