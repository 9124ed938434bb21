"""`modeltests legacy`, which the old scripts' names launch."""

import argparse
import logging
from collections.abc import Callable
from contextlib import suppress

from modeltests.cli.main import dispatch
from modeltests.cli.options import Command, arg
from modeltests.common.ci_commands import shell_line
from modeltests.common.files import write_atomically
from modeltests.common.privacy import is_secret
from modeltests.old_harness import builders, command_lines
from modeltests.old_harness.command_lines import Translation

log = logging.getLogger(__name__)

SCRIPTS: dict[str, Callable[[list[str], str], Translation]] = {
    "benchmark.py": command_lines.benchmark,
    "benchmark_wrapper.py": command_lines.benchmark,
    "perf.sh": command_lines.perf,
    "run_perf_machine.sh": command_lines.perf,
    "post.py": command_lines.poster,
    "build_image.py": builders.python_builder,
}


def translate(argv: list[str]) -> list[str]:
    """Hide all that follows the script's name from the parser, --help too, since it is the script's."""
    return [argv[0], *(f"--word={word}" for word in argv[1:])] if argv[:1] and argv[0] in SCRIPTS else argv[:1]


@Command(
    arg("script", choices=SCRIPTS, help="followed by its flags"),
    arg("--word", action="append", default=[], help=argparse.SUPPRESS),
    translate=translate,
)
def legacy_command(arguments: argparse.Namespace) -> int:
    """Run the command that an old script's flags stand for, with no project file unless they name one."""
    translation = SCRIPTS[arguments.script](arguments.word, arguments.script)
    words = [translation.arguments[0], "--no-config", *translation.arguments[1:]]
    log.info("This runs as: modeltests %s", shell_line(map(_public, words)))
    code = dispatch(words)
    for ours, theirs in translation.copies.items():
        if ours.exists():
            with suppress(FileNotFoundError):  # the old name lies in a folder that does not exist
                write_atomically(theirs, ours.read_bytes())
        else:  # there is no fail.csv after a pass, so an earlier copy must not stay
            theirs.unlink(missing_ok=True)
    return code


def _public(word: str) -> str:
    name, equals, value = word.removeprefix("--build-arg=").partition("=")
    return word.removesuffix(value) + "..." if equals and name.isidentifier() and is_secret(name, value) else word
