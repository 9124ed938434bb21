"""The files that `qualify` writes for two models: a page, a summary for a pull request, and the JSON."""

import json
from pathlib import Path

from modeltests.common.codec import encode
from modeltests.common.files import write_atomically
from modeltests.model_pair import text as candidate
from modeltests.model_pair.records import ModelQualification
from modeltests.model_pair.repair import text as repairs
from modeltests.reports import markdown
from modeltests.reports.html.pages import page
from modeltests.results.folder import QUALIFICATION, SUMMARY
from modeltests.results.folder import QUALIFICATION_PAGE as PAGE
from modeltests.results.run import FORMAT


def models_as_json(found: ModelQualification) -> str:
    """Return the text of qualify.json for two models."""
    verdict = {"format": FORMAT, "go": found.go, "exit_code": found.exit_code}
    return json.dumps(verdict | encode(found), indent=1, allow_nan=False)


def write_models(found: ModelQualification, folder: Path) -> None:
    """Write the page, the summary and the JSON for two models."""
    lines = candidate.problems(found) + candidate.notes(found) + candidate.sides(found)
    html = page(
        PAGE,
        Path(__file__).with_name("templates"),
        found=found,
        words=candidate,
        repairs=repairs,
        verdict=found.verdict,
    )
    write_atomically(folder / PAGE, html)
    summary = markdown.render_tables(found.verdict, lines, candidate.tables(found), candidate.next_steps(found))
    write_atomically(folder / SUMMARY, summary)
    write_atomically(folder / QUALIFICATION, models_as_json(found).encode())
