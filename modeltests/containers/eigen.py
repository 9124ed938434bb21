"""Give older checkouts of ONNX Runtime an Eigen that they accept.

Up to 1.22.0 they pin the hash of an archive that GitLab has since made anew, so their build stops at its download.
"""

import hashlib
import logging
import re
from pathlib import Path

from modeltests.containers.source import archive_commit

log = logging.getLogger(__name__)

MIRROR = "https://github.com/eigen-mirror/eigen.git"  # where later releases get it
_FROM_GITLAB = re.compile(rb"^eigen;https://gitlab\.com/libeigen/eigen/-/archive/([0-9a-f]{40})/\S+", re.MULTILINE)


def replace_gitlab_archive(source: Path) -> None:
    """Fetch the commit that a checkout pins, and name our own archive of it in the checkout's list of dependencies."""
    listing, archive = source / "cmake/deps.txt", source / "cmake/eigen.zip"
    if not listing.is_file() or not (pinned := _FROM_GITLAB.search(listing.read_bytes())):
        return
    log.info("Fetching Eigen from %s", MIRROR)
    archive_commit(MIRROR, pinned[1].decode(), archive)
    line = f"eigen;/onnxruntime/cmake/{archive.name};{hashlib.sha1(archive.read_bytes()).hexdigest()}"
    listing.write_bytes(pinned.string.replace(pinned[0], line.encode()))
