import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from modeltests.common.codec import encode
from modeltests.common.errors import UserError
from modeltests.debug.bisect import workflow as bisect
from modeltests.results import journal
from modeltests.results.folder import ResultFolder
from modeltests.results.merge import merge
from modeltests.suites.discovery import case_data
from tests.support import models
from tests.support.command import ROOT

SAMPLE = ResultFolder(Path(__file__).parents[1] / "samples/result-1")
SCHEMA = json.loads((ROOT / "modeltests/results/results.schema.json").read_text())


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def closed(schema):
    """The schema, refusing any key that it does not describe."""
    if isinstance(schema, dict):
        extra = {"additionalProperties": False} if "properties" in schema else {}
        return {key: closed(value) for key, value in schema.items()} | extra
    return schema


def test_format_1_opens_whole():
    stored = json.loads((SAMPLE.path / "results.json").read_text())
    jsonschema.validate(stored, SCHEMA)
    assert holds({"format": 1, **encode(SAMPLE.read())}, stored)
    assert list(journal.read(SAMPLE.journal).values()) == SAMPLE.read().results


def test_a_stored_comparison_opens_whole_and_gets_its_three_counts():
    folder = ResultFolder(SAMPLE.path.with_name("baseline-1"))
    assert holds({"format": 1, **encode(run := folder.read())}, json.loads((folder.path / "results.json").read_text()))
    assert (run.exit_code, encode(run.baseline.tally)) == (1, {"worse": 1, "not_worse": 1, "undecided": 1})


def test_stored_shards_open_whole_and_merge():
    parts = {folder: ResultFolder(folder).read() for folder in sorted(SAMPLE.path.with_name("shards-1").iterdir())}
    for folder, part in parts.items():
        assert holds({"format": 1, **encode(part)}, json.loads((folder / "results.json").read_text()))
    merged, _ = merge(parts)
    assert [(each.machine, each.status.value) for each in merged.results] == [
        ("agent-1", "pass"),
        ("agent-2", "mismatch"),
    ]


def test_the_schema_describes_all_that_a_run_writes(cli, suite):
    models.good(suite / "good")
    models.write_case(suite / "nan", models.DOUBLE, ([models.X], [models.X * float("nan")]))
    rules = models.write_rules(cli.home / "rules.json", {"atol": 0.1})
    done = cli("run", suite, "-e", "cpu", "-t", 3, "--tolerances", rules)
    assert done.statuses == {"good": "pass", "nan": "mismatch"}
    jsonschema.validate(done.data, closed(SCHEMA))


def test_a_line_that_was_cut_off_costs_only_itself(tmp_path):
    run = SAMPLE.read()
    first, second, *_ = run.results
    journal.append(tmp_path / "journal", first, run.environments[first.environment])
    with (tmp_path / "journal").open("ab") as file:
        file.write(b'{"format": 1, "result": {"sui')
    journal.append(tmp_path / "journal", second, run.environments[second.environment])
    assert list(journal.read(tmp_path / "journal").values()) == [first, second]


def test_a_newer_format_is_refused(tmp_path):
    folder = ResultFolder(tmp_path)
    for name in ("results.json", "journal.jsonl"):
        (tmp_path / name).write_text('{"format": 2}')
    for read in (folder.read, lambda: journal.read(folder.journal)):
        with pytest.raises(UserError, match="too new"):
            read()


def test_a_bisection_of_format_1_opens_whole():
    sample = SAMPLE.path.with_name("bisect-1.json")
    stored = json.loads(sample.read_text())
    assert holds(encode(bisect._earlier(sample, stored["question"])), stored)


def test_a_recording_of_format_1_still_stands_in_for_its_inputs(tmp_path):
    for name in ("test_data_set_0", "test_data_set_1"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "input_0.pb").write_bytes(b"an input")
    (tmp_path / "test_data_set_1/output_0.pb").write_bytes(b"an output")
    shutil.copy(SAMPLE.path.with_name("recorded-1.json"), tmp_path / "test_data_set_1/recorded.json")
    data_sets = tuple(sorted(tmp_path.iterdir()))
    assert case_data._without_superseded(data_sets, tmp_path / "model.onnx") == data_sets[1:]
