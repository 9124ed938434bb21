"""`modeltests qualify`."""

import argparse

from modeltests.cli import options
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import printable
from modeltests.reports import qualification
from modeltests.reports.changes import GO, render
from modeltests.workflows.upgrade.qualify import qualify


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 for go, 1 for no-go, 4 if it cannot vouch for a model, and 5 if none passed on both."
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
    if settings.baseline or settings.resume or settings.stream or settings.sampling.runs or settings.database:
        raise UserError("qualify takes none of --baseline, --resume, --stream, --runs and --db. Leave it out.")
    qualification.clear(output)
    builds = (arguments.base, arguments.new)
    comparison = qualify(arguments.suites, builds, settings, output, options.program(), settings.min_effect).comparison
    qualification.write(comparison, output)
    text = f"The page is {printable(str(output / qualification.PAGE))}\n\n{render(comparison, GO)}"
    print(qualification.as_json(comparison) if arguments.json else text)
    return comparison.exit_code
