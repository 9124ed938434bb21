"""post.py, as arguments of `modeltests post`."""

import argparse
import logging

from modeltests.legacy.command_lines import Translation

log = logging.getLogger(__name__)


def poster(argv: list[str], program: str = "post.py") -> Translation:
    parser = argparse.ArgumentParser(prog=program, allow_abbrev=False, epilog="Other flags go to `modeltests post`.")
    add = parser.add_argument
    add("-r", "--report_folder", required=True)
    add("-c", "--commit_hash")
    add("-u", "--report_url")
    add("-t", "--trt_version")
    add("-b", "--branch")
    add("-d", "--commit_datetime")
    add("--kusto_conn")
    add("--database")
    add("--use_tensorrt_oss_parser", nargs="?", const="True")
    old, rest = parser.parse_known_args(argv)
    if old.kusto_conn or old.database:
        log.warning("--kusto_conn and --database are not used: the history is in SQLite or MySQL. --db chooses it.")
    flags = {
        "--commit": old.commit_hash,
        "--url": old.report_url,
        "--tensorrt": old.trt_version,
        "--branch": old.branch,
        "--commit-date": old.commit_datetime,
        "--note": old.use_tensorrt_oss_parser and f"oss_parser={old.use_tensorrt_oss_parser}",
    }
    return Translation(
        ["post", old.report_folder, *(f"{flag}={value}" for flag, value in flags.items() if value), *rest]
    )
