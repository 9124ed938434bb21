"""Only what is known to be harmless is stored or shown."""

import pytest

from modeltests.common.privacy import is_hidden, shown_variables
from modeltests.common.text import shown_url, without_credentials

URLS = {
    "https://me:hunter2@example.com:8443/a/b": "https://example.com:8443/a/b",
    "https://hunter2@example.com/a": "https://example.com/a",
    "https://me:hun/ter?2#@example.com/a": "https://example.com/a",
    "https://hun/ter2@example.com/a": "https://example.com/a",
    "https://me:h@un.t/er2@example.com/a": "https://example.com/a",
    "https://example.com/a?sv=1&sig=hunter2": "https://example.com/a",
    "https://example.com/a?to=me@hunter2": "https://example.com/a",
    "https://example.com/a;session=hunter2#token=hunter2": "https://example.com/a",
    "https://example.com/r?buildId=12&t=hunter2&view=logs": "https://example.com/r?buildId=12&view=logs",
    "https://example.com/commit/?id={commit}": "https://example.com/commit/?id={commit}",
    "https://example.com/job@2/5": "https://example.com/job@2/5",
    "mysql+pymysql://me:hunter2@db/perf?password=hunter2": "mysql+pymysql://db/perf",
    "ssh://git@example.com/a.git": "ssh://git@example.com/a.git",
    "ssh://git:hunter2@example.com/a.git": "ssh://example.com/a.git",
    "file:///data/a@2/m.onnx": "file:///data/a@2/m.onnx",
    "http://[::1]:80/a": "http://[::1]:80/a",
}


@pytest.mark.parametrize(("url", "shown"), URLS.items())
def test_a_url_keeps_only_its_harmless_parts(url, shown):
    assert shown_url(url) == shown_url(shown) == shown
    assert without_credentials(f"see {url}: it failed ('{url}').") == f"see {shown}: it failed ('{shown}')."


def test_an_address_with_no_scheme_loses_its_password():
    assert shown_url("me:hunter2@example.com/a?sig=hunter2") == "example.com/a"
    assert shown_url("git@example.com:a/b.git") == "git@example.com:a/b.git"


def test_a_value_is_hidden_unless_it_is_known_to_be_harmless():
    harmless = {"OMP_NUM_THREADS": "16", "ORT_NEW_SWITCH": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    secret = {"ORT_FEED_PAT": "hunter2", "ORT_PIN": "4711", "ORT_TENSORRT_CACHE_PATH": "https://example.com/?sig=x"}
    shown = shown_variables(harmless | secret)
    assert {name: value for name, value in shown.items() if not is_hidden(value)} == harmless
    assert shown_variables(shown) == shown
    assert shown_variables({"ORT_PIN": "4712"})["ORT_PIN"] != shown["ORT_PIN"]
