"""report.html: the verdict, a matrix of models by targets, each failure in depth, and the charts."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from modeltests.common.codec import encode
from modeltests.reports.html.pages import page
from modeltests.reports.html.sweeps import MARKS, sweeps
from modeltests.reports.proof import has_proof, proof_of
from modeltests.reports.speed import TIE, SpeedUp, in_a_users_terms, speed_up, why_unlike
from modeltests.reports.wording import UNUSED, describe, kept_in_fp32, output_notes, unused_files
from modeltests.results import noise
from modeltests.results.records import HISTOGRAM_EDGES, Result, Status, Timing
from modeltests.results.run import Run, severity, weak_checks, without_secrets

_LOG_BYTES = (400, 6000)  # of each log's end, at least and at most
_ALL_LOGS_BYTES = 2 * 10**6
_MOST_CHARTED = 100  # models


@dataclass
class TimingRow:
    """One target's timing of a model: how far it can be trusted, and what it is compared with."""

    target: str
    timing: Timing
    felt: str = ""  # a decoder's phase, in its users' terms
    against: str = ""  # the first earlier target that was timed alike
    speed_ups: dict[str, SpeedUp] = field(default_factory=dict)  # against each target that was timed alike
    unlike: dict[str, str] = field(default_factory=dict)  # why it is not compared with each of the others

    @property
    def left_out(self) -> str:
        """Why no other target is compared with it."""
        return "" if self.speed_ups else next(iter(self.unlike.values()), "")

    @property
    def fastest(self) -> str:
        """Its name, if it is the fastest of those that were timed alike, with any that is too close to call."""
        # Of two with equal medians, the name that sorts first speaks for both.
        if not self.speed_ups or any(
            (each.value, target) < (1, self.target) for target, each in self.speed_ups.items()
        ):
            return ""
        ties = [target for target, each in self.speed_ups.items() if each.tie]
        among = f" of {', '.join(self.speed_ups)} and {self.target}" if self.unlike else ""
        return f"Fastest{among}: {self.target}" + (f", or {' or '.join(ties)} ({TIE})" if ties else "")

    @property
    def spread(self) -> float:
        return noise.spread_of([self.timing])

    @property
    def disturbance(self) -> float:
        """The largest share by which disturbances could have slowed it."""
        return noise.disturbance_factor(self.timing) - 1


def _timing_rows(results: Sequence[Result]) -> list[TimingRow]:
    """Compare each timed result with every other that was timed alike."""
    timed = [(result, TimingRow(result.target, result.timing)) for result in results if result.timing]
    for index, (result, row) in enumerate(timed):
        row.felt = in_a_users_terms(result) if result.phase else ""
        for other, base in [*timed[:index], *timed[index + 1 :]]:
            if why := why_unlike(result, other):
                row.unlike[base.target] = why
            else:
                row.speed_ups[base.target] = speed_up(row.timing, base.timing)
        row.against = next((base.target for _, base in timed[:index] if base.target in row.speed_ups), "")
    return [row for _, row in timed]


@dataclass
class Row:
    """One model's row of the matrix."""

    name: str
    cells: dict[str, tuple[str, Result]] = field(default_factory=dict)  # by target, each with its anchor

    @property
    def results(self) -> list[Result]:
        return [result for _, result in self.cells.values()]

    @property
    def rank(self) -> tuple[bool, ...]:
        return max((*severity(result), result.status is not Status.PASS) for result in self.results)

    @property
    def slowest(self) -> float:
        return max((result.timing.latency_ms.median for result in self.results if result.timing), default=0.0)

    @property
    def timing_rows(self) -> list[TimingRow]:
        return _timing_rows(self.results)


def render(run: Run, folder: Path) -> bytes:
    """Return the page. The logs of failures are read from `folder`."""
    by_name: dict[str, Row] = {}
    for anchor, (name, result) in zip(anchors(run), run.named(), strict=True):
        by_name.setdefault(name, Row(name)).cells[result.target] = (anchor, result)
    rows = sorted(by_name.values(), key=lambda row: row.rank, reverse=True)
    cells = [(anchor, row.name, result) for row in rows for anchor, result in row.cells.values()]
    failures = [(anchor, name, result) for anchor, name, result in cells if result.failed]
    log_bytes = max(_LOG_BYTES[0], min(_LOG_BYTES[1], _ALL_LOGS_BYTES // max(1, len(failures))))
    timed = sorted((row for row in rows if row.slowest), key=lambda row: -row.slowest)
    placed = [row for row in rows if any(result.fell_back for result in row.results)]
    swept = sweeps(run.named())
    counts = Counter(result.status for result in run.results)
    return page(
        "report.html",
        run=run,
        verdict=run.verdict,
        counts={status.value: counts[status] for status in Status if counts[status]},
        machines={describe(environment): environment for environment in run.environments.values()},
        targets=run.targets,
        rows=rows,
        failures=failures,
        failure_statuses=sorted({result.status.value for _, _, result in failures}),
        causes=sorted({kind for _, _, result in failures for kind in _causes(result)}),
        causes_of=_causes,
        remarks=[(anchor, name, result) for anchor, name, result in cells if _remarks(result)],
        remarks_of=_remarks,
        proven=[
            (anchor if result.status is Status.PASS else "", name, result, proof_of(result))
            for anchor, name, result in cells
            if has_proof(result)
        ],
        proof_of=proof_of,
        unused=unused_files(run, None),
        unused_heading=UNUSED,
        log_of=lambda result: _log_end(folder, result, log_bytes),
        edges=HISTOGRAM_EDGES,
        timed=timed[:_MOST_CHARTED],
        swept=swept[:_MOST_CHARTED],
        marks=MARKS,
        placed=placed[:_MOST_CHARTED],
        any_placement=any(result.placement for result in run.results),
        unplaced=[f"{name} on {each.target}" for _, name, each in cells if not (each.placement or each.only_times)],
        left_out={"timed": len(timed[_MOST_CHARTED:]), "placed": len(placed[_MOST_CHARTED:])},
        unswept=len(swept[_MOST_CHARTED:]),
        facts_of=lambda environment: encode(without_secrets(environment)) | {"plugin": str(environment.plugin or "")},
    )


def anchors(run: Run) -> list[str]:
    """Name each result's place on the page CASE@TARGET, so that a link holds for the next run too.

    The suite comes first only where two suites share a case.
    """
    labelled = list(zip(run.labels(), run.results, strict=True))
    counts = Counter((label, result.target) for label, result in labelled)
    found = []
    for label, result in labelled:
        parts = [result.suite, label] if counts[label, result.target] > 1 else [label]
        found.append("@".join(quote(part, "/=,", errors="backslashreplace") for part in [*parts, result.target]))
    return found


def _causes(result: Result) -> list[str]:
    """List the kinds of cause by which a failure is filtered, each as one word."""
    return [cause.kind.replace(" ", "-") for cause in result.causes] or ["unknown"]


def _remarks(result: Result) -> list[str]:
    if result.failed:
        return []
    weak = dict.fromkeys(check.name for check in weak_checks(result))
    return [
        *filter(None, [result.message, *result.warnings]),
        *kept_in_fp32(result),
        *output_notes(result),
        *([f"weak: a wrong answer could pass too for output {', '.join(weak)}"] if weak else []),
    ]


def _log_end(folder: Path, result: Result, size: int) -> str:
    """Read the end of what the runtime printed, after a log's first blank line. No path may lead out of the folder."""
    path = folder / (result.log or "")
    with suppress(OSError):
        if result.log and path.resolve().is_relative_to(folder.resolve()):
            with path.open("rb") as file:
                start = file.seek(max(0, os.fstat(file.fileno()).st_size - size))
                text = file.read().decode(errors="replace")
            if start:
                return f"...{text}".strip()
            return text.split("\n\n", maxsplit=1)[-1].strip()
    return ""
