"""`modeltests clean`."""

import argparse

from modeltests.cli import options
from modeltests.common.errors import ExitCode
from modeltests.common.scratch import scratch_root
from modeltests.containers import engine
from modeltests.containers.old_images import remove_old
from modeltests.options import values


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `clean`."""
    parser.epilog = "It deletes only what modeltests made, and nothing that is in use."
    add = parser.add_argument
    add("--images", action="append", metavar="GLOB", help="delete images with such a name, such as 'ort-nightly:*'")
    add("--keep", type=values.whole_number, default=3, metavar="N", help="keep the newest N of those (default: 3)")
    options.add_options(parser, "scratch")


def main(arguments: argparse.Namespace) -> int:
    """Delete what killed commands left in the scratch folder, and the images that --images names."""
    with scratch_root(options.settings(arguments).scratch):  # opening one sweeps up the others
        pass
    if arguments.images:
        with engine.connect() as client:
            for name in remove_old(client, arguments.images, arguments.keep):
                print(f"Deleted {name}")
    return ExitCode.OK
