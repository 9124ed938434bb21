"""Declare a command, give it the flags of the declared options, and read them back."""

import json
import shutil
import sys
from argparse import SUPPRESS, Action, ArgumentParser, HelpFormatter, Namespace
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, partial
from operator import methodcaller
from pathlib import Path
from typing import Any

from modeltests.cli.refusal import Folders, withdraw_verdicts
from modeltests.common.codec import encode
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.options import settings as declared
from modeltests.options.flags import Flag, Group
from modeltests.options.project_file import Choices, add_project_flags, with_project_file
from modeltests.options.settings import CASES, FILES, FLAGS, Settings
from modeltests.suites.catalogue import NAMED, USERS_OWN

SUITE_HELP = "a folder, an .onnx file, an archive, a model list (.json), or a name: " + ", ".join([*NAMED, *USERS_OWN])
SELECTION = (CASES, declared.TARGET, declared.RULES, declared.SHARDS)
EXECUTION, STORES = (declared.RUN, declared.TIMING, declared.GATE), (FILES, declared.DOWNLOADS)
DEFAULT_SUITES = ["builtin"]  # `is` tells it from a suite that the user named

arg = partial(methodcaller, "add_argument")  # an argument that is one command's own, as argparse takes it


class Command:
    """A decorator that makes a command of a function, which takes the parsed arguments and returns the exit code.

    Each of `own` adds arguments to the parser, and `shared` lists groups and keys of the declared options. A `hidden`
    key parses, but is not shown or used, and a key in `not_from_file` is not read from the project file. `translate`
    rewrites the old harness's flags before they are parsed. `folders` finds where the command leaves its verdict, in
    case its options are refused.
    """

    def __init__(
        self,
        *own: Callable[[ArgumentParser], object],
        shared: Collection[Group | str] = (),
        hidden: Collection[str] = (),
        not_from_file: Collection[str] = (),
        epilog: str = "",
        translate: Callable[[list[str]], list[str]] = list,
        folders: Folders | None = None,
    ) -> None:
        self.own = own
        self.shared = shared
        self.hidden = hidden
        self.not_from_file = not_from_file
        self.epilog = epilog
        self.translate = translate
        self.folders = folders

    def __call__(self, main: Callable[[Namespace], int]) -> "Command":
        """Take the function that runs the command."""
        self.main = main
        return self

    def parse(self, parser: ArgumentParser, argv: list[str]) -> Namespace:
        """Give the parser this command's arguments, and parse the words with it."""
        parser.epilog, parser.formatter_class = self.epilog, _ShortUsage
        for add in self.own:
            add(parser)
        if taken := [key for key in _add_flags(parser, self.shared, self.hidden) if key not in self.hidden]:
            add_project_flags(parser, taken)
        refused = partial(withdraw_verdicts, self.folders, argv)
        parser.set_defaults(declared=taken, not_from_file=self.not_from_file, refused=refused)
        try:
            return parser.parse_intermixed_args(self.translate(argv))
        except (SystemExit, UserError) as error:
            if not isinstance(error, SystemExit) or error.code:  # --help is no refusal
                refused(UserError("the command line could not be read. The command's log says why."))
            raise


class _ShortUsage(HelpFormatter):
    """Leaves optional flags out of the usage line, which opens --help and every usage error."""

    def __init__(self, prog: str) -> None:
        super().__init__(f"{prog} [options]")

    def add_usage(
        self, usage: str | None, actions: Iterable[Action], groups: object, prefix: str | None = None
    ) -> None:
        """Add the usage line, with operands and required flags alone."""
        super().add_usage(usage, [each for each in actions if each.required or not each.option_strings], [], prefix)


def _add_flags(parser: ArgumentParser, chosen: Collection[Group | str], hidden: Collection[str]) -> list[str]:
    flags = [flag for each in chosen for flag in FLAGS.values() if each in (flag.group, flag.key)]
    heading = cache(parser.add_argument_group)
    for flag in flags:
        text = SUPPRESS if flag.key in hidden else _help(flag).replace("%", "%%")
        heading(flag.group.title).add_argument(*flag.spellings, dest=_attribute(flag.key), help=text, **_parsing(flag))
    return [flag.key for flag in flags]


def _parsing(flag: Flag) -> dict[str, Any]:
    """Give the keywords that tell argparse how to read a flag's value."""
    if flag.is_switch:
        return {"action": "store_const", "const": True}
    action = "append" if flag.repeats else "store"
    if isinstance(flag.read, Mapping):
        return {"action": action, "choices": list(flag.read)}
    return {"action": action, "metavar": flag.usage.split()[-1], "type": None if flag.repeats else flag.read}


def _help(flag: Flag) -> str:
    if flag.repeats:
        return f"{flag.help} (may be repeated)"
    if flag.default and "(default" not in flag.help:
        return f"{flag.help} (default: {flag.text(flag.default).removesuffix('.0')})"
    return flag.help


def _attribute(key: str) -> str:
    return key.replace("-", "_")


def add_suites(parser: ArgumentParser) -> None:
    """Add the suites that a command works on."""
    text = f"{SUITE_HELP} (default: the project file's, or builtin)"
    parser.add_argument("suites", nargs="*", default=DEFAULT_SUITES, metavar="SUITE", help=text)


def choices(arguments: Namespace, *also: str) -> Choices:
    """Merge the parsed flags with the project file. `also` are its other keys that the command takes."""
    taken = [*arguments.declared, *also]
    typed = {key: getattr(arguments, _attribute(key)) for key in (*taken, "config")}
    if typed.get("suites") is DEFAULT_SUITES:
        del typed["suites"]
    try:
        merged = with_project_file(typed, set(taken).difference(arguments.not_from_file))
    except UserError as error:
        arguments.refused(error)
        raise
    return merged._replace(suites=merged.suites or DEFAULT_SUITES)


def given(arguments: Namespace) -> dict[str, Any]:
    """Return the value of each declared option that the command takes, or None where its flag was not given."""
    return {key: getattr(arguments, _attribute(key)) for key in arguments.declared}


def settings(arguments: Namespace) -> Settings:
    """Return the settings from the flags and the project file. Options that a command lacks keep their defaults."""
    return choices(arguments).settings


def show(arguments: Namespace, record: object, text: str) -> None:
    """Print the record if --json was given, and else the text."""
    print(json.dumps(encode(record), indent=1) if arguments.json else text)


def program() -> list[str]:
    """Return the words that start this installation from a shell."""
    script = absolute(sys.argv[0])
    if script.name != "modeltests":
        return [sys.executable, "-m", "modeltests"]
    on_path = shutil.which("modeltests")
    return ["modeltests" if on_path and Path(on_path).samefile(script) else str(script)]
