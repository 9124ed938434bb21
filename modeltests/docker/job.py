"""A job for a container, and how it is handed over: the models, the command, the variables and the mounts."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from docker.types import Mount

from modeltests.backends import host
from modeltests.backends.build import IMAGE_VARIABLE
from modeltests.backends.plugins.names import Kind, kind_of
from modeltests.common.files import absolute
from modeltests.common.signals import PARENT_LOCK_VARIABLE
from modeltests.containers import context, mounts
from modeltests.containers.image import Image, Label
from modeltests.containers.run import PASSED_IN, Launch
from modeltests.docker.image_choice import ImageRequest
from modeltests.gate.baseline_setup import SPREADS_VARIABLE
from modeltests.options.project_file import NO_CONFIG_VARIABLE
from modeltests.options.settings import MIRROR_VARIABLE, RERUN_VARIABLE, Settings
from modeltests.results.folder import ResultFolder
from modeltests.suites.case import Case
from modeltests.suites.downloads import reach, remote
from modeltests.suites.sources import zoo
from modeltests.suites.suite import Suite
from modeltests.suites.workspace import Workspace
from modeltests.worker.parent.locks import LOCKS_VARIABLE, locks_folder

ALIVE = "container/host-is-alive"  # in the host's scratch folder
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_FOR_DOWNLOADS = ("HF_TOKEN", "HF_ENDPOINT", *_PROXIES, *map(str.lower, _PROXIES), *_CERTIFICATES)
_SCRATCH = "/modeltests/scratch"
_SOURCE = "/modeltests/src"


@dataclass(frozen=True)
class Job:
    """One suite to run in one image, and where its results go."""

    image: ImageRequest
    spec: str
    settings: Settings
    results: ResultFolder
    artifacts: ResultFolder
    rerun: list[str]  # the command that runs a suite this way again, less the image and the suite
    variables: dict[str, str] = field(default_factory=dict)
    memory: str | None = None
    mounts: Sequence[Path] = ()  # more for the container to read

    @property
    def own_mounts(self) -> list[Path]:
        """What the user has asked the container to see, apart from models and rules."""
        code = (*self.settings.plugins, *self.settings.custom_ops)
        return [*self.mounts, *(Path(each) for each in code if kind_of(each) is Kind.LIBRARY)]


def cases_for(job: Job, suite: Suite) -> list[Case]:
    """Choose the job's cases, and whether they are streamed."""
    cases = list(filter(job.settings.wants_any, job.settings.part_of([suite]).suites[0].cases))
    if suite.downloads:
        suite.downloads.choose_streaming(cases, always=job.settings.stream)
    return cases


def launch_for(
    job: Job, image: Image | str, suite: Suite, cases: Sequence[Case], stores: Workspace, gpus: bool
) -> Launch:
    """Describe a container that runs the job on its own, with /tmp as scratch. A mere name is an unbuilt image."""
    streamed = bool(suite.downloads and suite.downloads.streaming)
    settings = replace(
        job.settings.for_container(),
        cache=stores.cache.root,
        offline=job.settings.offline or not streamed,
        stream=streamed,
        roots=job.settings.roots if Path(suite.spec).is_file() else [],
    )
    passed_in = PASSED_IN + _FOR_DOWNLOADS if streamed else PASSED_IN
    variables = {name: os.environ[name] for name in passed_in if name in os.environ}
    variables |= {"HOME": "/tmp", **job.variables, RERUN_VARIABLE: shlex.join([*job.rerun, *_pinned(image), "-m"])}
    variables[NO_CONFIG_VARIABLE] = "1"  # a variable, since an older modeltests would refuse the flag
    variables |= {host.MACHINE_VARIABLE: host.name(), LOCKS_VARIABLE: str(locks := locks_folder())}
    if not isinstance(image, str):
        variables[IMAGE_VARIABLE] = image.id
    read_only = {folder for case in cases for folder in mounts.folders_of(case)}
    read_only |= {*settings.tolerances, *settings.skips, *settings.roots, *settings.durations, *job.own_mounts}
    read_only |= {*filter(None, [settings.baseline]), *filter(Path.is_absolute, [Path(suite.spec)])}
    if os.environ.get(zoo.INDEX_VARIABLE):
        variables[zoo.INDEX_VARIABLE] = str(absolute(zoo.index_path()))
        read_only.add(absolute(zoo.index_path()))
    if streamed:
        if job.settings.mirror:
            variables[MIRROR_VARIABLE] = job.settings.mirror
        read_only |= {absolute(variables[name]) for name in _CERTIFICATES if variables.get(name)}
        read_only |= {path for case in cases if case.remote and (path := case.remote.local_path)}
    else:
        read_only.add(stores.cache.root / remote.CACHE_KIND)
    outside_scratch = (path for path in read_only if not path.is_relative_to(stores.scratch))
    return Launch(
        image=image if isinstance(image, str) else image.id,
        command=["modeltests", "run", suite.spec, "-o", str(job.results.path), *settings.arguments()],
        variables=variables,
        mounts=[*mounts.bind_mounts(outside_scratch, [job.results.path, stores.cache.root, locks]), _our_code()],
        working_directory="/tmp",
        gpus=gpus,
        memory=job.memory,
        network="host" if streamed else "none",
    )


def tied_to_this_process(launch: Launch, stores: Workspace, spreads: Mapping[str, float] | None = None) -> Launch:
    """Add scratch on the host's disk, a copy of our code that no edit can disturb, and a tie to this process.

    `spreads` are what the history knows of the baseline's timings.
    """
    scratch, package = (stores.scratch / ALIVE).parent, stores.scratch / "harness"
    scratch.mkdir(exist_ok=True)
    if not package.exists():
        context.copy_package(package)
    code = mounts.bind(package, f"{_SOURCE}/modeltests", read_only=True)
    ours = [mounts.bind(scratch, _SCRATCH, read_only=False), code]
    home = {"HOME": _SCRATCH} if launch.variables.get("HOME") == "/tmp" else {}
    variables = {"TMPDIR": _SCRATCH, **launch.variables, **home, PARENT_LOCK_VARIABLE: f"{_SCRATCH}/{Path(ALIVE).name}"}
    if spreads:
        (scratch / "spreads.json").write_text(json.dumps(spreads))
        variables[SPREADS_VARIABLE] = f"{_SCRATCH}/spreads.json"
    theirs = [mount for mount in launch.mounts if mount != _our_code()]
    return replace(launch, variables=variables, mounts=theirs + ours, working_directory=_SCRATCH)


def _our_code() -> Mount:
    """Mount the host's modeltests and rule files over the image's, so that an edit needs no new build."""
    package = Path(context.__file__).parents[1]
    if (package.parent / "skip_list.json").exists():  # a checkout, whose package links to files beside it
        return mounts.bind(package.parent, _SOURCE, read_only=True)
    return mounts.bind(package, f"{_SOURCE}/modeltests", read_only=True)


def _pinned(image: Image | str) -> list[str]:
    """List the flags that name an image by its content, since a tag moves."""
    if isinstance(image, str):
        return ["-d", image]
    if Label.COMMIT in image.labels:
        return ["-d", image.reference, "--commit", image.labels[Label.COMMIT]]
    return ["-d", image.reference]


class JobModels:
    """The cases of one job, fetched on the host so that its container needs no network.

    `building` says that its image has yet to be built.
    """

    def __init__(self, job: Job, suite: Suite, *, building: bool) -> None:
        self._suite, self._cases = suite, cases_for(job, suite)
        # A single model in an image that exists is most likely a reproduction, whose failed download is its own error.
        checked = (building or len(self._cases) > 1) and "downloads" not in job.image.skipped_checks
        self._checked = suite.downloads if checked else None

    def check(self) -> None:
        """Raise MachineError if this machine cannot download them."""
        if self._checked:
            reach.require_reachable(self._checked, self._cases)

    def fetch(self) -> list[Case]:
        """Return the cases with their files, unless the container streams them."""
        if self._suite.downloads and self._suite.downloads.streaming:
            return self._cases
        missing = {case.id for case in self._checked.missing(self._cases)} if self._checked else set()
        cases = self._suite.obtain(self._cases)
        reach.require_some([case for case in cases if case.id in missing], len(cases))
        return cases
