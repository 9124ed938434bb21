"""Decoders that are stepped on a real GPU.

The builder's models are made from SmolLM2-135M-Instruct in MODELTESTS_TEST_MODELS. That needs onnxruntime-genai, in
this Python or in the one that MODELTESTS_TEST_TORCH names.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from modeltests.accuracy.steps.tasks import ALONE, PADDED, SHARED
from tests.support.decoders import genai_decoder, shift_positions

pytestmark = pytest.mark.gpu


def test_the_built_in_decoder_passes_until_its_positions_are_off_by_one(cli, suite):
    shift_positions(genai_decoder(suite / "shifted", int4=True))
    done = cli.validate("builtin", suite, "-k", "text-decoder", "-k", "shifted", targets="cuda,cuda-fp16")
    for target in ("cuda", "cuda-fp16"):
        sound, wrong = done.result("text-decoder", target), done.result("shifted", target)
        assert sound["status"] == "pass" and sound["stepped"]["ways"][:2] == [ALONE, PADDED], done.text
        assert wrong["status"] == "mismatch" and wrong["stepped"]["wrong_step"] == 1, done.text
        assert "so the export is at fault" in wrong["message"]
    assert "GroupQueryAttention" not in str(done.result("text-decoder", "cuda-fp16")["fell_back"])


@pytest.mark.parametrize("layers", [pytest.param(3, id="short"), pytest.param(30, id="whole", marks=pytest.mark.slow)])
@pytest.mark.parametrize("precision", ["fp16", "int4"])
def test_the_builders_model_for_cuda_passes_with_no_flag(cli, tmp_path, precision, layers):
    source = Path(os.environ.get("MODELTESTS_TEST_MODELS", "/nonexistent"), "SmolLM2-135M-Instruct")
    if not source.is_dir():
        pytest.skip(f"MODELTESTS_TEST_MODELS does not name a folder with {source.name}")
    builder = [os.environ.get("MODELTESTS_TEST_TORCH", sys.executable), "-m", "onnxruntime_genai.models.builder"]
    flags = ["-i", source, "-o", tmp_path / precision, "-p", precision, "-e", "cuda", "-c", tmp_path / "cache"]
    subprocess.run([*builder, *flags, "--extra_options", f"num_hidden_layers={layers}"], check=True)
    done = cli.validate(tmp_path / precision, targets="cuda")
    result = done.result(precision)
    assert (done.code, result["status"]) == (0, "pass"), done.text
    assert result["stepped"]["ways"] == [ALONE, PADDED, SHARED]
    print(f"{precision}: its steps used {result['stepped']['tolerance_used']:.2f} of their bound")
