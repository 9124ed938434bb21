"""The README's commands. test_docker.py runs the one that needs an engine."""

import re

import pytest

from tests.support import models, readme
from tests.support.command import ROOT

pytestmark = [pytest.mark.network, pytest.mark.no_gpu]


def test_the_first_command_validates_and_times_the_built_in_models(cli):
    done = readme.execute(cli, readme.RUN)
    assert done.code == 0 and all(result["timing"] for result in done.data["results"]), done.text
    assert "cpu works" in readme.execute(cli, readme.DOCTOR).out


def test_the_second_runs_the_tests(cli):
    done = readme.execute(cli, readme.TEST, env={"PYTEST_ADDOPTS": "tests/runner/test_verdict.py -p no:cacheprovider"})
    assert done.code == 0 and " passed" in done.out, done.text


def test_ones_own_models_do_not_pass_on_the_cpu_alone_where_a_gpu_is_asked_for(cli):
    models.good(cli.home / "path/to/models")
    done = readme.execute(cli, readme.OWN_MODELS)
    assert done.code == 3 and "cuda does not work here" in done.err, done.text


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (name or page.name)
        assert linked.exists(), name
        headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
