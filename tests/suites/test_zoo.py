"""`onnx-zoo-models`, against a local server."""

import json
import random
import signal
import socket
import subprocess
import threading

import numpy as np
import onnxruntime
import pytest

from modeltests.common.files import sha256
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual
from modeltests.suites.sources.zoo import read_index
from tests.support import models
from tests.support.command import kill_both_attempts, wait_for

ZOO = "onnx-zoo-models"


@pytest.fixture
def archives(mirror, suite):
    return [mirror.add(name, models.good(suite / name, name="net.onnx")) for name in ("first", "second")]


def test_the_index_agrees_with_the_zoos_manifest(zoo):
    manifest = {
        (entry["metadata"].get("model_with_data_path"), entry["opset_version"]): entry["metadata"]
        for entry in json.loads((zoo / "ONNX_HUB_MANIFEST.json").read_text())
    }
    assert (len(read_index()), sum(entry.nightly for entry in read_index())) == (184, 42)
    for entry in read_index():
        facts = manifest[entry.path, entry.opset]
        assert (entry.bytes, entry.sha256) == (facts["model_with_data_bytes"], facts["model_with_data_sha"])
        assert list(entry.tags) == facts["tags"]


def test_models_are_downloaded_once(cli, mirror, archives):
    for _ in range(2):
        done = cli.validate(ZOO, env=mirror.env)
        assert (done.code, done.statuses) == (0, {"first": "pass", "second": "pass"})
    assert done.result("first")["reference"] == "stored"
    assert len(mirror.requests) == 2


def test_only_what_will_run_is_downloaded(cli, mirror, archives):
    skips = models.write_rules(cli.home / "skips.json", {"case": "first", "action": "skip"})
    assert cli.validate(ZOO, "--skips", skips, env=mirror.env).statuses == {"first": "skipped", "second": "pass"}
    assert mirror.requests == ["/models/second.tar.gz"]


def test_a_folder_can_be_the_mirror(cli, mirror, archives):
    assert cli("fetch", ZOO, "-k", "first", "--mirror", mirror.root, env=mirror.env).code == 0
    done = cli.validate(ZOO, "--offline", env=mirror.env)
    assert (done.statuses, mirror.requests) == ({"first": "pass", "second": "error"}, [])


@pytest.mark.parametrize(
    ("content", "words"), [(b"other", "should be"), (None, "HTTP 404"), (b"version https://git-lfs", "LFS pointer")]
)
def test_a_bad_download_is_one_error_and_is_not_cached(cli, mirror, archives, content, words):
    right = archives[0].read_bytes()
    archives[0].write_bytes(content) if content else archives[0].unlink()
    done = cli.validate(ZOO, env=mirror.env)
    assert (done.code, done.statuses) == (1, {"first": "error", "second": "pass"})
    assert words in done.result("first")["message"]
    archives[0].write_bytes(right)
    assert cli.validate(ZOO, "--resume", env=mirror.env).code == 0


def test_a_damaged_cache_entry_is_fetched_again(cli, mirror, archives):
    cli("fetch", ZOO, env=mirror.env)
    next((cli.home / "cache").rglob("output_0.pb")).unlink()
    done = cli.validate(ZOO, env=mirror.env)
    assert (done.code, len(mirror.requests)) == (0, 3)
    assert {result["reference"] for result in done.data["results"]} == {"stored"}


def test_two_runs_share_one_download(cli, mirror, archives):
    runs = [cli.start("fetch", ZOO, env=mirror.env) for _ in range(2)]
    assert ([cli.finish(run).code for run in runs], len(mirror.requests)) == ([0, 0], 2)


@pytest.mark.slow
def test_a_host_that_does_not_answer_exits_3_and_shows_no_password(cli, mirror, archives):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        done = cli.validate(ZOO, "--mirror", url, env=mirror.env)
    assert done.code == 3 and "--mirror" in done.err
    assert "hunter2" not in done.text + json.dumps(done.data)


def bulky(folder):
    """About 1 MB, packed or not."""
    (models.good(folder) / "notes.md").write_bytes(random.Random(folder.name).randbytes(10**6))
    return folder


@pytest.fixture
def small_disk(tmp_path):
    """A real file system with room for two of the bulky archives, and a little more."""
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2600k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("only root can mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_every_zoo_model_can_be_selected(cli):
    def names(*arguments):
        return {row["case"] for row in json.loads(cli("list", *arguments, "-e", "cpu", "--json").out)}

    assert len(names("onnx-zoo-all")) == 184
    assert names(ZOO, "-k", "MNIST-12", "-k", "mnist*") == {"mnist-8", "mnist-12"}
    assert names("onnx-zoo-all", "--tag", "mnist", "--opset", "8-12", "--min-size", "20kB") == {"mnist-8", "mnist-12"}
    small = names("onnx-zoo-all", "--tag", "body-analysis", "--max-size", "3MB")
    assert (
        small == {entry.name for entry in read_index() if "body analysis" in entry.tags and entry.bytes <= 3e6} != set()
    )


def test_downloads_run_side_by_side(cli, mirror, archives):
    both = threading.Barrier(2, timeout=60)
    mirror.before_reply = lambda _: both.wait()
    assert cli("fetch", ZOO, env=mirror.env).code == 0 and not both.broken


def test_a_download_that_is_killed_is_resumed_by_the_next_run(cli, mirror, suite):
    mirror.add("net", bulky(suite))
    mirror.faults = [400_000, (503, {"Retry-After": 300})]
    process = cli.start("fetch", ZOO, env=mirror.env)
    wait_for(lambda: len(mirror.requests) == 2)
    process.kill()
    process.communicate()
    assert cli.validate(ZOO, "--offline", env=mirror.env).statuses == {"net": "error"}
    assert cli.validate(ZOO, env=mirror.env).statuses == {"net": "pass"}
    assert int(mirror.headers[-1]["Range"][6:-1]) > 300_000


def test_a_sweep_fits_a_disk_with_room_for_two_of_five_and_resumes_without_downloads(cli, mirror, suite, small_disk):
    for name in "abcde":
        mirror.add(name, bulky(suite / name))
    done = cli("fetch", ZOO, "--cache", small_disk, env=mirror.env)
    assert (done.code, mirror.requests) == (3, []) and "MB free" in done.err
    done = cli.validate(ZOO, "--cache", small_disk, "--jobs", 2, env=mirror.env)
    assert (done.code, done.statuses) == (0, dict.fromkeys("abcde", "pass")), done.text
    assert not list(small_disk.glob("zoo/*"))
    done = cli.validate(ZOO, "--cache", small_disk, "--resume", env=mirror.env)
    assert (done.data["run"]["reused"], len(mirror.requests)) == (5, 5)


def test_a_disk_that_fills_up_during_a_download_leaves_no_part_of_it(cli, mirror, suite, small_disk):
    mirror.add("net", bulky(suite))
    mirror.before_reply = lambda _: (small_disk / "other").write_bytes(bytes(2 * 10**6))
    done = cli.validate(ZOO, "--cache", small_disk, env=mirror.env)
    assert done.code == 3 and "the disk is full" in done.err and not list(small_disk.glob("zoo/*"))
    mirror.before_reply = lambda _: None
    (small_disk / "other").unlink()
    assert cli.validate(ZOO, "--cache", small_disk, "--resume", env=mirror.env).code == 0


def test_a_stream_fetches_the_next_model_during_this_one_and_keeps_what_was_cached(cli, mirror, suite):
    for name, write in {"a": models.good, "b": models.endless, "c": bulky, "d": bulky}.items():
        mirror.add(name, write(suite / name))
    cli("fetch", ZOO, "-k", "a", env=mirror.env)
    process = cli.start("run", ZOO, "-e", "cpu", "--mode", "validate", "--stream", env=mirror.env)
    wait_for(lambda: cli.journalled() == 1 and "/models/c.tar.gz" in mirror.requests)
    assert "/models/d.tar.gz" not in mirror.requests
    kill_both_attempts(process, signal.SIGKILL)
    assert cli.finish(process).statuses == {"a": "pass", "b": "crash", "c": "pass", "d": "pass"}
    assert [path.name for path in cli.home.glob("cache/*/zoo/*")] == [mirror.entries[0]["sha256"]]


def test_a_stream_and_a_plain_run_share_one_cache(cli, mirror, suite):
    for name in "abcdef":
        mirror.add(name, bulky(suite / name))
    flags = {"x": ["--stream"], "y": ["--stream", "--jobs", 2], "z": []}
    runs = [
        cli.start("run", ZOO, "-e", "cpu", "--mode", "validate", "-o", o, *more, env=mirror.env)
        for o, more in flags.items()
    ]
    assert [cli.finish(run).out.splitlines()[-1] for run in runs] == ["PASSED: 6 pass"] * 3


def test_a_model_is_found_at_any_depth_of_its_archive_and_never_guessed(cli, mirror, suite):
    for depth, inside in enumerate([".", "one", "one/two"]):
        mirror.add(f"depth{depth}", models.good(suite / "net", name="net.onnx"), inside)
    mirror.add("two", models.write_case(suite / "net", name="other.onnx"))
    done = cli.validate(ZOO, env=mirror.env)
    assert done.statuses == {"depth0": "pass", "depth1": "pass", "depth2": "pass", "two": "error"}
    assert "net.onnx, inner/two/other.onnx" in done.result("two")["message"]


def test_a_list_entry_can_be_a_url_with_shapes_and_ranges(cli, mirror, suite):
    lookup = """g (int64[n,t] ids, float[n,t] scale) => (float[n,t] y) <float[3] table = {1, 2, 3}> {
        ten = Constant <value = int64 {10}> ()
        index = Sub(ids, ten)
        found = Gather(table, index)
        y = Mul(found, scale)
    }"""
    plain = models.write_case(mirror.root, lookup, name="net.onnx") / "net.onnx"
    models.good(suite / "both/a")
    archive = mirror.add("both", models.off_by(suite / "both/b", 1).parent)
    remote = {"url": f"{mirror.url}/net.onnx", "sha256": sha256(plain)}
    inputs = {"ids": {"shape": [2, 5], "range": [10, 12]}, "scale": {"range": [-9, -8]}}
    entries = {
        "hinted": remote | {"inputs": inputs},
        "plain": remote,
        "misspelt": remote | {"inputs": {"idz": {"value": 1}}},
        "other-hash": remote | {"sha256": "0" * 64},
        "member": {"url": archive.as_uri(), "sha256": sha256(archive), "model_path": "inner/both/b/model.onnx"},
    }
    (suite / "list.json").write_text(json.dumps([{"model_name": name, **entry} for name, entry in entries.items()]))
    done = cli.validate(suite / "list.json", env=mirror.env)
    assert list(done.statuses.values()) == ["pass", "error", "error", "error", "mismatch"]
    assert done.result("hinted")["outputs"][0]["total"] == 10
    assert "Did you mean 'ids'" in done.result("misspelt")["message"]
    assert f"is {sha256(plain)}" in done.result("other-hash")["message"] and "0" * 64 in done.text


@pytest.mark.network
def test_the_hugging_face_suite_passes_and_drawn_tokens_move_int8_as_little_as_sentences_do(cli):
    done = cli.validate("huggingface")
    assert (done.code, list(done.statuses.values())) == (0, ["pass"] * 3), done.text
    assert not any(check["weak"] for result in done.data["results"] for check in result["outputs"])
    full, int8 = (next(cli.home.glob(f"cache/**/{start}*/files/model.onnx")) for start in ("759c3cd2", "afdb6f1a"))
    inputs = Drawer.of(full, Choices()).draw(usual(1)[0]).inputs
    sessions = (onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]) for path in (full, int8))
    assert np.corrcoef([session.run(None, inputs)[0].ravel() for session in sessions])[0, 1] > 0.95
