"""Which TensorRT is installed, and which the provider needs."""

import configparser
import ctypes

import pytest
from packaging.requirements import Requirement

from modeltests.backends.cuda import libraries
from modeltests.backends.registry import TARGETS, provider_of
from modeltests.backends.tensorrt import install
from tests.support.command import ROOT

PROVIDER = provider_of(TARGETS["tensorrt"])


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Lay out a provider that links to one TensorRT and CUDA, and pip's libraries for others. The system has none."""

    def lay_out(needed, needed_cuda, found, found_cuda):
        for folder in ("onnxruntime/capi", "tensorrt_libs", f"tensorrt_cu{found_cuda}_libs-{found}.1.dist-info"):
            (tmp_path / folder).mkdir(parents=True)
        links = f"\0libnvinfer.so.{needed}\0libcudart.so.{needed_cuda}\0"
        (tmp_path / "onnxruntime/capi/libonnxruntime_providers_tensorrt.so").write_text(links)
        (tmp_path / f"tensorrt_libs/libnvinfer.so.{found}").touch()
        return loaded

    def load(name, mode=0):
        if "/" not in name:
            raise OSError(name)
        loaded.append(name.rpartition("/")[2])

    loaded = []
    monkeypatch.setattr(install, "package_folder", lambda name="tensorrt_libs": tmp_path / name)
    monkeypatch.setattr(ctypes, "CDLL", load)
    return lay_out


@pytest.mark.parametrize("major", [10, 11])
def test_the_major_version_that_the_provider_links_to_is_loaded(site, major):
    loaded = site(major, 13, major, 13)
    libraries.preload_tensorrt()
    assert (PROVIDER.is_installed(), PROVIDER.library_problems(), loaded) == (True, [], [f"libnvinfer.so.{major}"])


@pytest.mark.parametrize(("needed", "found"), [(10, 11), (11, 10)])
def test_another_major_version_is_named_and_neither_used_nor_loaded(site, needed, found):
    loaded = site(needed, 13, found, 13)
    libraries.preload_tensorrt()
    ((cause, remedy),) = PROVIDER.library_problems()
    assert not PROVIDER.is_installed() and not loaded
    assert f"TensorRT {needed} is not installed" in cause and f"cannot use TensorRT {found}" in cause
    assert remedy == f"run pip install 'tensorrt-cu13=={needed}.*'"


def test_libraries_for_another_cuda_are_named(site):
    site(10, 12, 10, 13)
    ((cause, remedy),) = PROVIDER.library_problems()
    assert "for CUDA 13, and ONNX Runtime is for CUDA 12" in cause
    assert "uninstall tensorrt-cu13" in remedy and remedy.endswith("install 'tensorrt-cu12==10.*'")


def test_the_extras_name_their_cuda_and_the_default_one_suits_the_real_provider():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    extras = {
        name: Requirement(setup["options.extras_require"][name].strip()) for name in ("tensorrt", "tensorrt-cu12")
    }
    assert extras["tensorrt-cu12"].name == "tensorrt-cu12"
    for extra in extras.values():
        assert [version in extra.specifier for version in ("8.6.1", "10.16.1", "11.0.0")] == [False, True, False]
    if not (needed := install.linked_major("libnvinfer")):
        pytest.skip("onnxruntime-gpu is not installed")
    assert extras["tensorrt"].name == f"tensorrt-cu{install.linked_major('libcudart')}"
    assert f"{needed}.16" in extras["tensorrt"].specifier
