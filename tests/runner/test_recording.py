"""`record` leaves a model's folder sound, whatever goes wrong."""

import errno
import shutil

import pytest

from modeltests.common.errors import machine_error
from modeltests.suites.copying import add_data_sets
from tests.support import models


def test_a_contradicting_data_set_is_refused_and_a_killed_recording_is_swept_up(cli, suite):
    models.off_by(suite / "wrong", 1)
    models.good(suite / "right")
    (left := suite / f"wrong/.recording-{'0' * 16}/data").mkdir(parents=True)
    done = cli("record", suite)
    assert done.code == 1 and "test_data_set_0 has other outputs for the same inputs" in done.err
    assert [path.parent.name for path in suite.glob("*/test_data_set_1")] == ["right"]
    assert not left.parent.exists()
    left.mkdir(parents=True)
    assert cli("list", suite).code == 0 and not left.parent.exists()


def test_a_full_disk_is_named_as_the_cause(suite, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    made = models.good(tmp_path / "made") / "test_data_set_0"
    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(OSError, match="No space") as caught:
        list(add_data_sets([made], suite))
    assert "the disk is full" in str(machine_error(caught.value)) and not list(suite.iterdir())
