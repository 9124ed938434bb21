"""Keep a result folder true to a run, however the run ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from modeltests.common.errors import Interrupted, MachineError, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import without_credentials
from modeltests.reports.files import publish
from modeltests.results.folder import RESULTS, ResultFolder
from modeltests.results.records import now
from modeltests.results.run import Run, RunInfo


@contextmanager
def recording(run: Run, folder: ResultFolder, *, keep: bool) -> Iterator[None]:
    """Mark the folder as unfinished at once, so that no earlier pass can be taken for this run's."""
    try:
        folder.withdraw_verdict()
        folder.set_aside_foreign_files()
        if keep:
            folder.tidy()
        else:
            folder.clear()
        publish(run, folder)
        yield
        with uninterrupted():
            run.run.finished = run.run.finished or now()
            publish(run, folder)
    except (UserError, Interrupted, OSError) as error:
        record_problem(run, folder, error)
        raise


@contextmanager
def superseding(run: Run, folder: ResultFolder) -> Iterator[None]:
    """Take down an earlier verdict if the machine or a signal stops a run before its recording has begun."""
    try:
        yield
    except (MachineError, Interrupted, OSError) as error:
        with suppress(UserError, OSError):  # such as another run's claim on the folder
            if run.run.problem == RunInfo.problem and (folder.path / RESULTS).is_file():
                with folder.claimed():
                    record_problem(run, folder, error)
        raise


def record_problem(run: Run, folder: ResultFolder, error: BaseException) -> None:
    """Write as much of an incomplete run as the disk takes, with nothing older beside it."""
    run.run.complete = False
    run.run.problem = without_credentials(str(machine_error(error) if isinstance(error, OSError) else error))
    with uninterrupted(), suppress(OSError):
        folder.withdraw_verdict()
        folder.set_aside_foreign_files()
        publish(run, folder)
