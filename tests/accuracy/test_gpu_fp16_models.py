"""Real models whose values overflow FP16, on a real GPU. They are exported from the folders in MODELTESTS_TEST_MODELS.

That needs torch, transformers and onnxruntime-genai, in this Python or in the one that MODELTESTS_TEST_TORCH names.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from benchmarks.accuracy import weight_faults
from modeltests.worker.fp16 import convert

pytestmark = pytest.mark.gpu

SOURCES = {"encoder": "flan-t5-small", "decoder": "SmolLM2-135M-Instruct", "builder": "SmolLM2-135M-Instruct"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(kind):
        source = Path(os.environ.get("MODELTESTS_TEST_MODELS", "/nonexistent"), SOURCES[kind])
        if not source.is_dir():
            pytest.skip(f"MODELTESTS_TEST_MODELS does not name a folder with {SOURCES[kind]}")
        python, folder = os.environ.get("MODELTESTS_TEST_TORCH", sys.executable), tmp_path_factory.mktemp(kind)
        script = Path(weight_faults.__file__).with_name("fp16_models.py")
        subprocess.run([python, script, kind, source, folder / kind], check=True)
        return folder / kind

    return export


@pytest.mark.parametrize("kind", SOURCES)
def test_it_passes_with_most_products_in_fp16_until_a_weight_is_wrong(cli, tmp_path, exported, kind):
    case = exported(kind)
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    products = [node for node in graph.node if node.op_type == "MatMul"]
    done = cli.validate(case, "--diagnose-budget", 0, targets="cuda-fp16")
    result = done.result(kind)
    assert (done.code, result["status"]) == (0, "pass"), done.text
    assert result["outputs"] and not any(check["weak"] for check in result["outputs"]), done.text
    kept = [each["operator"] for each in result["kept_in_fp32"]]
    print(f"{kind}: {len(kept)} nodes in FP32, with {kept.count('MatMul')} of {len(products)} products")
    assert kept and kept.count("MatMul") <= 0.1 * len(products)

    weights = {tensor.name for tensor in graph.initializer}
    weight = [node.input[1] for node in products if node.input[1] in weights][-6]
    fault = weight_faults.variables_for((weight, weight_faults.five_percent_off, 0), tmp_path)
    done = cli.validate(case, "--diagnose-budget", 0, targets="cuda-fp16", env=fault)
    assert done.result(kind)["status"] == "mismatch", done.text


def test_the_encoders_plain_port_is_no_go_on_a_cpu_and_a_gpu_and_its_repair_is_a_go(cli, tmp_path, exported):
    base, port, repaired = exported("encoder") / "model.onnx", tmp_path / "port.onnx", tmp_path / "repaired.onnx"
    convert(base, port)

    def qualify(new, samples, target, *flags):
        files = ["--base", base, "--new", new, "--samples", base.parents[1] / f"{samples}.npz"]
        return cli("qualify", *files, "-e", target, "--require", "cosine>=0.99", *flags)

    done = qualify(port, "tuning", "cpu")
    assert done.code == 1 and "(Pow) reaches" in done.out, done.text
    assert qualify(port, "tuning", "cuda").code == 1
    done = qualify(port, "tuning", "cpu", "--repair", repaired)
    assert repaired.exists(), done.text
    done = qualify(repaired, "fresh", "cuda")
    assert done.code == 0, done.text
