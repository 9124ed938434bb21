"""The ranges that a bisection searches: releases or commits of ONNX Runtime, or releases of a plugin."""

import re
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace

from docker.errors import APIError
from packaging.utils import canonicalize_name
from packaging.version import VERSION_PATTERN, Version

from modeltests.builds.interpreters import interpreter_with
from modeltests.common.cache import Cache
from modeltests.common.errors import MachineError, UserError
from modeltests.common.scratch import temporary_folder
from modeltests.common.signals import uninterrupted
from modeltests.containers import engine
from modeltests.containers.checks import Checks
from modeltests.containers.recipe import Recipe
from modeltests.containers.source import commits_between
from modeltests.docker.checked_build import checked_build
from modeltests.suites.workspace import Workspace

RELEASE = re.compile(r"[0-9]+\.[0-9]+(\.[0-9]+)?")
_OLDEST = Version("1.17")


@dataclass(frozen=True)
class Releases:
    """A range of the released versions of one package."""

    points: list[str]
    package: str
    stores: Workspace

    @contextmanager
    def built(self, point: str) -> Iterator[str]:
        """Install a release in a temporary environment, and yield its interpreter."""
        with temporary_folder(self.stores.scratch, "release-") as folder, Cache(folder) as cache:
            yield interpreter_with(cache, f"{self.package}=={point}")


def releases(good: str, bad: str, stores: Workspace, *, gpu: bool) -> Releases:
    """List the releases from `good` to `bad`. The good one may be the newer, to find where something began to work."""
    package = "onnxruntime-gpu" if gpu else "onnxruntime"
    return Releases(_between(package, good, bad, _OLDEST), f"{package}[cuda,cudnn]" if gpu else package, stores)


@dataclass(frozen=True)
class PluginReleases:
    """A range of the released versions of a plugin, each as NAME==VERSION."""

    points: list[str]

    def built(self, point: str) -> AbstractContextManager[str]:
        """Yield the release itself, which a qualification downloads."""
        return nullcontext(point)


def plugin_releases(good: str, bad: str) -> PluginReleases:
    """List a plugin's releases from `good` to `bad`, which are both NAME==VERSION."""
    (package, _, first), (other, _, last) = good.partition("=="), bad.partition("==")
    if not (first and last) or canonicalize_name(package) != canonicalize_name(other):
        raise UserError("--good and --bad must be releases of one plugin. Write both as NAME==VERSION.")
    return PluginReleases([f"{package}=={version}" for version in _between(package, first, last, Version("0"))])


def _between(package: str, good: str, bad: str, oldest: Version) -> list[str]:
    done = subprocess.run([sys.executable, "-m", "pip", "index", "versions", package], capture_output=True, text=True)
    if not (listed := re.search(r"^Available versions: (.+)$", done.stdout, re.MULTILINE)):
        raise MachineError(f"pip cannot list the releases of {package}. Check the network and pip's index.")
    known = sorted(version for version in map(Version, listed[1].split(", ")) if version >= oldest)
    for end in (good, bad):
        if not re.fullmatch(VERSION_PATTERN, end, re.VERBOSE) or Version(end) not in known:
            raise UserError(
                f"{package} {end} cannot be tested with this Python. Choose from: {', '.join(map(str, known))}."
            )
    low, high = sorted(map(Version, (good, bad)))
    between = [str(version) for version in known if low <= version <= high]
    if len(between) < 2:
        raise UserError("--good and --bad are the same release. Change one.")
    return between if Version(good) == low else between[::-1]


@dataclass(frozen=True)
class Commits:
    """A range of commits of ONNX Runtime."""

    points: list[str]
    recipe: Recipe
    stores: Workspace
    gpu: bool
    skipped_checks: Sequence[str]

    @contextmanager
    def built(self, point: str) -> Iterator[str]:
        """Build a temporary image of a commit, and yield its name."""
        name = f"modeltests-bisect:{point[:12]}-{uuid.uuid4().hex[:8]}"
        try:
            with engine.connect() as client:
                recipe, checks = replace(self.recipe, branch=point), Checks(self.skipped_checks)
                checked_build(client, name, recipe, self.stores, checks, on_gpu=self.gpu)
            yield name
        finally:
            with uninterrupted(), engine.connect() as client, suppress(APIError):
                client.api.remove_image(name)


def commits(
    good: str, bad: str, recipe: Recipe, stores: Workspace, *, gpu: bool, skipped_checks: Sequence[str]
) -> Commits:
    """List the commits from `good` to `bad` in the recipe's repository."""
    with temporary_folder(stores.scratch, "history-") as folder:
        return Commits(commits_between(recipe.repository, good, bad, folder), recipe, stores, gpu, skipped_checks)
