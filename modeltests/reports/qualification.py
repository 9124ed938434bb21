"""The files that `qualify` writes beside its two runs: a page, a summary for a pull request, and the JSON."""

import json
from pathlib import Path

from modeltests.common.codec import encode
from modeltests.common.errors import ExitCode
from modeltests.common.files import write_atomically
from modeltests.reports import markdown
from modeltests.reports.changes import GO, headline
from modeltests.reports.html.pages import page
from modeltests.results.changes import Comparison
from modeltests.results.folder import QUALIFICATION, SUMMARY, ResultFolder, refuse_foreign
from modeltests.results.records import FORMAT

PAGE = "qualify.html"


def clear(folder: Path) -> None:
    """Delete an earlier verdict, a run's too, so that it cannot pass for this one. Refuse another tool's file."""
    paths = [folder / name for name in (QUALIFICATION, SUMMARY, PAGE)]
    refuse_foreign(*paths)
    for path in paths:
        path.unlink(missing_ok=True)
    ResultFolder(folder).withdraw_verdict()


def as_json(comparison: Comparison) -> str:
    """Return the text of qualify.json."""
    return json.dumps({"format": FORMAT, "go": not comparison.exit_code, **encode(comparison)}, indent=1)


def write(comparison: Comparison, folder: Path) -> None:
    """Write the page, the summary and the JSON."""
    words, tally = headline(comparison, GO)
    undecided = comparison.tally.undecided and comparison.exit_code is not ExitCode.FAILED
    tone = "warn" if undecided else "bad" if comparison.exit_code else "good"
    write_atomically(folder / PAGE, page(PAGE, comparison=comparison, headline=words, tally=tally, tone=tone))
    write_atomically(folder / SUMMARY, markdown.render_comparison(comparison, GO))
    write_atomically(folder / QUALIFICATION, as_json(comparison).encode())
