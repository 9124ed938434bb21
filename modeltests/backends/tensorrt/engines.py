"""What a TensorRT build may take from earlier builds, and what it leaves for later ones."""

import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace

from modeltests.backends.failures import Failure, TaskFailed
from modeltests.backends.provider import BuildCache, T
from modeltests.backends.session import ENGINES, SessionRequest
from modeltests.backends.tensorrt import timing_cache
from modeltests.backends.tensorrt.opening import engine_files
from modeltests.backends.tensorrt.timing_cache import Owner, TimingCache
from modeltests.common.cache import Cache
from modeltests.common.codec import digest
from modeltests.results.records import BuildTimes, EngineBuild, Environment, Status

_KIND = "engines"
_DROPPED = re.compile(r"(?i)timing cache (will not be used|header mismatch)|(failed|unable) to \w+ (the )?timing cache")


class Engines(BuildCache):
    """The timing cache that all builds on one kind of GPU share, and with `keep` the engine itself."""

    def __init__(
        self, key: str, options: Mapping[str, str], where: Environment, cache: Cache, keep: bool, tf32: bool
    ) -> None:
        super().__init__()
        self._build_key, self._cache = key, cache
        cuda = where.cuda and where.cuda.partition(".")[0]
        self._owner = Owner(str(where.gpu), str(where.compute_capability), str(where.tensorrt), cuda, tf32)
        self._with_timing_cache = options.get("trt_timing_cache_enable") != "False"
        # The provider's own name for an engine ignores the weights, so engines are kept under our key.
        self._kept = cache.hold(_KIND, digest([key, where])[:32]) if keep else None
        self.build: EngineBuild = EngineBuild("built", "off")

    def validate(self, request: SessionRequest, validate: Callable[[SessionRequest], T], log: list[str]) -> T:
        """Validate with the caches. If TensorRT refuses them, or they crash it, build once more without."""
        request = self._with_cache_file(request) if self._with_timing_cache else request
        with timing_cache.lock_for(self._cache, self._owner):
            earlier, restored = self._restore(request), engine_files(request)
            try:
                seen = validate(request)
            except TaskFailed as failure:
                if not ((earlier or restored) and self._is_to_blame(failure, request, validate)):
                    raise
                self.warnings.append(f"a cache was refused, so the engine was built again without it: {failure}")
                earlier, seen = None, validate(self._forget(request))
            if engine_files(request) != restored:  # the provider builds again whenever it sees fit
                self.build = replace(self.build, engine="built")
            if earlier and _DROPPED.search(log[-1]):
                self.warnings.append("TensorRT could not use the timing cache, and started a new one")
                earlier, self.build = None, replace(self.build, timing_cache="cold")
            if request.timing_cache and request.timing_cache.exists() and self.build.engine == "built":
                builds = tuple(dict.fromkeys([*(earlier.builds if earlier else ()), self._build_key]))
                grown = TimingCache(self._owner, request.timing_cache.read_bytes(), builds)
                timing_cache.write_file(timing_cache.path_for(self._cache, self._owner), grown)
        return seen

    def _is_to_blame(
        self, failure: TaskFailed, request: SessionRequest, validate: Callable[[SessionRequest], T]
    ) -> bool:
        """Say whether the caches may have caused a failure. The provider can crash on one that TensorRT refused."""
        if failure.kind is Failure.BAD_CACHE:
            return True
        if failure.status is not Status.CRASH or failure.starved:
            return False
        self._restore(self._forget(request))
        try:
            validate(request)
        except TaskFailed as again:
            return again.status is Status.CRASH
        return False  # it crashes at random, which a pass without the caches must not excuse

    def keep(self, request: SessionRequest) -> None:
        """Copy an engine that has passed into the cache."""
        if self._kept and self.build.engine == "built" and engine_files(request):
            with timing_cache.lock_for(self._cache, self._owner):
                shutil.rmtree(self._kept, ignore_errors=True)
                shutil.copytree(request.scratch / ENGINES, self._kept / "partial")
                (self._kept / "partial").rename(self._kept / ENGINES)
            self._cache.trim()

    def measure_timing_cache(self, request: SessionRequest, start_s: Callable[[SessionRequest], float]) -> None:
        """Build twice more: from an empty timing cache, then from the one that this leaves."""
        options = {key: value for key, value in request.options.items() if key != "trt_timing_cache_enable"}
        trial = self._with_cache_file(replace(request, scratch=request.scratch / "trial", options=options))
        seconds = []
        for _ in range(2):
            shutil.rmtree(trial.scratch / ENGINES, ignore_errors=True)
            seconds.append(start_s(trial))
        shutil.rmtree(trial.scratch)
        self.build = replace(self.build, seconds=BuildTimes(*seconds))

    def _with_cache_file(self, request: SessionRequest) -> SessionRequest:
        """Give the request a file for its timing cache, under the name that the provider looks for."""
        path = request.scratch / "timing" / f"TensorrtExecutionProvider_cache_{self._owner.compute_capability}.timing"
        path.parent.mkdir(parents=True, exist_ok=True)
        return replace(request, timing_cache=path)

    def _restore(self, request: SessionRequest) -> TimingCache | None:
        if self._kept and (self._kept / ENGINES).is_dir():
            shutil.copytree(self._kept / ENGINES, request.scratch / ENGINES)
            self.build = replace(self.build, engine="kept")
        if not request.timing_cache:
            return None
        earlier = self._read(self._owner) or self._read(self._owner.in_the_old_format)
        if earlier:
            request.timing_cache.write_bytes(earlier.content)
            warmth = "warm" if self._build_key in earlier.builds else "partial"
        else:
            warmth = "cold"
        self.build = replace(self.build, timing_cache=warmth)
        return earlier

    def _read(self, owner: Owner) -> TimingCache | None:
        path = timing_cache.path_for(self._cache, owner)
        try:
            found = timing_cache.read_file(path) if path.exists() else None
        except timing_cache.Damaged:
            self.warnings.append(f"{path} was damaged, so the timing cache was started again")
            return None
        if found and found.owner != owner:
            self.warnings.append(f"{path} was made for {found.owner.key}, so the timing cache was started again")
            return None
        return found

    def _forget(self, request: SessionRequest) -> SessionRequest:
        shutil.rmtree(request.scratch / ENGINES, ignore_errors=True)
        if request.timing_cache:
            request.timing_cache.unlink(missing_ok=True)
        self.build = EngineBuild("built", "cold" if request.timing_cache else "off")
        return request
