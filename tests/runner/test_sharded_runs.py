"""--shard and `merge`."""

import json
import shutil

import junitparser
import pytest

from tests.support import models
from tests.support.command import read_results
from tests.support.fake_gpu import FakeGpu
from tests.support.kills import write_suite


def judged(done):
    keys = ("case", "target", "status", "message", "outputs", "log", "fingerprint")
    return [[result[key] for key in keys] for result in done.data["results"]]


def edit(folder, change):
    change(data := read_results(folder))
    (folder / "results.json").write_text(json.dumps(data))


def test_sharded_isolated_and_plain_runs_agree(cli, suite):
    plain = cli.validate(write_suite(suite, 16), "--jobs", 1)
    verdicts, files = judged(plain), sorted(cli.folder.rglob("*"))
    assert {each[2] for each in verdicts} == {"pass", "mismatch", "error"}
    assert judged(cli.validate(suite, "--isolate")) == judged(cli.validate(suite, "--jobs", 4)) == verdicts

    edit(cli.folder, lambda data: data["results"][4].update(duration_s=1000))
    for index in "123":
        cli.validate(
            suite, "--shard", f"{index}/3", "--durations", "result", "-o", index, env={"MODELTESTS_MACHINE": index}
        )
    assert [result["case"] for result in read_results(cli.home / "1")["results"]] == ["case-4"]
    merged = cli("merge", "3", "1", "2", "-o", "result")
    assert (merged.code, judged(merged), sorted(cli.folder.rglob("*"))) == (1, verdicts, files)
    assert merged.result("case-4")["machine"] == "1" and merged.data["run"]["narrowed"] is False
    assert cli.validate(suite, "--resume").data["run"]["reused"] == 16


def test_merge_refuses_whatever_would_hide_a_gap(cli, suite):
    for name in "abc":
        models.good(suite / name)
    runs = {"1": ["1/2"], "2": ["2/2"], "of-3": ["2/3"], "filtered": ["2/2", "-k", "[ab]"], "whole": ["1/1"]}
    runs["lenient"] = ["2/2", "--atol", 100]
    for name, flags in runs.items():
        cli.validate(suite, "-o", name, "--shard", *flags)
    changes = {
        "copy": lambda data: None,
        "unfinished": lambda data: data["run"].update(complete=False),
        "short": lambda data: data["results"].clear(),
        "stale": lambda data: [each.update(onnxruntime_build="older") for each in data["environments"].values()],
    }
    for name, change in changes.items():
        edit(shutil.copytree(cli.home / "2", cli.home / name), change)
    assert cli("merge", "1", "2", "-o", "result").code == 0
    assert "shard 1/2 only" in (cli.home / "1/summary.md").read_text()
    assert cli.validate(suite, "--shard", "1/2", "--durations", "result").code == 2
    before = (cli.folder / "results.json").read_bytes()
    refused = {
        "1": "shard 2/2 of this run is missing",
        "1 2 2": "given twice",
        "1 2 copy": "both hold shard 2/2",
        "1 of-3": "of another split",
        "1 lenient": "of another split",
        "1 filtered": "of another split",
        "1 2 whole": "both hold a on cpu",
        "1 unfinished": "incomplete",
        "1 short": "0 of 1 results",
        "1 stale": "the same build",
        "1 2 nowhere": "cannot be read as results",
        "1 result": "would replace it",
    }
    for folders, words in refused.items():
        done = cli("merge", *folders.split(), "-o", "result")
        assert (done.code, words in done.err) == (2, True), (folders, done.err)
    assert (cli.folder / ".earlier/results.json").read_bytes() == before


def test_an_empty_shard_counts(cli, suite):
    models.good(suite / "a")
    assert [cli.validate(suite, "--shard", f"{n}/2", "-o", n).code for n in "12"] == [0, 5]
    assert cli("merge", "1", "2", "-o", "result").code == 0


def test_a_case_that_vanished_since_the_baseline_is_reported_once(cli, suite):
    for name in "abcd":
        models.good(suite / name)
    cli.validate(suite, "-o", "base")
    shutil.rmtree(suite / "d")
    assert [cli.validate(suite, "--shard", f"{n}/2", "--baseline", "base", "-o", n).code for n in "12"] == [1, 0]
    done = cli("merge", "1", "2", "-o", "result")
    assert (done.code, [(each["kind"], each["case"]) for each in done.data["baseline"]["changes"]]) == (
        1,
        [("vanished", "d")],
    )


@pytest.mark.no_gpu
def test_pools_of_different_gpus_merge_and_no_report_hides_one_behind_another(cli, suite, tmp_path):
    models.good(suite / "good")
    models.off_by(suite / "rough", 0.04)
    rules = models.write_rules(cli.home / "rules.json", {"gpu": "A40", "rtol": 0.1}, {"target": "cpu", "rtol": 0.1})
    gpu, folders = FakeGpu(tmp_path / "gpu"), ["A10-1", "A10-2", "A40-1", "A40-2"]
    for folder in folders:
        flags = ["--tolerances", rules, "--shard", f"{folder[-1]}/2", "-o", folder]
        cli.validate(suite, *flags, targets="cpu,cuda", env=gpu.env | {"FAKE_GPU": f"NVIDIA {folder[:3]}"})
    assert "missing for one of the GPUs" in cli("merge", *folders[:3], "-o", "result").err
    done = cli("merge", *folders, "-o", "result")
    assert (done.code, len(done.data["results"])) == (1, 6)
    tests = [test for group in junitparser.JUnitXml.fromfile(str(cli.folder / "junit.xml")) for test in group]
    assert len({(test.classname, test.name) for test in tests}) == 6
    assert [test.name for test in tests if not test.is_passed] == ["rough (NVIDIA A10)"]
    assert "rough (NVIDIA A10),,Fail" in (cli.folder / "status.csv").read_text()
    assert cli("post", "result").code == cli("compare", "result", "result").code == 0
