"""The real WebGPU plugin, on a software Vulkan driver."""

import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from modeltests.common.locks import locked

PROVIDER, PACKAGE, MODULE = "WebGpuExecutionProvider", "onnxruntime-ep-webgpu", "onnxruntime_ep_webgpu"
SWIFTSHADER = "/usr/lib/chromium/vk_swiftshader_icd.json"
# Releases before 0.4 offer a device only if Linux lists a graphics card. They then run on whatever Vulkan has.
_LIST_A_CARD = """card=/sys/class/drm/card0/device; mount -t tmpfs none /sys/class && mkdir -p $card &&
echo 0x1002 >$card/vendor && echo 0x73bf >$card/device && exec "$@" """


def software_driver():
    """The variables that choose it."""
    driver = os.environ.get("MODELTESTS_TEST_VULKAN", SWIFTSHADER)
    if not (Path(driver).exists() and find_library("vulkan")):
        pytest.skip("no software Vulkan driver, or no Vulkan loader")
    return {"VK_ICD_FILENAMES": driver, "VK_DRIVER_FILES": driver, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}


def wheel(folder, version="0.4.0"):
    with locked(folder / "webgpu.lock"):
        if not any(folder.glob(pattern := f"{MODULE}-{version}-*.whl")):
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", f"{PACKAGE}=={version}"]
            subprocess.run([*download, "-d", folder], check=True)
    return next(folder.glob(pattern))


def with_a_fake_card(program):
    """The program in a mount namespace of its own, in which Linux lists a graphics card."""
    start = ["unshare", "--map-root-user", "--mount", "sh", "-c", _LIST_A_CARD, "sh"]
    if subprocess.run([*start, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a mount namespace")
    return [*start, *program]
