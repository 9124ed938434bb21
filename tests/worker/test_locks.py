import threading
from itertools import product

import pytest

from modeltests.common.errors import MachineError
from modeltests.worker.parent.locks import LOCKS_VARIABLE, DeviceLock

CLAIMS = list(product(["shared", "alone"], ["cpu", "gpu-a", "gpu-b"]))


def may_overlap(*claims):
    timed = [device for how, device in claims if how == "alone"]
    devices = [device for _, device in claims]
    return not timed or ("cpu" not in devices and devices[0] != devices[1])


@pytest.mark.parametrize(("first", "second"), list(product(CLAIMS, CLAIMS)))
def test_a_timing_keeps_out_its_own_device_and_the_cpu_of_any_run(tmp_path, monkeypatch, first, second):
    monkeypatch.setenv(LOCKS_VARIABLE, str(tmp_path))
    entered = threading.Event()

    def enter():
        with getattr(DeviceLock(), second[0])(second[1]):
            entered.set()

    with getattr(DeviceLock(), first[0])(first[1]):
        threading.Thread(target=enter, daemon=True).start()
        assert entered.wait(30 if may_overlap(first, second) else 0.05) == may_overlap(first, second)
    assert entered.wait(30)


def test_a_folder_that_cannot_hold_locks_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(LOCKS_VARIABLE, str(tmp_path / "file"))
    with pytest.raises(MachineError, match=LOCKS_VARIABLE), DeviceLock().shared():
        pass
