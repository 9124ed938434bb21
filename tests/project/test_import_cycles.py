"""No module of the package may import itself by way of others, even in a function or for typing alone."""

import shutil
import subprocess
import sys

import pytest

from tests.support.command import ROOT

# The root is left out: Python runs it before any module, and it offers the API that is built on them.
FIND_A_CYCLE = """
import graphlib, grimp
graph = grimp.build_graph("modeltests", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"modeltests"}}
graphlib.TopologicalSorter(imports).prepare()
"""


def errors_in(folder):
    return subprocess.run([sys.executable, "-c", FIND_A_CYCLE], cwd=folder, capture_output=True, text=True).stderr


def test_the_package_has_no_import_cycle():
    assert errors_in(ROOT) == ""


@pytest.mark.parametrize("opening", ["if TYPE_CHECKING:", "def later():"])
def test_a_planted_cycle_is_named(tmp_path, opening):
    shutil.copytree(ROOT / "modeltests", tmp_path / "modeltests", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "modeltests/rules/selectors.py").open("a") as file:
        file.write(f"{opening}\n    from modeltests.rules.decide import Policy\n")
    said = errors_in(tmp_path)
    assert "CycleError" in said and "modeltests.rules.selectors" in said
