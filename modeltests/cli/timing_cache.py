"""`modeltests timing-cache`."""

import argparse
from pathlib import Path

from modeltests.backends.tensorrt import timing_cache
from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.cache import Cache
from modeltests.common.errors import ExitCode, UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable


@Command(
    arg("action", choices=["list", "export", "import"]),
    arg("paths", nargs="*", type=absolute, metavar="PATH", help="export to this folder; import these files or folders"),
    shared=["cache"],
)
def timing_cache_command(arguments: argparse.Namespace) -> int:
    """List, export or import the timing caches."""
    action, paths = arguments.action, arguments.paths
    if not {"list": not paths, "export": len(paths) == 1, "import": paths}[action]:
        raise UserError("write 'timing-cache list', 'timing-cache export DIR' or 'timing-cache import PATH...'.")
    with Cache(options.settings(arguments).cache) as cache:
        sources = _files(paths) if action == "import" else timing_cache.stored_files(cache)
        for found in [timing_cache.read_file(path) for path in sources]:  # all are read before any is written
            if action == "export":
                timing_cache.write_file(paths[0] / f"{found.owner.key}.zip", found)
            elif action == "import":
                with timing_cache.lock_for(cache, found.owner):
                    timing_cache.write_file(timing_cache.path_for(cache, found.owner), found)
            print(printable(f"{found.owner.key}: {counted(len(found.builds), 'build')}, {len(found.content)} bytes"))
    if not sources:
        print("No timing cache was found.")
    return ExitCode.OK if sources or action == "list" else ExitCode.NOTHING_SHOWN


def _files(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.glob("*.zip")) if path.is_dir() else [path])]
