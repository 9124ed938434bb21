"""`onnx-zoo-models`, against a local server."""

import json
import socket

import pytest

from modeltests.suites.zoo import read_index
from tests.support import models

ZOO = "onnx-zoo-models"


@pytest.fixture
def archives(mirror, suite):
    return [mirror.add(name, models.good(suite / name, name="net.onnx")) for name in ("first", "second")]


def test_the_index_agrees_with_the_zoos_manifest(zoo):
    manifest = {
        (entry["metadata"].get("model_with_data_path"), entry["opset_version"]): entry["metadata"]
        for entry in json.loads((zoo / "ONNX_HUB_MANIFEST.json").read_text())
    }
    assert len(read_index()) == 42
    for entry in read_index():
        facts = manifest[entry.path, entry.opset]
        assert (entry.bytes, entry.sha256) == (facts["model_with_data_bytes"], facts["model_with_data_sha"])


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


def test_a_host_that_does_not_answer_exits_3_and_shows_no_password(cli, mirror, archives):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        done = cli.validate(ZOO, "--mirror", url, env=mirror.env)
    assert done.code == 3 and "--mirror" in done.err
    assert "hunter2" not in done.text + json.dumps(done.data)
