"""Check out a branch, tag or commit of any git repository, on the host."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from modeltests.common.errors import MachineError, UserError


@dataclass(frozen=True)
class Commit:
    sha: str
    date: str


def check_out(repository: str, revision: str, folder: Path) -> Commit:
    """The host does this and not the image build, so local repositories and the caller's credentials work."""
    folder.mkdir()
    _git(folder, "init", "--quiet")
    _git(folder, "remote", "add", "--", "origin", repository)
    listing = (line.split("\t") for line in _git(folder, "ls-remote", "origin").splitlines())
    references = {name: sha for sha, name in listing}
    names = [f"refs/heads/{revision}", f"refs/tags/{revision}", f"refs/{revision}", revision]
    names.append(f"refs/remotes/origin/{revision}")  # a CI agent's clone has no branches of its own
    if name := next((name for name in names if name in references), None):
        _fetch(folder, name)
        wanted = "FETCH_HEAD"
    elif re.fullmatch(r"[0-9a-fA-F]{7,40}", revision):
        _fetch(folder, wanted := revision.lower(), or_everything=True)
    else:
        wanted = ""
    try:
        sha = _git(folder, "rev-parse", "--verify", f"{wanted}^{{commit}}")
    except MachineError:
        raise UserError(f"{repository}: it has no branch, tag or commit '{revision}'. Check the name.") from None
    _git(folder, "checkout", "--quiet", "--detach", sha)
    _git(folder, "submodule", "update", "--quiet", "--init", "--recursive", "--depth=1")
    _git(folder, "remote", "remove", "origin")
    return Commit(sha, _git(folder, "show", "--no-patch", "--no-show-signature", "--format=%cI", sha))


def commits_between(repository: str, good: str, bad: str, folder: Path) -> list[str]:
    """From the good one to the bad one, whichever is older, along first parents."""
    _git(folder, "clone", "--quiet", "--bare", "--filter=tree:0", "--", repository, ".")
    ends = []
    for revision in (good, bad):
        try:
            ends.append(_git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"))
        except MachineError:
            raise UserError(f"{repository}: it has no branch, tag or commit '{revision}'. Check the name.") from None
    for older, newer in (ends, ends[::-1]):
        if later := _git(
            folder, "rev-list", "--first-parent", "--ancestry-path", "--reverse", f"{older}..{newer}"
        ).split():
            return [older, *later][:: 1 if older == ends[0] else -1]
    raise UserError(f"{repository}: neither of '{good}' and '{bad}' descends from the other. Pick two on one branch.")


def _fetch(folder: Path, name: str, *, or_everything: bool = False) -> None:
    try:
        _git(folder, "fetch", "--quiet", "--depth=1", "origin", name)
    except MachineError:
        if not or_everything:
            raise
        _git(folder, "fetch", "--quiet", "--tags", "origin")  # a short hash cannot be asked for by name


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
