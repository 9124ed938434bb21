"""Set up the checkout's virtual environment if need be, then run one of its programs.

    python3 scripts/launch.py EXTRAS PROGRAM [ARGUMENT...]

EXTRAS is a comma-separated list, or "-". The extra "gpu" counts only where there is an NVIDIA driver.
This file must start on any Python 3, so that it can say which one is needed.
"""

import ctypes
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
VENV = Path(os.environ.get("MODELTESTS_VENV") or ROOT / ".venv").absolute()
MACHINE_ERROR = 3
PATIENCE_S = 20


def fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(MACHINE_ERROR)


def suitable_python() -> str:
    newer = (shutil.which(f"python3.{minor}") for minor in range(11, 20))
    for python in filter(None, (sys.executable, *newer)):
        if subprocess.call([python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]) == 0:
            return python
    fail("modeltests needs Python 3.11 or later. Install it, and put it on PATH.")


def has_nvidia_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def install(extras: "set[str]") -> None:
    stamp = VENV / "modeltests-installed"
    version = hashlib.sha256(bytes(ROOT) + (ROOT / "setup.cfg").read_bytes()).hexdigest()
    before = stamp.read_text().split() if stamp.exists() and (VENV / "bin/python").exists() else []
    if before[:1] == [version] and extras <= set(before):
        return
    extras = extras | set(before[1:])
    print(f"Setting up {VENV}; this is done once.", file=sys.stderr)
    if not before and subprocess.call([suitable_python(), "-m", "venv", str(VENV)], stdout=sys.stderr):
        fail(f"{VENV}: cannot be made. On Debian and Ubuntu, install the package python3-venv.")
    project = f"{ROOT}[{','.join(sorted(extras))}]" if extras else str(ROOT)
    if subprocess.call([str(VENV / "bin/python"), "-m", "pip", "install", "-q", "-e", project], stdout=sys.stderr):
        fail("pip could not install the dependencies; its message is above. Check the network, and try again.")
    stamp.write_text(" ".join([version, *sorted(extras)]))


def keep_saying(doing: "list[str]") -> None:
    while True:
        time.sleep(PATIENCE_S)
        print(f"Still {doing[-1]} {VENV}", file=sys.stderr)


def main(extras: str, program: str, *arguments: str) -> None:
    doing = ["waiting for another command to set up"]
    try:
        threading.Thread(target=keep_saying, args=[doing], daemon=True).start()
        wanted = {extra for extra in extras.split(",") if extra != "-" and (extra != "gpu" or has_nvidia_driver())}
        with Path(__file__).open() as lock:  # two first runs must not install at once
            fcntl.flock(lock, fcntl.LOCK_EX)
            doing.append("setting up")
            install(wanted)
    except KeyboardInterrupt:
        sys.exit(130)
    path = str(VENV / "bin" / program)
    os.execv(path, [path, *arguments])


def legacy(script: str) -> None:
    """The old scripts tested the ONNX Runtime of the interpreter that ran them, so that holds where it has one."""
    if all(map(find_spec, ["modeltests", "xmlrunner"])):
        os.execv(sys.executable, [sys.executable, "-m", "modeltests", "legacy", script, *sys.argv[1:]])
    runs_models = script.startswith("benchmark")
    theirs = ["--python", sys.executable] if runs_models and find_spec("onnxruntime") else []
    main("gpu" if runs_models and not theirs else "-", "modeltests", "legacy", script, *theirs, *sys.argv[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
