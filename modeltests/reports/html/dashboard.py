"""The dashboard: index.html, runs.html, and a page for each model. It is written a model at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from urllib.parse import quote

from modeltests.common.codec import digest
from modeltests.common.errors import UserError
from modeltests.common.files import write_atomically
from modeltests.reports.findings import TITLES, short
from modeltests.reports.html import charts
from modeltests.reports.html.pages import is_ours, page
from modeltests.results.trends import Finding, Point, Posted, Series, Subject

COMMIT_URL = "https://github.com/microsoft/onnxruntime/commit/{commit}"
_MODELS = "models"


@dataclass(frozen=True)
class _Latest:
    subject: Subject
    by_device: dict[str, Point]


def _file(subject: Subject) -> str:
    return f"{_MODELS}/{digest([subject.suite, subject.case])[:12]}.html"


class Site:
    def __init__(self, folder: Path, runs: Sequence[Posted], commit_url: str) -> None:
        for path in (folder / "index.html", folder / "runs.html"):
            if path.exists() and not is_ours(path):
                raise UserError(f"{path}: modeltests did not write this. Choose another folder with -o.")
        (folder / _MODELS).mkdir(parents=True, exist_ok=True)
        self._folder, self._runs, self._written = folder, runs, set[Path]()
        self._order = {run.number: place for place, run in enumerate(runs)}
        self._latest: dict[tuple[str, ...], _Latest] = {}
        self._shared = {
            "short": short,
            "titles": TITLES,
            "page_of": _file,
            "commit_url": lambda run: (
                commit_url.replace("{commit}", quote(run.commit, safe="")) if _is_hash(run.commit) else ""
            ),
        }

    def add_model(self, model: Sequence[Series]) -> None:
        if not model:
            return
        drawn = [
            (
                series,
                charts.latency_chart(series, "../runs.html#r"),
                charts.small_chart(series, "Peak memory, MiB", attrgetter("memory_mib")),
                charts.small_chart(series, "Share of the tolerance used", attrgetter("tolerance_used")),
            )
            for series in model
        ]
        path = self._folder / _file(model[0].subject)
        path.write_bytes(page("model.html", subject=model[0].subject, drawn=drawn, **self._shared))
        self._written.add(path)
        for series in sorted(model, key=lambda each: self._order[each.points[-1].run.number]):
            subject = series.subject
            key = (subject.suite, subject.case, subject.branch, subject.target, subject.variant)
            self._latest.setdefault(key, _Latest(subject, {})).by_device[subject.device] = series.points[-1]

    def finish(self, findings: Sequence[Finding]) -> int:
        """Returns the number of models."""
        rows = sorted(self._latest.values(), key=lambda row: not any(point.failed for point in row.by_device.values()))
        devices = sorted({device for row in rows for device in row.by_device})
        write_atomically(self._folder / "runs.html", page("runs.html", runs=self._runs[::-1], **self._shared))
        index = page("index.html", findings=findings, rows=rows, devices=devices, runs=self._runs, **self._shared)
        write_atomically(self._folder / "index.html", index)
        for path in set(self._folder.glob(f"{_MODELS}/{'[0-9a-f]' * 12}.html")) - self._written:
            if is_ours(path):
                path.unlink()
        return len(self._written)


def _is_hash(commit: str) -> bool:
    return len(commit) >= 7 and not commit.lower().strip("0123456789abcdef")
