import hashlib
import random
import socket
import threading
from contextlib import nullcontext, suppress
from email.utils import formatdate
from time import time

import pytest

from modeltests.common.errors import CaseError, MachineError
from modeltests.common.files import sha256
from modeltests.options.settings import Settings
from modeltests.runner.workspace import open_workspace
from modeltests.suites.case import Case, Remote
from modeltests.suites.downloads import download, reach
from modeltests.suites.downloads.remote import Downloads
from tests.support import models
from tests.support.zoo import serve

CONTENT = random.Random(0).randbytes(500_000)


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(download.time, "sleep", slept.append)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return slept


@pytest.fixture
def fetch(mirror, tmp_path, pauses):
    (mirror.root / "file").write_bytes(CONTENT)

    def run(url=f"{mirror.url}/file", size=None):
        download.download(Remote(url, hashlib.sha256(CONTENT).hexdigest(), size), tmp_path / "part")
        assert (tmp_path / "part").read_bytes() == CONTENT

    return run


def test_a_cut_download_goes_on_from_where_it_was_for_as_long_as_it_advances(fetch, mirror):
    mirror.faults = [66_000] * 7
    fetch()
    starts = [int(headers.get("Range", "bytes=0-")[6:-1]) for headers in mirror.headers]
    assert len(starts) == 8 and starts == sorted(set(starts))


@pytest.mark.parametrize(("ranges", "there", "requests"), [(False, CONTENT[:9], 1), (True, b"other bytes", 2)])
def test_a_part_that_cannot_be_used_is_replaced(fetch, mirror, tmp_path, ranges, there, requests):
    mirror.ranges = ranges
    (tmp_path / "part").write_bytes(there)
    fetch()
    assert len(mirror.requests) == requests


def test_pauses_grow_and_retry_after_is_honoured(fetch, mirror, pauses):
    later = formatdate(time() + 100, usegmt=True)
    mirror.faults = [(503, {}), (502, {}), (429, {"Retry-After": 30}), (429, {"Retry-After": later})]
    fetch()
    assert pauses[:3] == [0.5, 1, 30] and 90 < pauses[3] <= 100


@pytest.mark.parametrize(
    ("faults", "requests"), [([(503, {})] * 9, 6), ([(429, {"Retry-After": 86400})], 1), ([(403, {})], 1)]
)
def test_it_gives_up(fetch, mirror, faults, requests):
    mirror.faults = list(faults)
    with pytest.raises(CaseError, match=f"HTTP {faults[0][0]}"):
        fetch(f"{mirror.url}/file?signature=secret") if requests == 6 else fetch()
    assert len(mirror.requests) == requests


def test_the_token_goes_to_the_hub_alone(fetch, mirror, monkeypatch, tmp_path):
    with serve(tmp_path / "hub") as hub:
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.faults = [(302, {"Location": f"{mirror.url}/file"})]
        fetch("https://huggingface.co/owner/model")
        (tmp_path / "part").unlink()
        fetch()
    assert [headers["Authorization"] for headers in hub.headers + mirror.headers] == ["Bearer hf_secret", None, None]


def test_a_proxy_is_used(fetch, mirror, monkeypatch):
    monkeypatch.setenv("http_proxy", mirror.url)
    fetch("http://models.invalid/file")
    assert mirror.requests == ["http://models.invalid/file"]


def test_a_file_that_is_too_large_is_cut_off_and_dropped(fetch, mirror, tmp_path):
    (mirror.root / "file").write_bytes(CONTENT * 5)
    with pytest.raises(CaseError, match="larger than"):
        fetch(size=len(CONTENT))
    assert not (tmp_path / "part").exists()


@pytest.mark.parametrize(
    "fault",
    [
        *((302, {"Location": place}) for place in ("http://[bad", "http://127.0.0.1:99999/", "/\xff", "gopher:x")),
        *((503, {"Retry-After": wait}) for wait in ("9" * 400, "9" * 5000, "400", f"1 Jan {'9' * 30} 00:00:00 GMT")),
    ],
    ids=lambda fault: str(fault)[:50],
)
def test_a_senseless_reply_is_one_models_error(fetch, mirror, pauses, fault):
    mirror.faults = [fault] * 9
    with pytest.raises(CaseError, match="the download failed") as caught:
        fetch()
    assert not isinstance(caught.value, download.Unreachable) and sum(pauses) <= 600


def test_a_rate_limit_is_waited_out(fetch, mirror, pauses):
    mirror.faults = [(429, {"RateLimit": '"resolvers";r=0;t=42'})]
    fetch()
    assert pauses == [42]


def test_the_host_that_a_redirect_leads_to_is_named(fetch, mirror, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror.faults = [(302, {"Location": f"http://localhost:{closed.getsockname()[1]}/file?key=secret"})] * 6
        with pytest.raises(download.Unreachable, match=r"ConnectionError from localhost\)"):
            fetch()
    mirror.faults = [(302, {"Location": mirror.url.replace("127.0.0.1", "localhost")}), (403, {})]
    with pytest.raises(CaseError, match="HTTP 403 Forbidden from localhost"):
        fetch()


@pytest.mark.parametrize(
    ("faults", "cached", "offline", "refused"),
    [
        ([(403, {})] * 4, 0, False, True),
        ([(403, {})] * 4, 1, False, True),
        ([(503, {})] * 24, 0, False, True),
        ([(403, {})] * 3, 0, False, False),
        ([(503, {})] * 4, 0, False, False),
        ([(429, {"Retry-After": 86400})] * 4, 0, False, False),
        ([(403, {})] * 4, 2, False, False),
        ([(403, {})] * 4, 0, True, False),
    ],
)
def test_the_machine_is_blamed_only_if_most_models_are_missing_and_none_is_offered(
    mirror, pauses, tmp_path, faults, cached, offline, refused
):
    cases = []
    for name in "abcd":
        model = models.write_case(mirror.root / name, models.DOUBLE.replace("g (", f"{name} (", 1)) / "model.onnx"
        cases.append(Case("zoo", name, model, remote=Remote(f"{mirror.url}/{name}/model.onnx", sha256(model))))
    with open_workspace(Settings(cache=tmp_path / "cache", offline=offline)) as workspace:
        (downloads := Downloads(workspace)).obtain(cases[:cached])
        mirror.faults = list(faults)
        with pytest.raises(MachineError, match=r"no model can be downloaded.*HTTP") if refused else nullcontext():
            reach.require_reachable(downloads, cases)
        assert len(downloads.missing(cases)) == (0 if offline else 4 - cached)


def test_a_byte_for_each_connection_is_no_progress(fetch, mirror):
    mirror.faults = [1] * 20
    with pytest.raises(CaseError, match="cut"):
        fetch()
    assert len(mirror.requests) == 6


@pytest.mark.parametrize(
    ("start", "words"), [(b"X-Long: ", "no whole reply"), (b"Content-Length: 500000\r\n\r\n", "less than 64 KB")]
)
def test_a_trickle_is_given_up(fetch, monkeypatch, start, words):
    monkeypatch.setattr(download, "REPLY_LIMIT_S" if words == "no whole reply" else "PIECE_LIMIT_S", 0.3)
    over = threading.Event()

    def trickle(server):
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\n" + start)
            while not over.wait(0.02):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(2):
            threading.Thread(target=trickle, args=[server], daemon=True).start()
        with pytest.raises(CaseError, match=words):
            fetch(f"http://127.0.0.1:{server.getsockname()[1]}/file")
        over.set()
