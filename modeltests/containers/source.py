"""Check out a branch, tag or commit of any git repository on the host, and make an old ONNX Runtime buildable."""

import hashlib
import logging
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from modeltests.common.errors import MachineError, UserError

log = logging.getLogger(__name__)

EIGEN_MIRROR = "https://github.com/eigen-mirror/eigen.git"  # where later releases get it
_GITLAB_EIGEN = re.compile(rb"^eigen;https://gitlab\.com/libeigen/eigen/-/archive/([0-9a-f]{40})/\S+", re.MULTILINE)


@dataclass(frozen=True)
class Commit:
    """A commit's hash, and its date in ISO 8601."""

    sha: str
    date: str


def check_out(repository: str, revision: str, folder: Path) -> Commit:
    """Check out a revision, on the host, so that local repositories and the caller's credentials work."""
    folder.mkdir()
    _git(folder, "init", "--quiet")
    _git(folder, "remote", "add", "--", "origin", repository)
    listing = (line.split("\t") for line in _git(folder, "ls-remote", "origin").splitlines())
    references = {name: sha for sha, name in listing}
    names = [f"refs/heads/{revision}", f"refs/tags/{revision}", f"refs/{revision}", revision]
    names.append(f"refs/remotes/origin/{revision}")  # a CI agent's clone has no branches of its own
    if name := next((name for name in names if name in references), None):
        _git(folder, "fetch", "--quiet", "--depth=1", "origin", name)
        wanted = "FETCH_HEAD"
    elif re.fullmatch(r"[0-9a-fA-F]{7,40}", revision):
        try:
            _git(folder, "fetch", "--quiet", "--depth=1", "origin", wanted := revision.lower())
        except MachineError:  # a short hash cannot be asked for by name
            _git(folder, "fetch", "--quiet", "--tags", "origin")
    else:
        wanted = ""
    sha = _resolve(folder, wanted, repository, revision)
    _git(folder, "checkout", "--quiet", "--detach", sha)
    _git(folder, "submodule", "update", "--quiet", "--init", "--recursive", "--depth=1")
    _git(folder, "remote", "remove", "origin")
    return Commit(sha, _git(folder, "show", "--no-patch", "--no-show-signature", "--format=%cI", sha))


def _archive_commit(repository: str, sha: str, archive: Path) -> None:
    """Write one commit's files to a zip, inside a folder of the archive's name."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as name:
        _git(Path(name), "init", "--quiet", "--bare")
        _git(Path(name), "fetch", "--quiet", "--depth=1", "--", repository, sha)
        _git(Path(name), "archive", f"--prefix={archive.stem}/", f"--output={archive.absolute()}", sha)


def commits_between(repository: str, good: str, bad: str, folder: Path) -> list[str]:
    """List the commits from the good one to the bad one, whichever is older, along first parents."""
    _git(folder, "clone", "--quiet", "--bare", "--filter=tree:0", "--", repository, ".")
    ends = [_resolve(folder, revision, repository, revision) for revision in (good, bad)]
    for older, newer in (ends, ends[::-1]):
        listing = _git(folder, "rev-list", "--first-parent", "--ancestry-path", "--reverse", f"{older}..{newer}")
        if later := listing.split():
            return [older, *later][:: 1 if older == ends[0] else -1]
    raise UserError(f"{repository}: neither of '{good}' and '{bad}' descends from the other. Pick two on one branch.")


def _resolve(folder: Path, name: str, repository: str, as_typed: str) -> str:
    """Return the hash of the commit that has this name in the clone."""
    try:
        return _git(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except MachineError:
        raise UserError(f"{repository}: it has no branch, tag or commit '{as_typed}'. Check the name.") from None


def _git(folder: Path, *arguments: str) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=variables, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise MachineError("git is not installed. Install it, or build with --release or --wheel.") from None
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise MachineError(f"git {arguments[0]} failed: {said} Check --repo, the network and your access.")
    return done.stdout.strip()


def replace_eigen_archive(source: Path) -> None:
    """Fetch the Eigen that a checkout pins, and name our own archive of it in the checkout's list of dependencies.

    Up to 1.22.0 they pin the hash of an archive that GitLab has since made anew, so their build stops at its download.
    """
    listing, archive = source / "cmake/deps.txt", source / "cmake/eigen.zip"
    if not listing.is_file() or not (pinned := _GITLAB_EIGEN.search(listing.read_bytes())):
        return
    log.info("Fetching Eigen from %s", EIGEN_MIRROR)
    _archive_commit(EIGEN_MIRROR, pinned[1].decode(), archive)
    line = f"eigen;/onnxruntime/cmake/{archive.name};{hashlib.sha1(archive.read_bytes()).hexdigest()}"
    listing.write_bytes(pinned.string.replace(pinned[0], line.encode()))
