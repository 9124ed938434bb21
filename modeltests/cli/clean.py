"""`modeltests clean`."""

import argparse

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode
from modeltests.common.scratch import scratch_root
from modeltests.containers import engine
from modeltests.containers.old_images import remove_old
from modeltests.options import values


@Command(
    arg("--images", action="append", metavar="GLOB", help="delete images with such a name, such as 'ort-nightly:*'"),
    arg("--keep", type=values.whole_number, default=3, metavar="N", help="keep the newest N of those (default: 3)"),
    shared=["scratch"],
    epilog="It deletes only what modeltests made, and nothing that is in use.",
)
def clean_command(arguments: argparse.Namespace) -> int:
    """Delete what killed commands left in the scratch folder, and the images that --images names."""
    with scratch_root(options.settings(arguments).scratch):  # opening one sweeps up the others
        pass
    if arguments.images:
        with engine.connect() as client:
            for name in remove_old(client, arguments.images, arguments.keep):
                print(f"Deleted {name}")
    return ExitCode.OK
