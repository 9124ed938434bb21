"""Write a run's results and reports, and keep their folder true to the command however that ends."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from modeltests.common.errors import Interrupted, UserError, machine_error
from modeltests.common.files import write_atomically
from modeltests.common.signals import uninterrupted
from modeltests.common.text import without_credentials
from modeltests.old_harness import csv_files
from modeltests.reports import junit, markdown
from modeltests.results.folder import JUNIT, PAGE, QUALIFICATION_NAMES, RESULTS, SUMMARY, ResultFolder, is_ours
from modeltests.results.records import Status, now
from modeltests.results.run import Run

log = logging.getLogger(__name__)

SIDES = ("base", "new")  # the result folders in that of a qualification


@contextmanager
def withdrawing_verdict(run: Run, folder: ResultFolder) -> Iterator[None]:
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


def _html(run: Run, folder: Path) -> bytes | None:
    """Render the page, unless Jinja is missing, as in an old image. The host then writes all the reports again."""
    if not find_spec("jinja2"):
        return None
    from modeltests.reports.html.report import render

    return render(run, folder)


REPORTS: dict[str, Callable[[Run, Path], bytes | None]] = {
    JUNIT: lambda run, _: junit.render(run),
    SUMMARY: lambda run, _: markdown.render(run),
    PAGE: _html,
    **{name: partial(csv_files.render, name) for name in csv_files.NAMES},
}


def publish(run: Run, folder: ResultFolder) -> None:
    """Write results.json and all the reports, and delete any report that this run does not have."""
    rendered = {name: render(run, folder.path) for name, render in REPORTS.items()}
    folder.write(run, {name: content for name, content in rendered.items() if content is not None})
    for name, content in rendered.items():
        if content is None:
            (folder.path / name).unlink(missing_ok=True)
        else:
            write_atomically(folder.path / name, content)
