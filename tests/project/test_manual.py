"""The tutorial and the examples print what their pages show."""

import re
import shutil
from importlib.util import find_spec

import pytest

from tests.support import transcripts
from tests.support.command import ROOT

EXAMPLES = ROOT / "examples"
_SECTIONS = re.findall(r"^## [^\n]*`(\S+)`\n(.*?)(?=^## |\Z)", (EXAMPLES / "README.md").read_text(), re.M | re.S)
PAGES = {"tutorial": (ROOT / "docs/tutorial.md").read_text(), **dict(_SECTIONS)}
LEFT_BY_A_READER = shutil.ignore_patterns("models", "result", "explained", "main", "qualify", "*.onnx", "__pycache__")


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir()))
def test_an_example_prints_what_its_page_shows(cli, name, request):
    if name == "pytorch" and not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    if name == "quantised":
        shutil.copy(request.getfixturevalue("zoo") / "mnist-8/model.onnx", cli.home / "mnist-8.onnx")
    shutil.copytree(EXAMPLES / name, cli.home, ignore=LEFT_BY_A_READER, dirs_exist_ok=True)
    transcripts.follow(cli, PAGES[name])


@pytest.mark.parametrize(
    "block",
    [
        "$ echo diff: 0.68\ndiff: 0.69\n",
        "$ echo one; echo two\none\n",
        "$ echo one; echo two\n...\none\n",
        "$ false\n$ true\n",
        "$ false\n$ echo $?\n0\n",
        "$ false\n",
        "",
    ],
)
def test_a_page_that_shows_something_else_is_caught(cli, block):
    with pytest.raises(AssertionError):
        transcripts.follow(cli, f"```console\n{block}```\n")
