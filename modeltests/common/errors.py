"""Exit codes, and the errors that reach a user without a traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    """What a command's exit code means."""

    OK = 0
    FAILED = 1
    USAGE = 2
    MACHINE = 3
    UNDECIDED = 4
    NOTHING_SHOWN = 5


class UserError(Exception):
    """Bad usage or a bad configuration file."""

    exit_code: int = ExitCode.USAGE


class MachineError(UserError):
    """The machine cannot do what was asked."""

    exit_code = ExitCode.MACHINE


class NothingShown(UserError):
    """The command found nothing to work on."""

    exit_code = ExitCode.NOTHING_SHOWN


class CaseError(Exception):
    """Something is wrong with one model or its data; the other models still run."""


class DamagedFile(CaseError):
    """A model, its weights or its data is missing or cannot be parsed. No rule excuses that."""


class Interrupted(BaseException):
    """A signal asked the run to stop."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("interrupted; finished results are kept, and --resume goes on from them")
        self.signal_number = signal_number
        self.exit_code = 128 + signal_number
        self.shown = False  # whether the user has been told


def is_disk_full(error: BaseException) -> bool:
    """Say whether an error means that the disk is full, or the quota is spent."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def machine_error(error: OSError) -> MachineError:
    """Word an operating system error that stops the whole run."""
    place = f"{error.filename}: " if error.filename else ""
    if is_disk_full(error):
        remedy = "Free some space, or point -o, --scratch or --cache at another disk."
        return MachineError(f"{place}the disk is full. {remedy}")
    remedy = "Check the path and its permissions, or choose another with -o, --scratch or --cache."
    return MachineError(f"{place}{error.strerror or error}. {remedy}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Write a sentence that offers the nearest known word, or else all of them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}."
