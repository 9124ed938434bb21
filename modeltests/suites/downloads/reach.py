"""Find out, without downloading them, whether this machine can get a job's models at all."""

from collections.abc import Sequence
from contextlib import closing

from modeltests.common.errors import CaseError, MachineError
from modeltests.common.threads import in_parallel
from modeltests.suites.case import Case
from modeltests.suites.downloads.download import Unreachable, require_offered
from modeltests.suites.downloads.remote import AT_A_TIME, GIVE_UP_AFTER, Downloads


def require_reachable(downloads: Downloads, cases: Sequence[Case]) -> None:
    """Raise MachineError if most of the cases need a download, and none can start. Less is each model's own error."""
    missing = downloads.missing(cases)
    if 2 * len(missing) <= len(cases):
        return
    refusals: list[CaseError] = []
    with closing(in_parallel(_refusal, missing, AT_A_TIME)) as outcomes:
        for refusal in outcomes:
            if not refusal:
                return
            refusals.append(refusal)
            if sum(isinstance(each, Unreachable) for each in refusals) >= GIVE_UP_AFTER:
                break
    raise _none_came(str(refusals[0]))


def require_some(fetched: Sequence[Case], of_all: int) -> None:
    """Raise MachineError if most of a job's cases were fetched, and none came, as where a proxy sends its own page."""
    if 2 * len(fetched) > of_all and all(case.problem for case in fetched):
        raise _none_came(str(fetched[0].problem))


def _none_came(first_failure: str) -> MachineError:
    return MachineError(
        f"no model can be downloaded. {first_failure} A proxy (HTTPS_PROXY) must let that host through."
    )


def _refusal(case: Case) -> CaseError | None:
    assert case.remote
    try:
        require_offered(case.remote)
    except CaseError as error:
        return error
    return None
