import os

import pytest

from modeltests.common.cache import Cache
from modeltests.common.files import replacing
from modeltests.common.scratch import MARKER, scratch_root


def fill(cache, key):
    place = cache.hold("zoo", key)
    place.mkdir(parents=True)
    (place / "data").write_bytes(bytes(1000))
    return place


def test_the_cache_evicts_the_oldest_entry_that_nobody_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELTESTS_CACHE_LIMIT_GB", "2.5e-6")
    (tmp_path / "zoo/not-ours").mkdir(parents=True)
    with Cache(tmp_path) as running:
        fill(running, "held")
        with Cache(tmp_path) as ended:
            fill(ended, "older")
            fill(ended, "newer")
        for age, key in enumerate(["held", "older", "newer"]):
            os.utime(tmp_path / f"locks/zoo.{key}.use", (age, age))
        Cache(tmp_path).trim()
    assert sorted(path.name for path in (tmp_path / "zoo").iterdir()) == ["held", "newer", "not-ours"]


def test_only_abandoned_scratch_folders_of_ours_are_swept(tmp_path):
    (tmp_path / "modeltests-users").mkdir()
    (tmp_path / "modeltests-abandoned").mkdir()
    (tmp_path / "modeltests-abandoned" / MARKER).touch()
    with scratch_root(tmp_path) as first, scratch_root(tmp_path):
        assert first.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["modeltests-users"]


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="file"), replacing(tmp_path / "file") as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
