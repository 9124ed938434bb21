"""Keep an output folder true to a command, however the command ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from modeltests.common.errors import Interrupted, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import without_credentials
from modeltests.results.folder import QUALIFICATION_NAMES, RESULTS, ResultFolder, is_ours
from modeltests.results.records import Status, now
from modeltests.results.run import Run
from modeltests.runner.report_files import publish

log = logging.getLogger(__name__)

SIDES = ("base", "new")  # the result folders in that of a qualification


@contextmanager
def superseding(run: Run, folder: ResultFolder) -> Iterator[None]:
    """Take an earlier verdict down as a run starts, and say why if the run stops before its recording has begun."""
    if was_used := folder.was_used():
        with folder.claimed():
            folder.withdraw_verdict()
    try:
        yield
    except (UserError, Interrupted, OSError) as error:
        if was_used and not is_ours(folder.path / RESULTS):
            with suppress(UserError, OSError), folder.claimed():  # another run may have come in between
                record_problem(run, folder, error)
        raise
    finally:
        if was_used:
            _say_what_is_kept(folder)


@contextmanager
def recording(run: Run, folder: ResultFolder, *, keep: bool) -> Iterator[None]:
    """Mark a claimed folder as unfinished at once, and publish the run after the block.

    With `keep`, the journal and the evidence that are there stay.
    """
    try:
        _replace_verdict(run, folder)
        if keep:
            folder.tidy()
        else:
            folder.withdraw_records()
        yield
        with uninterrupted():
            run.run.finished = run.run.finished or now()
            _replace_verdict(run, folder)
            if run.run.complete and any(result.status is not Status.SKIPPED for result in run.results):
                folder.forget_earlier()
    except (UserError, Interrupted, OSError) as error:
        record_problem(run, folder, error)
        raise


@contextmanager
def qualifying(output: Path) -> Iterator[None]:
    """Claim the folder of a qualification, with no earlier verdict in sight. The block writes the new one."""
    folder = ResultFolder(output)
    with folder.claimed():
        folder.withdraw_verdict()
        folder.set_aside_foreign_files(QUALIFICATION_NAMES)
        for side in (ResultFolder(output / name) for name in SIDES):
            if side.was_used():
                with side.claimed():
                    side.withdraw_verdict()
        try:
            yield
            folder.forget_earlier()
        finally:
            _say_what_is_kept(folder)


def record_problem(run: Run, folder: ResultFolder, error: BaseException) -> None:
    """Write as much of an incomplete run as the disk takes, with nothing older beside it."""
    run.run.complete = False
    run.run.problem = without_credentials(str(machine_error(error) if isinstance(error, OSError) else error))
    with uninterrupted(), suppress(OSError):
        _replace_verdict(run, folder)


def _replace_verdict(run: Run, folder: ResultFolder) -> None:
    folder.withdraw_verdict()
    folder.set_aside_foreign_files()
    publish(run, folder)


def _say_what_is_kept(folder: ResultFolder) -> None:
    if folder.earlier.was_used():
        log.info("The earlier results are kept in %s", folder.earlier.path)
