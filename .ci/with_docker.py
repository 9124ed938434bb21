"""Run a command beside a private Docker engine that holds a Debian base image. Needs root.

The engine has its own socket and folders and leaves the host's network alone. The base image comes from
debootstrap, so no registry is needed. If the engine does not start, the Docker tests skip with its message.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASE_IMAGE = "modeltests-test-base"
PACKAGES = "python3,python3-venv,python3-dev,ca-certificates,git,build-essential"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
TARBALL = Path("/var/cache/modeltests-ci/bookworm-2.tar")
# The tests push and pull the image, and need none of these. They compile one C file, and link nothing.
UNUSED = [
    "*.deb",
    "*.a",
    "cc1plus",
    "lto1",
    "*-lto-dump*",
    "lib?san.so*",
    "./var/lib/apt/lists/*",
    "./var/cache/apt/*.bin",
]
UNUSED += [f"./usr/share/{folder}/*" for folder in ("doc", "info", "locale")]


def make_tarball() -> None:
    TARBALL.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TARBALL.parent) as folder:
        root, partial = Path(folder, "root"), Path(folder, "root.tar")
        command = ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", str(root)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        left_out = [f"--exclude={pattern}" for pattern in (*UNUSED, f".{CA_BUNDLE}")]
        subprocess.run(["tar", "-C", root, *left_out, "-cf", partial, "."], check=True)
        partial.replace(TARBALL)


def import_base_image(folder: Path) -> None:
    """Import the tarball with this host's CA bundle, which pip needs behind a proxy."""
    if not TARBALL.exists():
        make_tarball()
    copy = shutil.copy(TARBALL, folder / "base.tar")
    subprocess.run(["tar", "-C", "/", "-rf", copy, f".{CA_BUNDLE}"], check=True)
    subprocess.run(["docker", "import", "-c", f"ENV PIP_CERT={CA_BUNDLE}", copy, BASE_IMAGE], check=True)


def answers(engine: "subprocess.Popen[bytes]") -> bool:
    deadline = time.monotonic() + 60
    while engine.poll() is None and time.monotonic() < deadline:
        if subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
            return True
        time.sleep(0.5)
    return False


def main(command: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="dk", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        os.environ["DOCKER_HOST"] = f"unix://{folder}/docker.sock"
        places = [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"]
        network = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with (folder / "log").open("wb") as log:
            arguments = ["dockerd", "--host", os.environ["DOCKER_HOST"], *places, *network]
            engine = subprocess.Popen(arguments, stdout=log, stderr=log)
        try:
            if answers(engine):
                import_base_image(folder)
                os.environ["MODELTESTS_TEST_BASE_IMAGE"] = BASE_IMAGE
            else:
                os.environ["MODELTESTS_TEST_NO_DOCKER"] = (folder / "log").read_text()[-500:]
            return subprocess.run(command).returncode
        finally:
            engine.terminate()
            engine.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
