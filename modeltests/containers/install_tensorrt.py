"""Run inside an image build: `install_tensorrt.py VERSION PACKAGE...` installs TensorRT from NVIDIA's apt source.

NVIDIA's tarball is used instead if the context has one.
"""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Without a pin, apt would give the packages that ours depend on the newest version, and then refuse.
PIN = "Package: libnvinfer* libnvonnxparsers*\nPin: version {}\nPin-Priority: 1001\n"


def succeeds(*command: str) -> bool:
    """Run a command quietly, and say whether it succeeded."""
    return subprocess.run(command, capture_output=True).returncode == 0


def install_libraries(version: str, *packages: str) -> None:
    """Install these apt packages at this version, unless the base image has them."""
    if succeeds("dpkg", "-s", *packages):
        print("The base image has TensorRT already, so its version is kept.")
        return
    if not any("nvidia" in path.read_text(errors="replace") for path in apt_sources()):
        print("warning: the base image lacks NVIDIA's apt source, so TensorRT is not installed from it.")
        return
    Path("/etc/apt/preferences.d/tensorrt").write_text(PIN.format(version))
    subprocess.run(["apt-get", "update"], check=True)
    wanted = [f"{package}={version}" for package in packages]
    subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", *wanted], check=True)
    shutil.rmtree("/var/lib/apt/lists")


def apt_sources() -> "list[Path]":
    """List the files that name apt's sources."""
    return [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]


def install_bindings() -> None:
    """Install the Python module alone, for trt-native. pip's whole package would bring the libraries again."""
    query = ["dpkg-query", "--show", "--showformat=${Version}", "libnvinfer10"]
    if found := re.match(r"([0-9.]+)-.*\+cuda([0-9]+)", subprocess.run(query, capture_output=True, text=True).stdout):
        bindings = f"tensorrt-cu{found[2]}-bindings=={found[1]}.*"
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", bindings], check=True)


def install_archive(archive: Path, *, bindings: bool) -> None:
    """Unpack NVIDIA's tarball into the folders that apt would use, where build.sh and the loader look."""
    system = f"{platform.machine()}-linux-gnu"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xf", archive, "-C", folder, "--strip-components=1"], check=True)
        if not any(Path(folder).glob("lib/libnvinfer.so*")):
            sys.exit("The TensorRT archive has no lib/libnvinfer.so.")
        for part in ("lib", "include"):
            subprocess.run(["cp", "-a", f"{folder}/{part}/.", f"/usr/{part}/{system}/"], check=True)
        wheels = Path(folder).glob("python/tensorrt-*-cp{}{}-*.whl".format(*sys.version_info))
        for wheel in wheels if bindings else ():
            subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", wheel], check=True)
    subprocess.run(["ldconfig"], check=True)


if __name__ == "__main__":
    if (tarball := Path(__file__).with_name("tensorrt") / "tensorrt.tar.gz").exists():
        install_archive(tarball, bindings="libnvinfer10" in sys.argv)
    else:
        install_libraries(*sys.argv[1:])
        if "libnvinfer10" in sys.argv:
            install_bindings()
