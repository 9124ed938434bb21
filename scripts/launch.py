"""Set up the checkout's virtual environment if need be, then run one of its programs.

    python3 scripts/launch.py EXTRAS PROGRAM [ARGUMENT...]

EXTRAS is a comma-separated list, or "-". Where there is no NVIDIA driver, "gpu" is left out and "cpu" is added.
This file must start on any Python 3, so that it can say which one is needed.
"""

import ctypes
import fcntl
import hashlib
import os
import platform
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
CPU_WHEEL, GPU_WHEEL = "onnxruntime", "onnxruntime_gpu"
HAS_GPU_WHEEL = (sys.platform, platform.machine()) == ("linux", "x86_64")


def fail(message: str) -> NoReturn:
    """Print an error, and exit with the code for a machine that cannot do the job."""
    print(f"error: {message}", file=sys.stderr)
    sys.exit(MACHINE_ERROR)


def suitable_python() -> str:
    """Return an interpreter that is new enough for modeltests."""
    newer = (shutil.which(f"python3.{minor}") for minor in range(11, 20))
    for python in filter(None, (sys.executable, *newer)):
        if subprocess.call([python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]) == 0:
            return python
    fail("modeltests needs Python 3.11 or later. Install it, and put it on PATH.")


def has_nvidia_driver() -> bool:
    """Say whether NVIDIA's driver is installed."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def pip(*arguments: str) -> None:
    """Run the environment's pip, and show what it printed only if it fails."""
    command = [str(VENV / "bin/python"), "-m", "pip", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        sys.stderr.write(done.stdout.decode(errors="replace"))
        fail(f"pip could not {arguments[0]} the dependencies; its message is above. Check the network, and try again.")


def installed_runtimes() -> "set[str]":
    """Return the names of the builds of ONNX Runtime that the environment holds."""
    records = VENV.glob("lib/*/site-packages/*.dist-info/RECORD")
    claims = (record for record in records if b"\nonnxruntime/__init__.py," in b"\n" + record.read_bytes())
    return {record.parent.name.split("-")[0] for record in claims}


def with_one_runtime(extras: "set[str]") -> "set[str]":
    """Return the extras that leave exactly one build in the environment, and remove any that they would write over."""
    held = installed_runtimes()
    if held - {CPU_WHEEL, GPU_WHEEL}:  # the user put it there to test it
        return extras - {"cpu", "gpu", "dev"}
    needs_gpu_wheel = HAS_GPU_WHEEL and bool(extras & {"gpu", "dev"})
    if len(held) > 1 or (held == {CPU_WHEEL} and needs_gpu_wheel):
        print(f"Replacing {' and '.join(sorted(held))}, since builds of ONNX Runtime share a folder.", file=sys.stderr)
        pip("uninstall", "-q", "-y", *held)
        held = set()
    return extras - {"cpu"} if needs_gpu_wheel or held == {GPU_WHEEL} else extras


def install(wanted: "set[str]") -> None:
    """Bring the environment up to date with setup.cfg, with these extras and all that were asked for earlier."""
    stamp = VENV / "modeltests-installed"
    version = hashlib.sha256(bytes(ROOT) + (ROOT / "setup.cfg").read_bytes()).hexdigest()
    before = stamp.read_text().split() if stamp.exists() and (VENV / "bin/python").exists() else []
    if not (HAS_GPU_WHEEL and has_nvidia_driver()):
        wanted = wanted - {"gpu"} | {"cpu"}
    elif "cpu" in before:  # the machine has gained a GPU
        wanted = wanted | {"gpu"}
    if before[:1] == [version] and wanted <= set(before):
        return
    VENV.mkdir(parents=True, exist_ok=True)
    stamp.touch()  # so that a lack of permission is not taken for a fault of venv or pip
    print(f"Setting up {VENV}; this is done once.", file=sys.stderr)
    if not before and subprocess.call([suitable_python(), "-m", "venv", str(VENV)], stdout=sys.stderr):
        fail(f"{VENV}: cannot be made. On Debian and Ubuntu, install the package python3-venv.")
    stamp.write_text(" ".join(["unfinished", *before[1:]]))
    asked = wanted | set(before[1:])
    extras = with_one_runtime(asked)
    if "dev" in wanted - extras:
        fail(f"{VENV}: the tests would replace its ONNX Runtime. Set MODELTESTS_VENV to another folder for them.")
    pip("install", "-q", "-e", f"{ROOT}[{','.join(sorted(extras))}]" if extras else str(ROOT))
    stamp.write_text(" ".join([version, *sorted(asked)]))


def keep_saying(doing: "list[str]") -> None:
    """Print the last entry of `doing` now and then, so that a slow install is not taken for a hang."""
    while True:
        time.sleep(PATIENCE_S)
        print(f"Still {doing[-1]} {VENV}", file=sys.stderr)


def main(extras: str, program: str, *arguments: str) -> None:
    """Set up the environment, then replace this process with one of its programs."""
    doing = ["waiting for another command to set up"]
    try:
        threading.Thread(target=keep_saying, args=[doing], daemon=True).start()
        with Path(__file__).open() as lock:  # two first runs must not install at once
            fcntl.flock(lock, fcntl.LOCK_EX)
            doing.append("setting up")
            install(set(extras.split(",")) - {"-"})
        path = str(VENV / "bin" / program)
        os.execv(path, [path, *arguments])
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        remedy = "If another user made it, delete it, or set MODELTESTS_VENV to a folder of your own."
        fail(f"{VENV}: cannot be used ({error}). {remedy}")


def legacy(script: str) -> None:
    """Run an old script's command line. As it did, test the ONNX Runtime of this interpreter, if that has one."""
    if all(map(find_spec, ["modeltests", "xmlrunner"])):
        os.execv(sys.executable, [sys.executable, "-m", "modeltests", "legacy", script, *sys.argv[1:]])
    runs_models = script.startswith("benchmark")
    theirs = ["--python", sys.executable] if runs_models and find_spec("onnxruntime") else []
    main("gpu" if runs_models and not theirs else "-", "modeltests", "legacy", script, *theirs, *sys.argv[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
