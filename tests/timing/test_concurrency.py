"""Answers and speed while several threads call one session."""

import json
import shlex
import sys

import pytest

from tests.support import models
from tests.support.command import read_results
from tests.support.faults import RACE, plant
from tests.support.networks import write_network

BRIEF = ["-e", "cpu", "--time-budget", 0.5]
# What a fault does when it finds another thread inside the session.
OVERLAP = """
    class Session(Base):
        def run(self, *arguments):
            self.calls += 1
            time.sleep(0.001)
            crowded = self.calls > 1
            self.calls -= 1
            outputs = super().run(*arguments)
            if crowded and "/raises/" in self.path:
                raise RuntimeError("the stream is busy")
            if crowded and "/crashes/" in self.path:
                os.kill(os.getpid(), signal.SIGSEGV)
            return [value * np.float32(1.1) for value in outputs] if crowded else outputs
"""


def by_threads(done, case):
    return {each["variant"].get("concurrency"): each for each in done.data["results"] if each["case"] == case}


def test_each_number_of_threads_adds_a_checked_and_timed_result(cli, suite):
    models.good(suite / "tiny")
    done = cli("run", suite, *BRIEF, "--concurrency", "1,4")
    results = by_threads(done, "tiny")
    assert done.code == 0 and list(results) == [None, 1, 4] and "tiny [4 threads]" in done.out, done.text
    for threads in (1, 4):
        timing = results[threads]["timing"]
        busy = timing["throughput_per_s"] * timing["latency_ms"]["mean"] / 1000  # Little's law
        assert threads / 3 < busy <= threads * 1.001 and results[threads]["load"]["answers_checked"] > 10
        assert timing["latency_ms"]["p99"] >= timing["latency_ms"]["median"]
    assert results[None]["load"] is None and results[4]["load"]["python_share"] > 0


def test_a_race_is_caught_with_one_data_set_and_is_reproduced(cli, suite, tmp_path):
    race = plant(tmp_path / "fault", RACE)
    done = cli.validate(write_network(suite), "--concurrency", "1,4", env=race)
    results = by_threads(done, "suite")
    assert [(each["status"], each["timing"]) for each in results.values()] == [("pass", None)] * 2 + [
        ("mismatch", None)
    ]
    assert "Cause: it goes wrong only under load, when 4 threads" in results[4]["message"]
    assert cli(program=shlex.split(results[4]["reproduce"]), env=race).code == 1
    assert [each["variant"] for each in read_results(cli.folder / "rerun")["results"]] == [{}, {"concurrency": 4}]


def test_an_error_and_a_crash_under_load_are_put_down_to_it(cli, suite, tmp_path):
    for name in ("raises", "crashes"):
        models.good(suite / name)
    done = cli.validate(suite, "--concurrency", 2, env=plant(tmp_path / "fault", OVERLAP))
    for name, status in {"raises": "error", "crashes": "crash"}.items():
        alone, loaded = by_threads(done, name).values()
        assert (alone["status"], loaded["status"], loaded["causes"][0]["kind"]) == ("pass", status, "concurrency")
        assert "from 2 threads" in loaded["message"]


@pytest.mark.slow
def test_python_is_named_as_the_limit_of_a_tiny_model_only(cli, suite):
    models.good(suite / "tiny")
    large = "g (float[512,512] x) => (float[512,512] y) { y = MatMul(x, x) }"
    models.write_case(suite / "large", large)
    done = cli("run", suite, "-e", "cpu", "--concurrency", 2)
    said = {name: " ".join(by_threads(done, name)[2]["warnings"]) for name in ("tiny", "large")}
    assert "Python, not the model" in said["tiny"] and "Python" not in said["large"]


@pytest.mark.slow
def test_a_qualification_times_both_builds_under_load(cli, suite, tmp_path):
    """The new build serves one caller at a time, which costs nothing until there are several."""
    waits = """
        import threading

        class Session(Base):
            lock = threading.Lock()

            def run(self, *arguments):
                with self.lock if os.environ.get("ONE_AT_A_TIME") else threading.Lock():
                    time.sleep(0.005)
                return super().run(*arguments)
    """
    folder = plant(tmp_path / "fault", waits)["PYTHONPATH"]
    for side, variable in {"base": "", "new": "ONE_AT_A_TIME=1"}.items():
        (cli.home / side).write_text(f'#!/bin/sh\nPYTHONPATH={folder} {variable} exec {sys.executable} "$@"\n')
        (cli.home / side).chmod(0o755)
    done = cli(
        "qualify", models.good(suite), "--base", "./base", "--new", "./new", *BRIEF, "--concurrency", 4, "--json"
    )
    worse = [change["case"] for change in json.loads(done.out)["changes"] if change["kind"] == "latency"]
    assert (done.code, worse) == (1, ["suite [4 threads]"]), done.text


@pytest.mark.gpu
def test_threads_share_a_session_on_the_gpu_and_a_race_is_caught(cli, suite, tmp_path):
    flags = ["run", write_network(suite), "-e", "cuda,cuda-fp16", "--concurrency", 16, "--time-budget", 1]
    assert cli(*flags).code == 0
    raced = cli(*flags, env=plant(tmp_path / "fault", RACE)).data["results"]
    assert [each["status"] for each in raced] == ["pass", "pass", "mismatch", "mismatch"]
