"""`modeltests qualify`."""

import argparse
import json

from modeltests.cli import options
from modeltests.common.codec import encode
from modeltests.common.errors import UserError
from modeltests.common.files import absolute, write_atomically
from modeltests.reports.changes import headline, render
from modeltests.reports.html.pages import is_ours, page
from modeltests.results.records import FORMAT
from modeltests.workflows.qualify import qualify

_WORDS = ("GO", "NO-GO")
_PAGE, _RECORD = "qualify.html", "qualify.json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 for go, and 1 for no-go."
    options.add_suites(parser)
    add = parser.add_argument
    add("--base", required=True, metavar="IMAGE|PYTHON", help="the build in use")
    add("--new", required=True, metavar="IMAGE|PYTHON", help="the build in question")
    add("-o", "--output", default="qualify", type=absolute, metavar="DIR", help="default: qualify")
    add("--json", action="store_true", help="print one object, with every change")
    options.add_selection(parser)
    options.add_execution(parser)
    options.add_stores(parser)


def main(arguments: argparse.Namespace) -> int:
    settings, output = options.settings(arguments), arguments.output
    if settings.baseline or settings.resume or settings.stream or settings.sampling.runs:
        raise UserError("qualify takes none of --baseline, --resume, --stream and --runs. Leave it out.")
    if (output / _PAGE).exists() and not is_ours(output / _PAGE):
        raise UserError(f"{output / _PAGE}: modeltests did not write this. Choose another folder with -o.")
    for name in (
        (_PAGE, _RECORD) if (output / _PAGE).exists() else ()
    ):  # an earlier go must not outlive a run that is cut short
        (output / name).unlink(missing_ok=True)
    builds = (arguments.base, arguments.new)
    comparison = qualify(arguments.suites, builds, settings, output, options.program(), settings.min_effect).comparison
    words, tally = headline(comparison, _WORDS)
    record = json.dumps({"format": FORMAT, "go": not comparison.exit_code, **encode(comparison)}, indent=1)
    write_atomically(output / _PAGE, page(_PAGE, comparison=comparison, headline=words, tally=tally))
    write_atomically(output / _RECORD, record.encode())
    print(record if arguments.json else f"The page is {output / _PAGE}\n\n{render(comparison, _WORDS)}")
    return comparison.exit_code
