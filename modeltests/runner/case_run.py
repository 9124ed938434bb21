"""One case: a result for each of its pairs."""

from collections.abc import Iterator

from modeltests.common.errors import CaseError
from modeltests.results.records import Status
from modeltests.runner.fingerprints import content_hash
from modeltests.runner.pair_run import Finished, PairRun, Resources
from modeltests.runner.plan import Pair
from modeltests.runner.references import References


def needs_files(pairs: list[Pair], resources: Resources) -> bool:
    """A download is spared where every pair is skipped, or has a result that still holds."""
    running = [pair for pair in pairs if pair.decision.action != "skip" or resources.settings.run_skipped]
    if not (pairs[0].case.pinned and resources.earlier) or resources.settings.batch_sizes:
        return bool(running)
    try:
        return not all(PairRun(pair, content_hash(pair), resources).reusable() for pair in running)
    except CaseError:
        return True


def run_case(pairs: list[Pair], resources: Resources) -> Iterator[Finished]:
    with References(resources.references) as references:
        for pair in pairs:
            if pair.decision.action == "skip" and not resources.settings.run_skipped:
                yield PairRun(pair, "", resources).finish(Status.SKIPPED, pair.decision.reason)
                continue
            try:
                with resources.gate.shared():
                    job = PairRun(pair, content_hash(pair), resources)
            except CaseError as error:
                yield PairRun(pair, "", resources).finish(Status.ERROR, str(error), ran=False)
                continue
            yield Finished(pair, earlier, reused=True) if (earlier := job.reusable()) else job.run(references)
