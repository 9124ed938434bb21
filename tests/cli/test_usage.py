"""`list`, sharding, the progress bar and bad usage."""

import json
import os
import pty
import subprocess
import termios

import pytest

from tests.support import models
from tests.support.command import PROGRAM


def listed(cli, *arguments):
    done = cli("list", *arguments, "--json")
    assert done.code == 0, done.text
    return {(row["case"], row["target"]): row for row in json.loads(done.out)}


def test_list_resolves_the_rules_for_an_assumed_gpu_and_downloads_nothing(cli):
    rows = listed(cli, "onnx-zoo-models", "-e", "cpu,cuda", "--assume-gpu", "NVIDIA A10,sm86")
    assert len(rows) == 2 * 42
    assert (rows["yolov3-12", "cuda"]["rtol"], rows["yolov3-12", "cpu"]["rtol"]) == (0.05, 0.001)
    assert rows["yolov3-12", "cuda"]["action"] == "xfail" and "Source:" in rows["yolov3-12", "cuda"]["reason"]
    assert not (cli.home / "cache").exists()


def test_list_of_nothing_exits_5(cli, suite):
    assert cli("list", suite).code == 5


def test_every_case_is_in_exactly_one_shard(cli):
    shards = [list(listed(cli, "onnx-zoo-models", "-e", "cpu", "--shard", f"{index}/3")) for index in (1, 2, 3)]
    assert [len(shard) for shard in shards] == [14] * 3
    assert len({pair for shard in shards for pair in shard}) == 42


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent"], "absent: no such folder"),
        (["-e", "gpu"], "unknown target 'gpu'"),
        (["-e", ""], "names no target"),
        (["--tolerances", "absent.json"], "absent.json: cannot be read"),
        (["--skips", "bad.json"], "bad.json: line 2"),
        (["--timeout", "nan"], "--timeout"),
        (["--shard", "0/2"], "--shard"),
        (["--jobs", "0"], "--jobs"),
        (["-e", "tensorrt", "--option", "tensorrt:trt_fp61_enable=1"], "Did you mean 'trt_fp16_enable'"),
        (["--mirror", "absent"], "neither a URL nor a folder"),
        (["--python", "absent"], "--python"),
        (["-o", "bad.json"], "results need a folder"),
    ],
)
def test_bad_usage_exits_2_and_loses_nothing(cli, arguments, words):
    (cli.home / "bad.json").write_text('{"rules":\n[}')
    cli.folder.mkdir()
    (cli.folder / "results.json").write_text("earlier")
    done = cli("run", *arguments)
    assert done.code == 2 and words in done.err
    assert (cli.folder / "results.json").read_text() == "earlier"


def test_the_progress_bar_is_for_terminals_only(cli, suite):
    assert "%|" not in cli.validate(models.good(suite)).err
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*PROGRAM, "run", suite, "-e", "cpu", "--mode", "validate"]
    subprocess.run(command, cwd=cli.home, env=cli.env, stderr=theirs, check=True)
    assert b"%|" in os.read(ours, 10_000)
