"""One case: a result for each of its pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from modeltests.common.errors import CaseError
from modeltests.results.records import Status
from modeltests.runner.executor import Executor, Job, placed
from modeltests.runner.fingerprints import Content, content_if_small, content_of
from modeltests.runner.outcomes import Finished, ResumeCache, blank_result, concluded
from modeltests.runner.plan import Pair, key_of
from modeltests.runner.processes.locks import DeviceLock
from modeltests.runner.settings import Settings


@dataclass(frozen=True)
class CaseRunner:
    settings: Settings
    earlier: ResumeCache
    lock: DeviceLock
    _small: dict[tuple[str, str], Content] = field(default_factory=dict)

    def size_up(self, pairs: list[Pair]) -> int:
        """In bytes. A small case is hashed too, which costs a third of what it would among the running threads."""
        case = pairs[0].case
        if case.fp16 or not any(map(self._runs, pairs)) or not (content := content_if_small(case)):
            return case.size() or 0
        self._small[key_of(pairs)] = content
        return content.size

    def needs_files(self, pairs: list[Pair]) -> bool:
        """A download is spared where each pair is skipped, or has a result that holds and is not timed again."""
        running = [pair for pair in pairs if self._runs(pair)]
        may_be_timed_again = self.settings.baseline and self.settings.timed
        if not (pairs[0].case.pinned and self.earlier) or self.settings.batch_sizes or may_be_timed_again:
            return bool(running)
        try:
            blanks = ((pair, blank_result(pair, self._content(pair).hash, self.settings)) for pair in running)
            return not all(self.earlier.holding(pair, blank) for pair, blank in blanks)
        except CaseError:
            return True

    def run(self, pairs: list[Pair], station: Executor) -> Iterator[Finished]:
        """The station gets only those that have to be run."""
        jobs: list[Job] = []
        contents = {False: small} if (small := self._small.pop(key_of(pairs), None)) else {}
        for pair in (placed(pair, station) for pair in pairs):
            if not self._runs(pair):
                yield self.without_running(pair, Status.SKIPPED, pair.decision.reason)
                continue
            try:
                if (own_fp16 := pair.fp16_case is not None) not in contents:
                    contents[own_fp16] = self._content(pair)
            except CaseError as error:
                yield self.without_running(pair, Status.ERROR, str(error))
                continue
            blank = blank_result(pair, contents[own_fp16].hash, self.settings)
            if earlier := self.earlier.holding(pair, blank):
                yield Finished(pair, earlier, reused=True)
            else:
                jobs.append((pair, blank))
        if jobs:
            yield from station.run(jobs, max(content.size for content in contents.values()))

    def without_running(self, pair: Pair, status: Status, message: str) -> Finished:
        return Finished(pair, concluded(pair, blank_result(pair, "", self.settings), status, message, ran=False))

    def _runs(self, pair: Pair) -> bool:
        return pair.decision.action != "skip" or self.settings.run_skipped

    def _content(self, pair: Pair) -> Content:
        return content_of(pair.case, pair.fp16_case, self.lock.shared)
