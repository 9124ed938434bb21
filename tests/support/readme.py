"""The README's commands, as a shell would run them from a checkout."""

import re
import sys

from tests.support.command import ROOT

_BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
# A command that is added to the README fails here, until it has a name and a test.
RUN, TEST, OWN_MODELS, DOCTOR, DOCKER, QUALIFY = (line.partition(" #")[0] for line in "".join(_BLOCKS).splitlines())
(QUICK,) = re.findall(r"`(scripts/test.sh [^`]+)`", (ROOT / "README.md").read_text())


def execute(cli, command, more="", env=None):
    """In a folder that links to the checkout, and with the environment that the tests already have."""
    links = {"scripts": ROOT / "scripts", "run_perf_docker.sh": ROOT / "run_perf_docker.sh", ".venv": sys.prefix}
    for name, target in links.items():
        if not (cli.home / name).exists():
            (cli.home / name).symlink_to(target)
    return cli(f"{command} {more}", program=["bash", "-c"], env=env)
