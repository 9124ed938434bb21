"""`modeltests dashboard`."""

import argparse

from modeltests.cli import history, options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.history.steps import MIN_EFFECT
from modeltests.reports.html.dashboard import COMMIT_URL
from modeltests.workflows.history import write_dashboard


@Command(
    arg("-o", "--output", required=True, type=absolute, metavar="DIR", help="write the site here"),
    arg("--commit-url", default=COMMIT_URL, metavar="URL", help="link commits to this URL, which holds {commit}"),
    history.add_selection,
    shared=["min-effect", "db"],
)
def dashboard_command(arguments: argparse.Namespace) -> int:
    """Write the history as a static site."""
    settings, shown = options.settings(arguments), (arguments.commit_url, arguments.branch, arguments.stale_after)
    models = write_dashboard(settings.database, settings.min_effect or MIN_EFFECT, arguments.output, *shown)
    print(printable(f"Wrote {arguments.output / 'index.html'}, with {counted(models, 'model')}"))
    return ExitCode.OK if models else ExitCode.NOTHING_SHOWN
