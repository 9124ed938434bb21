"""Run inside an image build: `install_tensorrt.py VERSION PACKAGE...` installs TensorRT from NVIDIA's apt source."""

import shutil
import subprocess
import sys
from pathlib import Path


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def main(version: str, *packages: str) -> None:
    if succeeds("dpkg", "-s", *packages):
        print("The base image has TensorRT already, so its version is kept.")
        return
    if not any("nvidia" in path.read_text(errors="replace") for path in apt_sources()):
        print("warning: the base image lacks NVIDIA's apt source, so TensorRT is not installed from it.")
        return
    # Without a pin, apt would give the packages that these depend on the newest version, and then refuse.
    pin = f"Package: libnvinfer* libnvonnxparsers*\nPin: version {version}\nPin-Priority: 1001\n"
    Path("/etc/apt/preferences.d/tensorrt").write_text(pin)
    subprocess.run(["apt-get", "update"], check=True)
    wanted = [f"{package}={version}" for package in packages]
    subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", *wanted], check=True)
    shutil.rmtree("/var/lib/apt/lists")


def apt_sources() -> "list[Path]":
    return [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]


if __name__ == "__main__":
    main(*sys.argv[1:])
