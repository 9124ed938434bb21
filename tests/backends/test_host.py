import pytest

from modeltests.backends import host
from modeltests.backends.registry import parse_targets
from modeltests.common.errors import UserError


@pytest.mark.no_gpu
def test_a_gpu_whose_driver_is_broken_still_counts(tmp_path, monkeypatch):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/vendor").write_text("0x10de\n")
    (tmp_path / "card/class").write_text("0x030200\n")
    monkeypatch.setattr(host, "PCI_DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert host.has_nvidia_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not host.has_nvidia_gpu()


def test_targets_by_name_alias_or_provider():
    targets = parse_targets(["CPU,ORT-CUDAFp32 cuda", "OpenVINOExecutionProvider"])
    assert [target.name for target in targets] == ["cpu", "cuda", "OpenVINOExecutionProvider"]
    with pytest.raises(UserError, match="Did you mean 'cuda'"):
        parse_targets(["cdua"])


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max", "job/step/cpu.max": "50000 100000"}),
        (
            "3:memory:/docker/1\n2:cpu:/docker/1",
            {
                "memory/memory.limit_in_bytes": "1000",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_control_groups_limits_count(tmp_path, monkeypatch, groups, files):
    monkeypatch.setattr(host, "cpu_count", lambda: 64)
    monkeypatch.setattr(host, "CGROUPS", tmp_path)
    monkeypatch.setattr(host, "OWN_CGROUPS", tmp_path / "own")
    (tmp_path / "own").write_text(groups)
    assert host.usable_cpus() == 64 and host.free_memory() > 1000
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (host.usable_cpus(), host.free_memory()) == (1, 1000)
