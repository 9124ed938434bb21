"""The checks before a build. apt is the real one, on an index of the test's own."""

import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from modeltests.backends import host
from modeltests.backends.provider import Gpu
from modeltests.common.errors import MachineError
from modeltests.containers import base_images, checks, context, tensorrt_packages
from modeltests.containers.recipe import CPU_DOCKERFILE, Recipe
from tests.support.apt import write_index
from tests.support.fake_ort_repository import Repository


@pytest.fixture
def lay_out(tmp_path):
    Repository(tmp_path / "repository").commit("1.32.0")

    def run(**fields):
        shutil.rmtree(folder := tmp_path / "context", ignore_errors=True)
        folder.mkdir()
        return (recipe := Recipe(repository=str(tmp_path / "repository"), **fields)), context.lay_out(recipe, folder)

    return run


@pytest.fixture
def apt(tmp_path):
    """Tries an installation with the host's apt, whose settings and state are in the test's folder."""
    if not shutil.which("apt-get"):
        pytest.skip("apt is not installed")
    root = tmp_path / "apt"
    for folder in ("etc/apt/preferences.d", "etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt"):
        (root / folder).mkdir(parents=True)
    (root / "status").touch()
    (root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] file:{write_index(root / 'nvidia')} ./\n")
    (root / "conf").write_text(f'Dir "{root}"; Dir::State::status "{root}/status"; APT::Sandbox::User "root";')
    env = os.environ | {"APT_CONFIG": str(root / "conf")}

    def attempt(version, packages):
        done = subprocess.run(tensorrt_packages.trial(version, packages), env=env, capture_output=True, text=True)
        plan = subprocess.run(["apt-get", "-s", "install", *packages], env=env, capture_output=True, text=True).stdout
        return done.returncode, done.stdout, {line.split()[2][1:] for line in plan.splitlines() if line[:4] == "Inst"}

    attempt.root = root
    return attempt


@pytest.mark.parametrize(
    ("fields", "installed"),
    [
        ({}, "10.14.1.48-1+cuda13.0"),
        ({"cuda": "12"}, "10.14.1.48-1+cuda12.9"),
        ({"tensorrt": "10.14"}, "10.14.1.48-1+cuda13.0"),
        ({"tensorrt": "10.14.1.48", "base_image": "nvidia/cuda:12.6.3-devel-ubuntu24.04"}, "10.14.1.48-1+cuda12.9"),
        ({"tensorrt": "10.1", "cuda": "12"}, "10.1.0.27-1+cuda12.4"),
        ({"build_args": {"CUDA_IMAGE_VERSION": "11.8.0"}}, "10.9.0.34-1+cuda11.8"),
    ],
)
def test_apt_finds_the_tensorrt_that_is_meant(lay_out, apt, fields, installed):
    recipe, laid_out = lay_out(**fields)
    stages = tensorrt_packages.packages_in(recipe.dockerfile_text())
    assert stages.keys() == base_images.names(recipe, laid_out.arguments).keys() == {"BASE_IMAGE", "BUILD_IMAGE"}
    packages = [package for own in stages.values() for package in own]
    assert apt(laid_out.arguments["TENSORRT_PACKAGE_VERSION"], packages) == (0, "", {installed})


def test_a_version_that_apt_lacks_is_told_from_a_source_that_it_cannot_read(apt):
    for version in ("10.99.*+cuda13.?", "10.14.*+cuda13.*"):
        code, said, _ = apt(version, ["libnvinfer10"])
        assert code == tensorrt_packages.UNRESOLVED and "It offers: 10.15.1.29-1+cuda13.1 10.14" in said
    shutil.rmtree(apt.root / "nvidia")
    assert apt("10.14.*+cuda13.?", ["libnvinfer10"])[0] == tensorrt_packages.UNREACHABLE
    (apt.root / "etc/apt/sources.list").write_text("")
    assert apt("10.14.*+cuda13.?", ["libnvinfer10"])[0] == 0


@pytest.mark.parametrize(
    ("driver", "fields", "words"),
    [
        ("570.86.15", {}, "driver 580 or later, and this one is 570.86.15.* with --cuda 12.$"),
        ("570.86.15", {"release": "1.32.0"}, "--cuda 12 and a --wheel"),
        ("470.256", {"cuda": "12"}, "driver 525 or later.* Upgrade the driver.$"),
        ("570.86.15", {"cuda": "12"}, None),
        ("570.86.15", {"release": "1.24.1"}, None),
        ("580.65.06", {}, None),
        (None, {}, None),
    ],
)
def test_the_driver_must_suit_the_images_cuda(lay_out, monkeypatch, driver, fields, words):
    monkeypatch.setattr(host, "driver_version", lambda: driver)
    found = checks.Checks()
    found.make("driver", lambda: checks.require_driver(*lay_out(**fields)))
    assert len(found.problems) == bool(words) and all(re.search(words, each) for each in found.problems)


@pytest.mark.parametrize(
    ("capability", "fields", "words"),
    [
        (80, {"cuda_arch": "86;90"}, "--cuda-arch 80"),
        (70, {"release": "1.32.0"}, "CUDA 13 has dropped"),
        (70, {}, "sm70"),
    ],
)
def test_the_image_must_run_on_this_gpu(lay_out, monkeypatch, capability, fields, words):
    monkeypatch.setattr(host, "gpus", lambda: [Gpu("GPU", capability)])
    checks.require_architectures(lay_out(cuda="12")[1])
    with pytest.raises(MachineError, match=words):
        checks.require_architectures(lay_out(**fields)[1])


def test_the_memory_must_hold_one_compile_job(lay_out):
    with pytest.raises(MachineError, match=r"6\.0 GB of memory, and Docker has 4\.0 GB"):
        checks.require_memory(4 * 10**9, *lay_out())
    for fields in ({"release": "1.32.0"}, {"dockerfile": CPU_DOCKERFILE, "build_args": {"BUILD_JOBS": "1"}}):
        checks.require_memory(4 * 10**9, *lay_out(**fields))
    checks.require_memory(None, *lay_out())


def engine_with(**info):
    return SimpleNamespace(info=lambda: {"Name": os.uname().nodename, "DockerRootDir": "/docker", **info})


def test_the_disk_that_is_checked_is_the_one_that_holds_the_images(lay_out, monkeypatch, tmp_path, caplog):
    build = lay_out(dockerfile=CPU_DOCKERFILE)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    monkeypatch.setattr(checks, "_CONTAINERD_CONFIG", tmp_path / "config.toml")
    store = {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}

    def full_folder(**info):
        with pytest.raises(MachineError, match=r"1\.0 GB is free") as error:
            checks.require_disk(engine_with(**info), *build)
        return str(error.value).partition(":")[0]

    assert (full_folder(), full_folder(**store)) == ("/docker", "/var/lib/containerd")
    (tmp_path / "config.toml").write_text('root = "/large"')
    assert full_folder(**store) == "/large"
    assert full_folder(**store, Containerd={"Address": "/var/run/docker/containerd/containerd.sock"}) == "/docker"
    checks.require_disk(engine_with(Name="elsewhere"), *build)
    assert "Docker's disk is not checked" in caplog.text


def test_there_is_one_compile_job_for_each_6_gb(lay_out, monkeypatch):
    monkeypatch.setattr(host, "cpu_count", lambda: 64)
    monkeypatch.setattr(context.psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * 10**9))
    assert lay_out()[1].arguments["BUILD_JOBS"] == "10"
