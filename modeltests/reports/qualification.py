"""The files that `qualify` writes beside its two runs: a page, a summary for a pull request, and the JSON."""

import json
from pathlib import Path

from modeltests.common.codec import encode
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.files import write_atomically
from modeltests.reports import markdown
from modeltests.reports.changes import GO, headline
from modeltests.reports.html.pages import is_ours, page
from modeltests.results.changes import Comparison
from modeltests.results.folder import SUMMARY
from modeltests.results.records import FORMAT

PAGE, RECORD = "qualify.html", "qualify.json"


def clear(folder: Path) -> None:
    """Delete an earlier verdict, which must not outlive a run that is cut short. Another tool's file is refused."""
    for name, ours in ((PAGE, is_ours), (SUMMARY, markdown.is_ours), (RECORD, _is_our_record)):
        if (folder / name).exists() and not ours(folder / name):
            raise UserError(f"{folder / name}: modeltests did not write this. Choose another folder with -o.")
    for name in (RECORD, SUMMARY, PAGE):
        (folder / name).unlink(missing_ok=True)


def _is_our_record(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"go":' in file.read(100)


def as_json(comparison: Comparison) -> str:
    return json.dumps({"format": FORMAT, "go": not comparison.exit_code, **encode(comparison)}, indent=1)


def write(comparison: Comparison, folder: Path) -> None:
    words, tally = headline(comparison, GO)
    undecided = comparison.tally.undecided and comparison.exit_code is not ExitCode.FAILED
    tone = "warn" if undecided else "bad" if comparison.exit_code else "good"
    write_atomically(folder / PAGE, page(PAGE, comparison=comparison, headline=words, tally=tally, tone=tone))
    write_atomically(folder / SUMMARY, markdown.render_comparison(comparison, GO))
    write_atomically(folder / RECORD, as_json(comparison).encode())
