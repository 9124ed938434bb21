import pytest

from modeltests.backends import host
from modeltests.backends.targets import parse_targets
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
