"""Choose the Python that workers run under, and keep environments around builds of ONNX Runtime in the cache."""

import logging
import os
import platform
import re
import shlex
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from modeltests.backends import host
from modeltests.backends.build import IMAGE_VARIABLE, RECORD_VARIABLE, packages_in
from modeltests.backends.plugins.names import is_plugin
from modeltests.builds.build import Interpreter
from modeltests.common.activity import doing
from modeltests.common.cache import Cache
from modeltests.common.codec import digest
from modeltests.common.errors import MachineError, UserError
from modeltests.common.files import sha256
from modeltests.common.text import without_credentials
from modeltests.options.settings import Settings

log = logging.getLogger(__name__)

QUICK_DTYPES = "ml-dtypes!=0.7.0"  # as in setup.cfg
CPU_RUNTIME, GPU_RUNTIME = "onnxruntime>=1.17", "onnxruntime-gpu[cuda,cudnn]>=1.17"  # as in its extras
_KIND = "environments"
_BEFORE_NUMPY_2 = re.compile(r"(-|==)1\.1[0-8]\.")


@contextmanager
def open_interpreter(settings: Settings, *, install: bool = True) -> Iterator[Interpreter]:
    """Yield the interpreter for --python or --wheel, or this one, or one from the cache if this one has no runtime.

    An image and a Ray node must bring their own runtime, since a pass on any other build would say nothing of them.
    With no `install`, it raises MachineError if the cache does not yet have the environment.
    """
    in_image = RECORD_VARIABLE in os.environ or IMAGE_VARIABLE in os.environ
    if settings.python or (not settings.wheel and (settings.ray or in_image or _has_runtime())):
        yield Interpreter(settings.python or sys.executable)
        return
    with Cache(settings.cache) as cache:
        if settings.wheel:
            yield Interpreter(interpreter_with(cache, settings.wheel, install=install))
        else:
            forbidden_by = "--offline" if settings.offline else "" if install else "this command"
            python = _with_stock_runtime(cache, forbidden_by)
            yield Interpreter(python, variables={"PYTHONPATH": os.environ.get("PYTHONPATH")})


def with_runtime_for(builds: Sequence[str], given: Mapping[str, object], settings: Settings) -> Settings:
    """Keep --python and --wheel only where a build is a plugin. Any other brings its own ONNX Runtime."""
    if any(map(is_plugin, builds)):
        return settings
    if flag := next((key for key in ("python", "wheel") if given.get(key)), None):
        raise UserError(f"--{flag} names the ONNX Runtime under two plugins, and neither side is one. Leave it out.")
    return replace(settings, python=None, wheel=None)


def interpreter_with(cache: Cache, build: Path | str, *, install: bool = True) -> str:
    """Return an interpreter that has this wheel or requirement. It is safe to use until the cache is closed."""
    name = build.name if isinstance(build, Path) else build
    with _environment(cache, [sha256(build) if isinstance(build, Path) else build, sys.executable]) as (place, ready):
        if not ready and not install:
            raise MachineError(f"{name} is not installed yet. The first run with it installs it.")
        if not ready:
            log.info("Installing %s into an environment of its own", name)
            packages = [str(build), "onnx", QUICK_DTYPES, "numpy<2" if _BEFORE_NUMPY_2.search(name) else "numpy"]
            _install(place, packages, "Check that it suits this Python.")
    return str(place / "bin/python")


def _has_runtime() -> bool:
    """Say whether ONNX Runtime is installed here, even if it is broken. A mere folder of that name does not count."""
    spec = find_spec("onnxruntime")
    return bool(spec and spec.origin) or any(packages_in(Path(folder)) for folder in _site_folders())


def _site_folders() -> list[str]:
    if site.ENABLE_USER_SITE:
        return [site.getusersitepackages(), *site.getsitepackages()]
    return site.getsitepackages()


def _with_stock_runtime(cache: Cache, forbidden_by: str) -> str:
    """Return an interpreter that has a released runtime, and this one's other packages, such as onnx and TensorRT."""
    from importlib.metadata import version  # slow to import

    has_gpu_wheel = (sys.platform, platform.machine()) == ("linux", "x86_64")
    runtime = GPU_RUNTIME if has_gpu_wheel and host.has_nvidia_gpu() else CPU_RUNTIME
    packages, ours = [runtime, f"numpy=={version('numpy')}"], _site_folders()
    by_hand = shlex.join([sys.executable, "-m", "pip", "install", runtime])
    with _environment(cache, [packages, ours]) as (place, ready):
        if not ready and forbidden_by:
            raise MachineError(
                f"ONNX Runtime is not installed, the cache has none, and {forbidden_by} forbids a download. "
                f"Run: {by_hand}"
            )
        if not ready:
            log.warning(
                "ONNX Runtime is not installed, so %s is being set up in the cache. This is done once.", runtime
            )
            _install(place, packages, f"Check the network, or install a build yourself: {by_hand}")
        (folder,) = place.glob("lib/python*/site-packages")
        if not ready:  # after pip, or it would leave out CUDA libraries that the runtime looks for beside itself
            (folder / "modeltests.pth").write_text("".join(f"import site; site.addsitedir({at!a})\n" for at in ours))
    tested = " and ".join(packages_in(folder))
    log.warning("testing %s from %s, since this Python has no ONNX Runtime. Install one to test that.", tested, place)
    return str(place / "bin/python")


@contextmanager
def _environment(cache: Cache, identity: Sequence[object]) -> Iterator[tuple[Path, bool]]:
    """Yield an environment's folder and whether it is ready. It is ready from then on, unless the block raises."""
    key = digest([*identity, sys.version])[:24]
    place = cache.hold(_KIND, key)
    with cache.exclusively(f"{_KIND}.{key}"):
        yield place, (ready := (place / "ready").exists())
        if not ready:
            (place / "ready").touch()


def _install(place: Path, packages: Sequence[str], remedy: str) -> None:
    """Make a new environment with these packages. Only the last line of pip's output is shown, and only on failure."""
    shutil.rmtree(place, ignore_errors=True)
    install = ["pip", "--python", str(place / "bin/python"), "install", "-q", "--no-compile", *packages]
    for step in (["venv", "--without-pip", str(place)], install):
        with doing(f"installing {packages[0]}"):
            done = subprocess.run([sys.executable, "-m", *step], capture_output=True, text=True, errors="replace")
        if done.returncode:
            shutil.rmtree(place, ignore_errors=True)
            said = without_credentials((done.stderr.strip().splitlines() or [""])[-1])
            raise MachineError(f"{packages[0]} cannot be installed: {said}. {remedy}")
