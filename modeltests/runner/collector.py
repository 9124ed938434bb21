"""Take in a run's results as they finish: the journal, the evidence of failures, and the progress."""

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace

from modeltests.builds.variables import scrubbed
from modeltests.common.activity import progress_bar
from modeltests.common.ci_commands import shell_line
from modeltests.common.text import printable, without_credentials
from modeltests.options.settings import RERUN_VARIABLE, Settings
from modeltests.reports.wording import details
from modeltests.results import journal
from modeltests.results.evidence import Evidence
from modeltests.results.folder import ResultFolder
from modeltests.results.records import PHASES, Result
from modeltests.results.run import needs_attention
from modeltests.runner.machine import Setup
from modeltests.runner.outcomes import Finished
from modeltests.runner.plan import Pair
from modeltests.runner.scheduler import LastUse, Scheduler
from modeltests.suites.suite import Suite

log = logging.getLogger(__name__)

Command = Callable[[str], list[str]]  # gives the start of a command line that runs a suite again


class Collector:
    """Keeps the results of one run."""

    def __init__(self, settings: Settings, folder: ResultFolder, command: Command, *, quiet: bool) -> None:
        self._settings, self._folder, self._command, self._quiet = settings, folder, command, quiet
        self._evidence: Evidence | None = None  # until the first new result
        self._results: list[Result] = []
        self.pairs: dict[str, Pair] = {}  # by the key of their result
        self.reused = 0

    def collect(self, scheduler: Scheduler, before_deleting: LastUse | None) -> None:
        """Run the scheduler, and keep and show each result as it comes."""

        def record(batch: Sequence[Finished]) -> None:
            new, lines = [], []
            try:
                for finished in batch:
                    result = self._keep(finished)
                    if not finished.reused:
                        new.append((result, finished.pair.setup.environment))
                        lines.append((len(self._results), f"{result.label} on {result.target}: {result.status.value}"))
            finally:
                if new:
                    journal.extend(self._folder.journal, new)
            if bar is not None:
                bar.total = scheduler.planned
                bar.set_postfix_str(printable(lines[-1][1]) if lines else "", refresh=False)
                bar.update(len(batch))
            elif lines and not self._quiet:
                log.info("%s", "\n".join(f"[{number}/{scheduler.planned}] {text}" for number, text in lines))

        with progress_bar(scheduler.planned, "result", shown=not self._quiet) as bar:
            scheduler.run(record, before_deleting)

    def in_order(self, suites: Sequence[Suite], setups: Sequence[Setup]) -> list[Result]:
        """Return the results in the order of the plan, whichever finished first."""
        listed = ((suite.spec, case.id) for suite in suites for case in suite.cases)
        cases = {name: position for position, name in enumerate(listed)}
        targets, batches = [setup.target.name for setup in setups], [None, *self._settings.batch_sizes]

        def position(each: Result) -> tuple[object, ...]:
            pair = self.pairs[each.key]
            gpu = pair.setup.environment.gpu or ""
            return (
                cases[pair.spec, each.case],
                batches.index(pair.batch),
                sorted(pair.draws.dims.items()),
                pair.concurrency or 0,
                pair.data_set_place,
                (None, *PHASES).index(pair.phase),
                targets.index(each.target),
                gpu,
            )

        return sorted(self._results, key=position)

    def _keep(self, finished: Finished) -> Result:
        pair, result = finished.pair, finished.result
        if pair.case.former_id:
            result = result.updated(former_case=pair.case.former_id)
        if needs_attention(result):
            variant = result.variant | {"dims": pair.draws.dims}
            alone = self._settings.narrowed(result.case, pair.setup.target, variant, result.frozen_rules)
            if RERUN_VARIABLE in os.environ:  # the host names these
                alone = replace(alone, cache=None, mirror=None)
            command = [*self._command(pair.spec), "--no-config", *alone.arguments()]
            result = result.updated(reproduce=shell_line(map(without_credentials, command)))
        if not finished.reused:
            result = self._with_evidence(result, finished)
        self.pairs[result.key] = pair
        self._results.append(result if result.source == pair.spec else result.updated(source=pair.spec))
        self.reused += finished.reused
        return result

    def _with_evidence(self, result: Result, finished: Finished) -> Result:
        if not self._evidence:
            if not self._settings.resume:
                self._folder.withdraw_records()
            self._evidence = Evidence(self._folder.path, self._settings.keep_outputs_bytes)
        if self._settings.resume:
            self._evidence.forget(result)
        if result.message or result.warnings:  # these may quote the runtime
            result = result.updated(message=scrubbed(result.message), warnings=list(map(scrubbed, result.warnings)))
        if needs_attention(result):
            result = result.updated(evidence=self._evidence.keep(result, finished.outputs))
            text = f"{details(result)}\n\n{scrubbed(finished.log)}"
            result = result.updated(log=self._evidence.write_log(result, text))
        if finished.outputs:
            shutil.rmtree(finished.outputs)
        return result
