"""`run --baseline` as a gate."""

import json
import shutil

import pytest
from junitparser import JUnitXml

from tests.support import models
from tests.support.builds import SLOWER
from tests.support.faults import plant

QUICK = ["-e", "cpu", "--time-budget", 0.1, "--max-rounds", 6]
ASLEEP = """
    class Session(Base):
        def run(self, *arguments):
            time.sleep(0.002 * bool({when}))
            return super().run(*arguments)
"""


def latency(done):
    (change,) = (each for each in done.data["baseline"]["changes"] if each["kind"] == "latency")
    return change


@pytest.mark.parametrize("variable", ["ORT_SLOW_PATH", pytest.param("ORT_SKIP_FUSION_PASS", marks=pytest.mark.slow)])
def test_each_side_is_measured_again_under_its_own_variables(cli, suite, tmp_path, variable):
    models.good(suite)
    env = plant(tmp_path / "fault", ASLEEP.format(when=f"os.environ.get({variable!r})"))
    cli("run", suite, *QUICK, "-o", "base", env=env)
    done = cli("run", suite, *QUICK, "--baseline", "base", env=env | {variable: "1"})
    assert (done.code, latency(done)["effect"]) == (1, "worse"), done.text
    assert "interleaved" in latency(done)["text"] and f"changed: {variable} none to" in latency(done)["text"]
    assert "the nodes account for only" in latency(done)["profile"]["notes"][0]


@pytest.mark.slow
def test_more_files_beside_the_timed_input_hide_no_slowdown(cli, suite, tmp_path):
    models.good(suite)
    cli("run", suite, *QUICK, "-o", "base")
    (suite / "test_data_set_0/README").write_text("Where this came from.")
    assert cli("record", suite, "-e", "cpu", "--seed", 5).code == 0
    slower = plant(tmp_path / "fault", SLOWER.format(factor=10))
    done = cli("run", suite, *QUICK, "--baseline", "base", env=slower)
    assert done.code == 1 and "interleaved" in latency(done)["text"], done.text
    models.write_case(suite, models.DOUBLE, ([models.X + 1], [2 * models.X + 2]))
    assert cli("run", suite, *QUICK, "--baseline", "base", env=slower).code == 1  # both builds run the new input
    done = cli("run", suite, *QUICK, "--baseline", "base", "--strict")
    assert (done.code, latency(done)["text"]) == (4, "the model or its data changed")
    assert "UNDECIDED: 1 pass; 0 worse against the baseline, 0 not worse, 1 undecided" in done.out
    assert JUnitXml.fromfile(str(cli.folder / "junit.xml")).failures == 1


def test_a_streamed_model_is_measured_again_before_it_is_deleted(cli, suite, mirror, tmp_path):
    mirror.add("net", models.good(suite))
    env = mirror.env | plant(tmp_path / "fault", ASLEEP.format(when="os.environ.get('UNRECORDED')"))
    line = ["run", "onnx-zoo-models", *QUICK, "--stream"]
    cli(*line, "-o", "base", env=env)
    done = cli(*line, "--baseline", "base", env=env | {"UNRECORDED": "1"})
    assert done.code == 1 and "more processes" in latency(done)["text"], done.text
    assert done.err.count("Downloading") == 1 and not list(cli.home.glob("cache/**/*.onnx"))
    done = cli(*line, "--baseline", "base", "--resume", env=env | {"UNRECORDED": "1"})
    assert done.data["run"]["reused"] == 1 and "more processes" in latency(done)["text"], done.text


def test_a_case_that_a_selection_names_and_that_is_gone_has_vanished(cli, suite):
    for name in ("vision/a", "vision/b", "text/c", "text/d"):
        models.good(suite / name)
    cli.validate(suite, "-o", "base")
    for name in ("vision/b", "text/d"):
        shutil.rmtree(suite / name)
    for flags, gone in (
        (["-k", "vision/*"], ["vision/b"]),
        (["-k", "vision/a"], []),
        (["--opset", "17"], ["text/d", "vision/b"]),
    ):
        done = cli.validate(suite, *flags, "--baseline", "base")
        assert (done.code, [each["case"] for each in done.data["baseline"]["changes"]]) == (bool(gone), gone)


def test_shards_merge_only_if_all_or_none_had_a_baseline_and_stay_strict(cli, suite):
    for name in "ab":
        models.good(suite / name)
    cli("run", suite, *QUICK, "-o", "base")
    assert cli.validate(suite, "--strict").code == 2
    assert cli.validate(suite, "--shard", "1/2", "--baseline", "base", "--strict", "-o", "1").code == 4
    cli.validate(suite, "--shard", "2/2", "-o", "2")
    done = cli("merge", "1", "2", "-o", "result")
    assert done.code == 2 and "2 was not" in done.err
    cli.validate(suite, "--shard", "2/2", "--baseline", "base", "-o", "2")
    done = cli("merge", "1", "2", "-o", "result")
    assert done.code == 4 and "0 worse against the baseline, 0 not worse, 2 undecided" in done.out


def test_an_interpreter_that_no_longer_holds_the_baselines_build_is_not_taken_for_it(cli, suite, tmp_path):
    models.good(suite)
    cli("run", suite, *QUICK, "-o", "base")
    path = cli.home / "base/results.json"
    (environment,) = json.loads(path.read_text())["environments"].values()
    path.write_text(path.read_text().replace(environment["onnxruntime_build"], "another"))
    done = cli("run", suite, *QUICK, "--baseline", "base", env=plant(tmp_path / "fault", ASLEEP.format(when=True)))
    assert done.code == 1 and "no longer holds" in done.err and "more processes" in latency(done)["text"]
