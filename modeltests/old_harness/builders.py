"""The old image builders, as arguments of `modeltests build-image`."""

import argparse
import logging
import re
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.old_harness.command_lines import Translation

log = logging.getLogger(__name__)

_CUDA_IMAGES = {
    "12.4": "12.4.1",
    "12.5": "12.5.1",
    "12.6": "12.6.3",
    "12.8": "12.8.1",
    "12.9": "12.9.1",
    "13.0": "13.0.2",
}


def shell_builder(argv: list[str]) -> list[str]:
    """Translate build_image.sh. Its -o named a Dockerfile: the base stage's beside -p, and later the only one."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("-p", "-o", "-t"):
        parser.add_argument(flag)
    old, rest = parser.parse_known_args(argv)
    if old.p and old.o:
        log.warning("-o %s is not used: our Dockerfiles have their own base stage. --base-image changes it.", old.o)
    words = []
    if dockerfile := old.p or old.o:
        words += ["-p", _our_dockerfile(dockerfile)]
    if old.t:
        words += _tensorrt_flags(old.t)
    return words + rest


def python_builder(argv: list[str], program: str = "build_image.py") -> Translation:
    """Translate build_image.py into `modeltests build-image`."""
    parser = argparse.ArgumentParser(prog=program, allow_abbrev=False, epilog="Other flags go to build_image.sh.")
    add = parser.add_argument
    add("-r", "--repo_path", required=True)
    add("-i", "--image_name", required=True)
    add("-b", "--branch")
    add("-t", "--trt_version")
    add("-a", "--cuda_arch")
    add("-o", "--oss_parser_commit_id")
    add("--use_tensorrt_oss_parser", action="store_true")
    add("--install_bin", action="store_true")
    add("--tar_cuda_version")
    add("--trt_bins_dir")
    old, rest = parser.parse_known_args(argv)
    flags = {"--repo": old.repo_path, "--image": old.image_name, "--branch": old.branch, "--cuda-arch": old.cuda_arch}
    words = [f"{flag}={value}" for flag, value in flags.items() if value]
    if old.use_tensorrt_oss_parser:
        words.append(f"--oss-parser={old.oss_parser_commit_id or 'pinned'}")
    elif old.oss_parser_commit_id:
        log.warning("--oss_parser_commit_id is not used without --use_tensorrt_oss_parser")
    if not old.install_bin:
        if old.trt_version:
            words += _tensorrt_flags(old.trt_version)
        return Translation(["build-image", *words, *rest])
    if not (old.trt_version and old.tar_cuda_version and old.trt_bins_dir):
        raise UserError("--install_bin needs -t, --tar_cuda_version and --trt_bins_dir. Give all three.")
    name = f"TensorRT-{old.trt_version}.Linux.x86_64-gnu.cuda-{old.tar_cuda_version}.tar.gz"
    places = [Path(old.trt_bins_dir, name), Path(old.repo_path, old.trt_bins_dir, name)]
    archive = next((place for place in places if place.exists()), places[0])
    return Translation(
        ["build-image", *words, f"--tensorrt-archive={archive}", _cuda_flag(old.tar_cuda_version), *rest]
    )


def _our_dockerfile(dockerfile: str) -> str:
    """Swap one of ONNX Runtime's own Dockerfiles for ours, since theirs put no modeltests into the image."""
    path = Path(dockerfile)
    theirs = re.fullmatch(r"Dockerfile\.(tensorrt(-perf)?|ubuntu_cuda\w*_tensorrt\w*|ubuntu_tensorrt_bin)", path.name)
    if not theirs or (path.is_file() and b"MODELTESTS_IMAGE_RECORD" in path.read_bytes()):
        return dockerfile
    if path.exists() or path.name != "Dockerfile.tensorrt-perf":
        log.warning("%s is ONNX Runtime's, so our Dockerfile.tensorrt-perf is built in its place", dockerfile)
    return "Dockerfile.tensorrt-perf"


def _tensorrt_flags(version: str) -> list[str]:
    """Translate -t: 22.04 is a release of NVIDIA's container, and 10.9_cuda12.8_cudnn9 a row of the old table."""
    if re.fullmatch(r"2[0-9]\.[01][0-9]", version):
        return [f"--base-image=nvcr.io/nvidia/tensorrt:{version}-py3"]
    if found := re.fullmatch(r"([0-9.]+)[._]cuda_?([0-9]+)[._]([0-9]+)_cudnn_?[0-9]+", version):
        return [f"--tensorrt={found[1]}", _cuda_flag(f"{found[2]}.{found[3]}")]
    return [f"--tensorrt={version}"]


def _cuda_flag(version: str) -> str:
    return f"--build-arg=CUDA_IMAGE_VERSION={_CUDA_IMAGES.get(version, f'{version}.0')}"
