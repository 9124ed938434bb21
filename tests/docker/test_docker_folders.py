"""What a Docker job that makes no result leaves in its result and artifact folders."""

import re

import pytest

from tests.docker.test_docker import BASE, artifacts, image, run, wheel  # noqa: F401
from tests.runner.test_full_disk import passes_in
from tests.support import models
from tests.support.command import ROOT, read_results

pytestmark = [pytest.mark.docker, pytest.mark.xdist_group("docker")]


def test_a_failed_build_keeps_the_earlier_results_and_publishes_none_of_them(cli, image, wheel, suite):  # noqa: F811
    quick = ["-m", models.good(suite), "--mode", "validate"]
    good = run(cli, image, *quick).data
    folders = [cli.folder, cli.home / "Artifact/result/group"]
    text = (ROOT / "dockerfiles/Dockerfile.cpu").read_text()
    (broken := cli.home / "Dockerfile.broken").write_text(re.sub(r"(?m)^FROM .*", r"\g<0>\nRUN exit 1", text))
    failed_build = ["modeltests-test-broken", *quick, "--dockerfile", broken, "--wheel", wheel, *BASE]
    for words, code in ((failed_build, 3), ([image, "-m", suite / "typo"], 2)):
        done = run(cli, *words)
        assert (done.code, done.data["results"], artifacts(cli)["results"]) == (code, [], []), done.text
        assert all(not passes_in(folder) and read_results(folder / ".earlier") == good for folder in folders)
        assert not (folders[1] / "journal.jsonl").exists()
    done = run(cli, image, *quick, "--resume")
    assert (done.code, done.data["run"]["reused"], artifacts(cli)) == (0, 1, done.data)
    assert (folders[1] / "journal.jsonl").exists() and not any((folder / ".earlier").exists() for folder in folders)
