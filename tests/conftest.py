import locale
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from modeltests.backends import host
from modeltests.builds.interpreters import QUICK_DTYPES
from modeltests.common.locks import locked
from tests.support.command import Command
from tests.support.zoo import serve

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of the many processes would compile all that it imports
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # or numpy's idle threads spin for 0.1 s in each of them
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")

SLOW_FIXTURES = {"browser", "cli", "python_with", "server", "site"}
QUICK_END_TO_END = ("test_a_planted_fault_gives_its_status", "test_an_example_prints_what_its_page_shows[tutorial]")
# These run many short commands, and fork them. In all other tests each command is a new process, as a user's is.
FORKING = (
    "accuracy/",
    "backends/test_tensorrt.py",
    "debug/test_reproduction.py",
    "debug/test_tolerances.py",
    "docker/test_pipelines.py",
    "gate/",
    "history/",
    "model_pair/",
    "options/test_project_file.py",
    "runner/test_output_folders.py",
    "runner/test_sharded_runs.py",
    "runner/test_sweeps.py",
    "runner/test_variants.py",
    "runner/test_verdicts.py",
    "suites/",
)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        unit = SLOW_FIXTURES.isdisjoint(item.fixturenames)
        if (unit or item.name.startswith(QUICK_END_TO_END)) and not item.get_closest_marker("network"):
            item.add_marker("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not host.gpus():
        pytest.skip("no NVIDIA GPU")
    if item.get_closest_marker("no_gpu") and host.has_nvidia_gpu():
        pytest.skip("this machine has a GPU")
    if item.get_closest_marker("docker") and not os.environ.get("MODELTESTS_TEST_BASE_IMAGE"):
        pytest.skip(os.environ.get("MODELTESTS_TEST_NO_DOCKER") or "MODELTESTS_TEST_BASE_IMAGE is not set")


@pytest.fixture(autouse=True)
def same_locale():
    """Undo any change of the process's locale, which onnx.reference makes for StringNormalizer."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture
def cli(tmp_path, request):
    command = Command(tmp_path / "home", forks=request.node.nodeid.removeprefix("tests/").startswith(FORKING))
    yield command
    for process in command.started:
        if process.poll() is None:
            process.terminate()
            process.communicate()


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "suite").mkdir()
    return tmp_path / "suite"


@pytest.fixture
def zoo():
    folder = Path(os.environ.get("MODELTESTS_TEST_ZOO", "/nonexistent"))
    if not (folder / "mnist-8").is_dir():
        pytest.skip("MODELTESTS_TEST_ZOO does not name a folder of zoo models")
    return folder.resolve()


@pytest.fixture
def mirror(tmp_path):
    with serve(tmp_path / "mirror") as served:
        yield served


@pytest.fixture(scope="session")
def python_with(tmp_path_factory):
    """An interpreter with these packages alone, made once for all the test processes."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, *packages):
        python = shared / name / "bin/python"
        with locked(shared / f"{name}.lock"):
            if not (shared / name / "ready").exists():
                subprocess.run([sys.executable, "-m", "venv", "--without-pip", shared / name], check=True)
                install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
                subprocess.run([*install, *packages, QUICK_DTYPES], check=True)
                (shared / name / "ready").touch()
        return python

    return make


@pytest.fixture
def oldest_python(python_with):
    if sys.version_info >= (3, 13):
        pytest.skip("ONNX Runtime 1.17 has no wheel for this Python")
    return python_with("oldest", "onnxruntime==1.17.3", "numpy<2", "onnx==1.16.2")
