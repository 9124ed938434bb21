"""`modeltests clean`."""

import argparse

from modeltests.common.errors import ExitCode
from modeltests.common.files import absolute
from modeltests.common.scratch import scratch_root
from modeltests.containers import engine
from modeltests.containers.old_images import remove_old
from modeltests.options import values


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It deletes only what modeltests made, and nothing that is in use."
    add = parser.add_argument
    add("--scratch", type=absolute, metavar="DIR", help="where killed commands left folders (default: the system's)")
    add("--images", action="append", metavar="GLOB", help="delete images with such a name, such as 'ort-nightly:*'")
    add("--keep", type=values.whole_number, default=3, metavar="N", help="but for the newest N (default: 3)")


def main(arguments: argparse.Namespace) -> int:
    with scratch_root(arguments.scratch):  # opening one sweeps up the others
        pass
    if arguments.images:
        with engine.connect() as client:
            for name in remove_old(client, arguments.images, arguments.keep):
                print(f"Deleted {name}")
    return ExitCode.OK
