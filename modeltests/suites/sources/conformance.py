"""`onnx-conformance`: the operator tests of the installed onnx package."""

import importlib.metadata
import logging
import shutil
import warnings
from pathlib import Path
from typing import Any

from modeltests.suites.discovery import folders
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace

log = logging.getLogger(__name__)

NAME = "onnx-conformance"
_KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")  # `light` has constant weights, `real` no files


def open_conformance(workspace: Workspace) -> Suite:
    """List the operator tests, after writing them to the cache if this onnx and numpy have not done so yet."""
    key = f"onnx-{importlib.metadata.version('onnx')}-numpy-{importlib.metadata.version('numpy')}"
    place = workspace.cache.hold("conformance", key)
    with workspace.cache.exclusively(f"conformance.{key}"):
        if not (place / "tests").is_dir():
            log.info("Writing out the onnx package's tests; this is done once")
            shutil.rmtree(place, ignore_errors=True)
            _write(place / "partial")
            (place / "partial").rename(place / "tests")
    return Suite(NAME, folders.scan(place / "tests", NAME))


def _write(folder: Path) -> None:
    """Write the tests in the zoo's layout. Older releases ship the node tests as files; newer ones generate them."""
    from onnx.backend.test.loader import DATA_DIR, load_model_tests

    from modeltests.suites.data.values import write_data_set

    for kind in _KINDS:
        if (shipped := Path(DATA_DIR, kind)).is_dir():
            shutil.copytree(shipped, folder / kind, copy_function=shutil.copyfile)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they overflow and divide by zero on purpose
        tests: list[Any] = [] if (folder / "node").exists() else load_model_tests(kind="node")
    for test in tests:
        place, graph = folder / "node" / test.name, test.model.graph
        place.mkdir(parents=True, exist_ok=True)
        (place / "model.onnx").write_bytes(test.model.SerializeToString())
        for number, (inputs, outputs) in enumerate(test.data_sets):
            write_data_set(place / f"test_data_set_{number}", "input", list(graph.input), list(inputs))
            write_data_set(place / f"test_data_set_{number}", "output", list(graph.output), list(outputs))
