"""Plugins on a real NVIDIA GPU: `pytest -m gpu`."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.accuracy.test_deep import FAINT
from tests.support import models
from tests.support.networks import CANCELLING, write_network
from tests.support.webgpu import MODULE, PROVIDER

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec(MODULE), reason=f"{MODULE} is not installed")]


def test_webgpu_and_cuda_as_a_plugin_are_timed_on_one_card_under_one_lock(cli, suite):
    cuda = Path(find_spec("onnxruntime").origin).parent / "capi/libonnxruntime_providers_cuda.so"
    done = cli("run", models.good(suite), "--plugin", MODULE, "--plugin", cuda, "-t", 20)
    assert done.code == 0 and [result["target"] for result in done.data["results"]] == [PROVIDER, "cuda"], done.text
    environments = done.data["environments"].values()
    assert {each["plugin"]["name"] for each in environments} == {MODULE, cuda.name}
    ((gpu, capability),) = {(each["gpu"], each["compute_capability"]) for each in environments}
    assert gpu.startswith("NVIDIA") and capability
    assert all(result["timing"]["gpu"]["peak_memory_mib"] > 10 for result in done.data["results"])
    assert len({path.stem for path in (cli.home / "locks").glob("gpu-*")}) == 1
    assert cli("run", suite, "--plugin", cuda, "--timing-mode", "cuda-graph", "-t", 5).code == 0
    assert "has no device 99" in cli("run", suite, "--plugin", cuda, "--option", "cuda:device_id=99").err


def test_webgpu_in_fp16_is_calibrated_and_checked_node_by_node(cli, suite):
    write_network(suite / "sensitive", CANCELLING)
    write_network(suite / "faint", FAINT)
    write_network(suite / "wrong", change=lambda y: y * np.float32(1.05))
    done = cli.validate(suite, "--plugin", MODULE, "--deep", targets="webgpu-fp16")
    assert done.statuses == {"sensitive": "pass", "faint": "pass", "wrong": "mismatch"}, done.text
    rounding = done.result("sensitive")["outputs"][0]["rounding"]
    assert rounding["decided"] and 1 / 2.5 < rounding["rms_error"] / rounding["predicted_rms"] < 2.5
