"""What a run prints when it ends: a table of models by targets, the timings, the failures and the verdict."""

import os
import re
import sys
import textwrap
from pathlib import Path

from modeltests.reports import changes, speed
from modeltests.reports.wording import (
    UNUSED,
    describe,
    details,
    draws,
    kept_in_fp32,
    output_notes,
    paragraphs,
    table,
    unused_files,
)
from modeltests.results.records import Covered, Result, Status
from modeltests.results.run import Run, needs_attention, weak_checks

_MOST_ROWS = 60  # beyond this, rows with nothing but passes are left to results.json
_FOOTNOTES = {
    "independent": ("*", "checked against an answer that was computed independently of ONNX Runtime"),
    "original": ("**", "checked against its original model"),
    "cpu": ("***", "checked only against the CPU provider with graph optimisation off"),
}
_COLOURS = {"good": 32, "warn": 33, "bad": 31}  # a terminal's green, amber and red


def show(run: Run, folder: Path) -> None:
    """Print the text. On a terminal, the headline has its verdict's colour, and an unchecked result is amber."""
    text = render(run, folder)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        verdict, (text, _, line) = run.verdict, text.rpartition("\n")
        text = re.sub(r"\bUNCHECKED\b", lambda found: _coloured(found[0], "warn"), text)
        text += "\n" + line.replace(verdict.headline, _coloured(verdict.headline, verdict.outcome.tone), 1)
    print(text)


def _coloured(text: str, tone: str) -> str:
    return f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m"


def render(run: Run, folder: Path) -> str:
    """Return the text for a run whose results are in `folder`."""
    return paragraphs(
        "\n".join(dict.fromkeys(map(describe, run.environments.values()))),
        _matrix(run),
        *speed.sections(run.named()),
        "\n".join(
            dict.fromkeys(note for result in run.results if not needs_attention(result) for note in _notes(result))
        ),
        *(_failure(result, folder) for result in run.results if needs_attention(result)),
        changes.details(run.baseline) if run.baseline else "",
        "\n  ".join([UNUSED, *unused_files(run)]) if run.run.unused else "",
        f"Results are in {folder}\n{run.verdict.line}",
    )


def _matrix(run: Run) -> str:
    targets, rows = run.targets, run.by_model()
    shown = {
        name: row
        for name, row in rows.items()
        if len(rows) <= _MOST_ROWS or any(result.status is not Status.PASS for result in row.values())
    }
    body = [[name, *(_cell(row.get(target)) for target in targets)] for name, row in shown.items()]
    lines = [table([["model", *targets], *body])] if body else []
    if len(shown) < len(rows):
        lines.append(f"{len(rows) - len(shown)} models that passed on every target are not shown.")
    used = {result.reference for row in shown.values() for result in row.values()}
    lines += [
        f"{mark} no stored outputs: {text}" for reference, (mark, text) in _FOOTNOTES.items() if reference in used
    ]
    return "\n".join(lines)


def _cell(result: Result | None) -> str:
    if result is None:
        return "-"
    status = result.status.value.upper() if needs_attention(result) else result.status.value
    return status + (_FOOTNOTES[result.reference][0] if result.reference in _FOOTNOTES else "")


def _notes(result: Result) -> list[str]:
    pair = f"{result.label} on {result.target}"
    notes = [f"{result.status.value}: {pair}: {result.message}"] if result.message else []
    notes += [f"drawn: {result.label}: {line}" for line in draws(result)]
    if result.stepped:
        notes.append(f"stepped: {pair}: {result.stepped}")
    if result.covered and not result.covered.is_whole:
        notes.append(f"note: {result.label}: {result.covered}")
    elif result.nodes and result.nodes.second_opinions < result.nodes.checked:
        notes.append(f"note: {pair}: {Covered(result.nodes.second_opinions, result.nodes.checked)}")
    notes += [f"note: {pair}: {line}" for line in kept_in_fp32(result, 1)]
    notes += [f"warning: {pair}: {warning}" for warning in result.warnings]
    notes += [f"note: {pair}: {line}" for line in output_notes(result)]
    if weak := dict.fromkeys(check.name for check in weak_checks(result)):
        notes.append(f"weak: {pair}: a wrong answer could pass too for {', '.join(weak)}")
    return notes


def _failure(result: Result, folder: Path) -> str:
    text = details(result) + (f"\nlog: {folder / result.log}" if result.log else "")
    return f"{result.status.value.upper()}: {result.label} on {result.target}\n{textwrap.indent(text, '  ')}"
