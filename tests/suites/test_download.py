import hashlib
import random
from email.utils import formatdate
from time import time

import pytest

from modeltests.common.errors import CaseError
from modeltests.suites import download
from modeltests.suites.case import Remote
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
