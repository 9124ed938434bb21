"""Get a job's models on the host, so that its container needs no network."""

from modeltests.docker.job import Job, cases_for
from modeltests.suites.case import Case
from modeltests.suites.downloads import reach
from modeltests.suites.suite import Suite


class JobModels:
    """The cases of one job. `building` says that its image has yet to be built."""

    def __init__(self, job: Job, suite: Suite, *, building: bool) -> None:
        self._suite, self._cases = suite, cases_for(job, suite)
        # A single model in an image that exists is most likely a reproduction, whose failed download is its own error.
        checked = (building or len(self._cases) > 1) and "downloads" not in job.image.skipped_checks
        self._checked = suite.downloads if checked else None

    def check(self) -> None:
        """Raise MachineError if this machine cannot download them."""
        if self._checked:
            reach.require_reachable(self._checked, self._cases)

    def fetch(self) -> list[Case]:
        """Return the cases with their files, unless the container streams them."""
        if self._suite.downloads and self._suite.downloads.streaming:
            return self._cases
        missing = {case.id for case in self._checked.missing(self._cases)} if self._checked else set()
        cases = self._suite.obtain(self._cases)
        reach.require_some([case for case in cases if case.id in missing], len(cases))
        return cases
