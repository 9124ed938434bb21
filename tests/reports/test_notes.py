"""Notes about outputs stay short, however many outputs a model has."""

from dataclasses import replace
from pathlib import Path

from modeltests.reports import console, wording
from modeltests.results.records import OutputCheck
from tests.support import runs


def test_a_note_that_many_outputs_share_is_one_line():
    notes = {f"present.{n}": "its bound is wide" for n in range(60)} | {"boxes": "no known layout", "logits": ""}
    outputs = [
        OutputCheck(data_set, name, 0, 0, 0, 1, 0, 0, False, note=note)
        for data_set in ("first", "second")
        for name, note in notes.items()
    ]
    result = replace(runs.result("decoder"), outputs=outputs)
    for text in (console.render(runs.run(result), Path()), wording.details(result)):
        wide, other = (line for line in text.splitlines() if line.startswith("note: "))
        assert wide.endswith(": present.0, present.1, present.2 and 57 more: its bound is wide")
        assert other.endswith(": boxes: no known layout")
