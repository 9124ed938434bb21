"""Run inside an image build: `install_tensorrt.py VERSION PACKAGE...` installs TensorRT from NVIDIA's apt source."""

import re
import shutil
import subprocess
import sys
from pathlib import Path


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def install_libraries(version: str, *packages: str) -> None:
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


def install_bindings() -> None:
    """For trt-native: the Python module alone, since pip's whole package would bring the libraries again."""
    query = ["dpkg-query", "--show", "--showformat=${Version}", "libnvinfer10"]
    if found := re.match(r"([0-9.]+)-.*\+cuda([0-9]+)", subprocess.run(query, capture_output=True, text=True).stdout):
        bindings = f"tensorrt-cu{found[2]}-bindings=={found[1]}.*"
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", bindings], check=True)


if __name__ == "__main__":
    install_libraries(*sys.argv[1:])
    if "libnvinfer10" in sys.argv:
        install_bindings()
