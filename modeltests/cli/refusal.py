"""Take an earlier verdict down when a command is refused before it starts, so that CI cannot publish it as new."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.files import absolute

Folders = Callable[[list[str]], list[Path]]  # finds a command's output folders in words that may not parse


def flag_value(argv: list[str], *spellings: str) -> str | None:
    """Read one flag, whatever else the words hold."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*spellings, dest="value")
    with suppress(ArgumentError):
        value: str | None = parser.parse_known_args(argv)[0].value
        return value
    return None


def named_output(argv: list[str]) -> list[Path]:
    """Give the folder that -o names. Without that flag, a mistyped one may have named another than the default."""
    output = flag_value(argv, "-o", "--output")
    if not output or sum(absolute(word.rpartition("=")[2] or ".") == absolute(output) for word in argv) > 1:
        return []  # one that is named twice is an input too
    return [absolute(output)]


def withdraw_verdicts(folders: Folders | None, argv: list[str], error: UserError) -> None:
    """Record the error in the place of any verdict in the command's folders."""
    if not folders:
        return
    from modeltests.results.folder import ResultFolder
    from modeltests.results.run import Run
    from modeltests.runner.output import withdrawing_verdict

    for path in folders(argv):
        with suppress(UserError, OSError), withdrawing_verdict(Run(), ResultFolder(path)):
            raise error
