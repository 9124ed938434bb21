"""Keep a result folder true to a run, however the run ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from modeltests.common.errors import Interrupted, UserError, machine_error
from modeltests.common.signals import uninterrupted
from modeltests.common.text import without_credentials
from modeltests.reports.files import publish
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Run, now


@contextmanager
def recording(run: Run, folder: ResultFolder, *, keep: bool) -> Iterator[None]:
    """Mark the folder as unfinished at once, so that no earlier pass can be taken for this run's."""
    folder.set_aside_foreign_files()
    if keep:
        folder.tidy()
    else:
        folder.clear()
    publish(run, folder)
    try:
        yield
    except (UserError, Interrupted, OSError) as error:
        run.run.complete = False
        run.run.problem = without_credentials(str(machine_error(error) if isinstance(error, OSError) else error))
        with uninterrupted(), suppress(OSError):
            publish(run, folder)
        raise
    with uninterrupted():
        run.run.finished = run.run.finished or now()
        publish(run, folder)
