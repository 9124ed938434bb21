import copy
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from modeltests.common.codec import Malformed, decode
from modeltests.common.errors import UserError
from modeltests.reports import console
from modeltests.results import journal
from modeltests.results.folder import ResultFolder
from modeltests.runner.output import REPORTS

SAMPLE = Path(__file__).parents[1] / "samples/result-1"


@dataclass
class Part:
    name: str
    sizes: tuple[int, ...] = ()
    pair: tuple[str, float] | None = None
    either: int | str = 0
    side: Literal["base", "new"] = "new"


def test_what_fits_is_rebuilt():
    data = {"name": "a", "sizes": [1, 2.0], "pair": ["b", 1], "either": "c", "unknown": []}
    assert decode(Part, data) == Part("a", (1, 2), ("b", 1), "c")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": None}, "name should be text, and is null"),
        ({"sizes": "12"}, "sizes should be a list"),
        ({"sizes": [1, True]}, "sizes[1] should be a whole number"),
        ({"sizes": [1.5]}, "sizes[0] should be a whole number"),
        ({"pair": ["b"]}, "pair should be a list of 2"),
        ({"side": "old"}, "side should be one of base, new"),
    ],
)
def test_what_does_not_fit_is_named(change, words):
    with pytest.raises(Malformed) as caught:
        decode(dict[str, list[Part]], {"parts": [{"name": "a"}, {"name": "b"} | change]})
    assert f"parts[1].{words}" in str(caught.value)


def test_a_missing_field_is_named():
    with pytest.raises(Malformed, match="lacks name"):
        decode(Part, {})


def places(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


@pytest.mark.parametrize("wrong", [None, "text", 7, [[]], {"a": {}}, float("nan")], ids=repr)
def test_results_with_any_field_replaced_are_refused_or_can_be_reported(tmp_path, wrong):
    whole, folder, refused = json.loads((SAMPLE / "results.json").read_text()), ResultFolder(tmp_path), 0
    whole["results"][0]["variant"] = {"batch": 2, "options": {"a": "b"}}
    for path in {tuple(key for key in each if isinstance(key, str)): each for each in places(whole)}.values():
        holder = data = copy.deepcopy(whole)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = wrong
        (tmp_path / "results.json").write_text(json.dumps(data))
        try:
            run = folder.read()
        except UserError as error:
            refused += 1
            assert "results.json" in str(error)
        else:
            reports = [render(run, tmp_path) for render in REPORTS.values()]
            assert console.render(run, tmp_path) and any(reports)
    assert refused > 20


def test_a_journal_line_with_a_field_of_the_wrong_type_is_made_again(tmp_path):
    path = Path(shutil.copy(SAMPLE / "journal.jsonl", tmp_path))
    first, *rest = map(json.loads, path.read_text().splitlines())
    first["result"]["duration_s"] = "long"
    path.write_text("\n".join([*map(json.dumps, [first, *rest]), "[" * 100_000]))
    assert len(journal.read(path)) == len(journal.read(SAMPLE / "journal.jsonl")) - 1
