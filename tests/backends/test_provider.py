"""A provider's particulars stay behind one interface."""

import ast
import re
import shutil
import sys

import pytest

from modeltests.backends.failures import Failure, kind_of
from modeltests.common.errors import CaseError, DamagedFile
from tests.support import models
from tests.support.command import ROOT

# Reports, the history and the old command lines name targets only to show them. An image is built for its providers.
NOT_DECIDING = ("backends", "reports", "history", "old_harness", "containers")
NVIDIAS = re.compile(r"CUDA|TENSORRT|NATIVE|(cuda|tensorrt|trt-native)(-fp16)?|trt_\w+|\w+Provider")


def test_one_module_adds_a_provider(cli, suite):
    package = shutil.copytree(ROOT / "modeltests", cli.home / "modeltests")
    shutil.copy(ROOT / "tests/support/evaluator_provider.py", package / "backends/providers/evaluator.py")
    here = {"program": [sys.executable, "-m", "modeltests"]}
    done = cli("run", models.good(suite), "-e", "cpu,evaluator", "--runs", "3", **here)
    (result,) = (each for each in done.data["results"] if each["target"] == "evaluator")
    assert (done.code, result["placement"], result["timing"]["latency_ms"]["samples"]) == (0, {"Evaluator": 1}, 3)
    assert "evaluator" in (cli.folder / "summary.md").read_text()
    assert (cli.home / "locks/evaluator-0.timing").exists()

    done = cli.validate(suite, "--option", "evaluator:gain=2", targets="evaluator", **here)
    assert done.code == 1 and "Cause: it passes with no gain" in done.out
    done = cli.validate(suite, "--option", "evaluator:gian=2", targets="evaluator", **here)
    assert done.code == 2 and "'gain'" in done.err


def branches_on_a_provider(source):
    """The provider's names that the conditions of this code mention."""
    conditions = [
        part
        for node in ast.walk(ast.parse(source))
        for part in (
            [node]
            if isinstance(node, ast.Compare | ast.BoolOp)
            else [getattr(node, "test", None), *getattr(node, "ifs", ())]
        )
        if part
    ]
    words = [
        getattr(node, key, None) for part in conditions for node in ast.walk(part) for key in ("id", "attr", "value")
    ]
    return {word for word in words if isinstance(word, str) and NVIDIAS.fullmatch(word)} - {"ExecutionProvider"}


def test_no_module_outside_the_backends_asks_whether_it_is_cuda_or_tensorrt():
    package = ROOT / "modeltests"
    files = [path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in NOT_DECIDING]
    files.remove(ROOT / "modeltests/debug/bundle/repro.py")  # it runs where modeltests is not installed
    assert {str(path): found for path in files if (found := branches_on_a_provider(path.read_text()))} == {}


@pytest.mark.parametrize("line", ["x = 1 if target.provider == NATIVE else 2", "if name.startswith('cuda'): pass"])
def test_such_a_question_is_found(line):
    assert branches_on_a_provider(line)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (MemoryError(), Failure.OUT_OF_MEMORY),
        (RuntimeError("Failed to allocate memory for requested buffer"), Failure.OUT_OF_MEMORY),
        (RuntimeError("Load model from /a/out of memory/m.onnx failed: bad"), Failure.REFUSED),
        (RuntimeError("node 'bad_alloc' of /a/out of memory/m.onnx broke"), Failure.OTHER),
        (RuntimeError("TensorRT EP could not deserialize engine from cache: /tmp/e"), Failure.BAD_CACHE),
        (RuntimeError("cannot read /deserialized/m.onnx"), Failure.OTHER),
        (CaseError("out of memory.pb: no such input"), Failure.REFUSED),
        (DamagedFile("m.onnx: cut short"), Failure.DAMAGED_FILE),
    ],
)
def test_what_users_named_has_no_say_in_the_kind_of_a_failure(error, kind):
    assert kind_of(error, "/a/out of memory/m.onnx") is kind
