"""The dashboard: index.html, runs.html, and a page for each model. It is written a model at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from urllib.parse import quote

from modeltests.common.ci_commands import shell_line
from modeltests.common.codec import digest
from modeltests.common.files import write_atomically
from modeltests.common.text import shown_url
from modeltests.history import charts, sizes
from modeltests.history import text as words
from modeltests.history.records import Posted, Review, Series, Subject
from modeltests.reports.html.pages import page
from modeltests.reports.html.sweeps import MARKS
from modeltests.results.folder import is_ours, refuse_foreign

COMMIT_URL = "https://github.com/microsoft/onnxruntime/commit/{commit}"
_MODELS = "models"
_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class _Latest:
    subject: Subject
    by_device: dict[str, Series]  # each with its last point alone

    @property
    def urgency(self) -> tuple[bool, ...]:
        found = self.by_device.values()
        failing = any(each.kind == "failing" and each.reason is None for series in found for each in series.concerns)
        return failing, *(any(series.standing == word for series in found) for word in ("worse", "undecided"))


def _file(subject: Subject) -> str:
    return f"{_MODELS}/{digest([subject.suite, subject.case])[:12]}.html"


class Dashboard:
    """The writer of the site. Give it each model with `add_model`, then call `write_index`."""

    def __init__(self, folder: Path, runs: Sequence[Posted], commit_url: str) -> None:
        commit_url = shown_url(commit_url)
        refuse_foreign(folder / "index.html", folder / "runs.html")
        (folder / _MODELS).mkdir(parents=True, exist_ok=True)
        self._folder, self._runs, self._written = folder, runs, set[Path]()
        self._order = {run.number: place for place, run in enumerate(runs)}
        self._latest: dict[tuple[str, ...], _Latest] = {}
        self._means = ""  # the page of the geometric means, if there is one
        worded = (words.short, words.target_text, words.stored_variant, words.change_text, words.reasons)
        worded_speeds = (words.levels_text, sizes.speed, sizes.unit)
        self._shared = {
            **{function.__name__: function for function in (*worded, *worded_speeds)},
            "titles": words.TITLES,
            "concern_words": words.CONCERN_WORDS,
            "page_of": _file,
            "commit_url": lambda run: (
                commit_url.replace("{commit}", quote(run.commit, safe="")) if _is_hash(run.commit) else ""
            ),
            "range_url": lambda before, after: _range_url(commit_url, before.commit, after.commit),
        }

    def add_model(self, model: Sequence[Series]) -> None:
        """Write the page of one model, or that of the means."""
        if not model:
            return
        drawn = [
            (
                series,
                charts.latency_chart(series, "../runs.html#r"),
                charts.small_chart(series, "Peak memory, MiB", attrgetter("memory_mib")),
                charts.small_chart(series, "Share of the tolerance used", attrgetter("tolerance_used")),
                charts.small_chart(series, "Error over what rounding explains", attrgetter("rounding_ratio")),
            )
            for series in model
        ]
        path = self._folder / _file(model[0].subject)
        path.write_bytes(self._page("model.html", subject=model[0].subject, drawn=drawn))
        self._written.add(path)
        if model[0].models:
            self._means = _file(model[0].subject)
            return
        for series in sorted(model, key=lambda each: self._order[each.points[-1].run.number]):
            subject = series.subject
            key = (subject.suite, subject.case, subject.branch, subject.target, subject.variant)
            row = self._latest.setdefault(key, _Latest(subject, {}))
            row.by_device[subject.device] = replace(series, points=series.points[-1:])

    def write_index(self, review: Review, flags: Sequence[str]) -> int:
        """Write the index and the list of runs, and return the number of models. `history` needs `flags` to agree."""
        rows = sorted(self._latest.values(), key=attrgetter("urgency"), reverse=True)
        devices = sorted({device for row in rows for device in row.by_device})
        write_atomically(self._folder / "runs.html", self._page("runs.html", runs=self._runs[::-1]))
        top = {"verdict": review.verdict(), "means": self._means, "flags": shell_line(flags), **self._sweeps()}
        index = self._page("index.html", review=review, **top, rows=rows, devices=devices, runs=self._runs)
        write_atomically(self._folder / "index.html", index)
        for path in set(self._folder.glob(f"{_MODELS}/{'[0-9a-f]' * 12}.html")) - self._written:
            if is_ours(path):
                path.unlink()
        return len(self._written) - bool(self._means)

    def _sweeps(self) -> dict[str, object]:
        latest = (series for row in self._latest.values() for series in row.by_device.values())
        sweeps = sizes.latest_sweeps(latest, words.target_text)
        lines = sorted({line for sweep in sweeps for line in sweep.lines})
        return {"sweeps": sweeps, "lines": lines, "marks": MARKS}

    def _page(self, template: str, **values: object) -> bytes:
        return page(template, _TEMPLATES, **values, **self._shared)


def _range_url(commit_url: str, before: str, after: str) -> str:
    """Give the page that lists a range of commits, on a host whose addresses are like GitHub's or GitLab's."""
    site, found, _ = commit_url.partition("/commit/{commit}")
    known = found and site.startswith(("https://", "http://")) and before != after
    return f"{site}/compare/{before}...{after}" if known and _is_hash(before) and _is_hash(after) else ""


def _is_hash(commit: str) -> bool:
    return len(commit) >= 7 and not commit.lower().strip("0123456789abcdef")
