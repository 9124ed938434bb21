"""A Python environment around one build of ONNX Runtime, kept in the cache."""

import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

from modeltests.common.cache import Cache
from modeltests.common.codec import digest
from modeltests.common.errors import MachineError
from modeltests.common.files import sha256
from modeltests.common.text import without_credentials

log = logging.getLogger(__name__)

QUICK_DTYPES = "ml-dtypes!=0.7.0"  # as in setup.cfg
_KIND = "environments"
_BEFORE_NUMPY_2 = re.compile(r"(-|==)1\.1[0-8]\.")


def interpreter_with(cache: Cache, build: Path | str) -> str:
    """`build` is a wheel or a requirement. The interpreter is safe to use until the cache is closed."""
    key = digest([sha256(build) if isinstance(build, Path) else build, sys.executable, sys.version])[:24]
    place, name = cache.hold(_KIND, key), build.name if isinstance(build, Path) else build
    with cache.exclusively(f"{_KIND}.{key}"):
        if not (place / "ready").exists():
            log.info("Installing %s into an environment of its own", name)
            shutil.rmtree(place, ignore_errors=True)
            packages = [str(build), "onnx", QUICK_DTYPES, "numpy<2" if _BEFORE_NUMPY_2.search(name) else "numpy"]
            install = ["pip", "--python", str(place / "bin/python"), "install", "-q", "--no-compile", *packages]
            for step in (["venv", "--without-pip", str(place)], install):
                done = subprocess.run([sys.executable, "-m", *step], capture_output=True, text=True, errors="replace")
                if done.returncode:
                    shutil.rmtree(place, ignore_errors=True)
                    said = without_credentials((done.stderr.strip().splitlines() or [""])[-1])
                    raise MachineError(f"{build} cannot be installed: {said}. Check that it suits this Python.")
            (place / "ready").touch()
    return str(place / "bin/python")
