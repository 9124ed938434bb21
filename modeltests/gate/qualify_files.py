"""The files that `qualify` writes for two builds: a page, a summary for a pull request, and the JSON."""

import json
from dataclasses import replace
from pathlib import Path

from modeltests.common.codec import encode
from modeltests.common.files import write_atomically
from modeltests.reports import markdown
from modeltests.reports.html.pages import page
from modeltests.results.changes import Comparison
from modeltests.results.folder import QUALIFICATION, SUMMARY
from modeltests.results.folder import QUALIFICATION_PAGE as PAGE
from modeltests.results.run import FORMAT
from modeltests.results.verdict import GO


def as_json(comparison: Comparison) -> str:
    """Return the text of qualify.json."""
    return json.dumps({"format": FORMAT, "go": not comparison.exit_code, **encode(comparison)}, indent=1)


def write(comparison: Comparison, folder: Path) -> None:
    """Write the page, the summary and the JSON."""
    verdict = replace(comparison.verdict, headlines=GO)
    write_atomically(
        folder / PAGE, page(PAGE, Path(__file__).with_name("templates"), comparison=comparison, verdict=verdict)
    )
    write_atomically(folder / SUMMARY, markdown.render_comparison(comparison, verdict))
    write_atomically(folder / QUALIFICATION, as_json(comparison).encode())
