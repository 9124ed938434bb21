"""`modeltests qualify`."""

import argparse

from modeltests.cli import options
from modeltests.cli.options import EXECUTION, SELECTION, STORES, Command, arg
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable
from modeltests.reports import qualification
from modeltests.reports.changes import GO, render
from modeltests.workflows.upgrade.qualify import qualify

_REFUSED = ("baseline", "resume", "stream", "runs", "db")


@Command(
    options.add_suites,
    arg("--base", required=True, metavar="IMAGE|PYTHON", help="the build in use"),
    arg("--new", required=True, metavar="IMAGE|PYTHON", help="the build in question"),
    arg("-o", "--output", default="qualify", type=absolute, metavar="DIR", help="write here (default: qualify)"),
    arg("--json", action="store_true", help="print one object, with every change"),
    shared=[*SELECTION, *EXECUTION, *STORES],
    epilog="Exits 0 for go, 1 for no-go, 4 if it cannot vouch for a model, and 5 if none passed on both.",
    hidden=_REFUSED,
)
def qualify_command(arguments: argparse.Namespace) -> int:
    """Test both builds, print the comparison and return its exit code."""
    (settings, suites, *_), output = options.choices(arguments, "suites"), arguments.output
    if any(getattr(arguments, key) for key in _REFUSED):
        raise UserError("qualify takes none of --baseline, --resume, --stream, --runs and --db. Leave it out.")
    qualification.clear(output)
    builds = (arguments.base, arguments.new)
    comparison = qualify(suites, builds, settings, output, options.program(), settings.min_effect).comparison
    qualification.write(comparison, output)
    text = f"The page is {printable(str(output / qualification.PAGE))}\n\n{render(comparison, GO)}"
    print(qualification.as_json(comparison) if arguments.json else text)
    return comparison.exit_code
