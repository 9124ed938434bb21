"""One declaration is all that an option needs."""

import shutil
import sys

import pytest

from modeltests.cli.main import COMMANDS
from modeltests.history import location
from modeltests.options.settings import FLAGS
from tests.old_harness.interface import parser_of
from tests.support import models
from tests.support.command import ROOT

NEW = '    depth: int = RUN.option(1, "--depth N", "look this deep", count, shards=True)\n'
KEYWORDS = (
    "from modeltests.options.keywords import settings_from as read; new, old = read({'depth': 5}), read({}); "
    "print(new.depth, new.for_container().arguments(), new.alike_in_all_shards(), old.alike_in_all_shards())"
)


def test_a_new_option_takes_one_line(cli, suite):
    shutil.copytree(ROOT / "modeltests", cli.home / "modeltests")  # Python imports from the current folder first
    source = cli.home / "modeltests/options/settings.py"
    source.write_text(source.read_text().replace("\n    @property\n", f"{NEW}\n    @property\n", 1))
    copy = [sys.executable, "-m", "modeltests"]

    shown = " ".join(cli("qualify", "--help", program=copy).out.partition("how the run goes:")[2].split())
    assert "--depth N look this deep (default: 1)" in shown.partition("timing:")[0]
    assert cli("-c", KEYWORDS, program=[sys.executable]).out == "5 ['--depth', '5'] {'depth': 5} {}\n"
    (cli.home / "modeltests.toml").write_text("depth = 3")
    assert cli.validate(models.off_by(suite, 1), program=copy).result("suite")["reproduce"].endswith("--depth 3")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_has_help(command):
    parser = parser_of(command)
    assert parser.format_help().startswith(f"usage: modeltests {command}")
    assert [action.option_strings for action in parser._actions if action.option_strings and not action.help] == []


def test_run_takes_every_option():
    assert set(parser_of("run").get_default("declared")) == set(FLAGS)


def test_qualify_offers_no_flag_that_it_refuses(cli):
    shown = parser_of("qualify").format_help()
    assert [flag for flag in ("--baseline", "--resume", "--stream", "--runs", "--db") if flag in shown] == []
    done = cli("qualify", "--base", sys.executable, "--new", sys.executable, "--resume")
    assert done.code == 2 and "takes none of" in done.err


def test_the_declaration_of_db_names_the_variables_that_the_history_reads():
    assert FLAGS["db"].yields_to == (location.URL_VARIABLE,) and location.PASSWORD_VARIABLE in FLAGS["db"].help
