"""What a TensorRT build takes from the caches, with each attempt played by a function."""

from dataclasses import replace

import pytest

from modeltests.backends.failures import Failure, TaskFailed, kind_of
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import ENGINES, SessionRequest
from modeltests.backends.tensorrt import timing_cache
from modeltests.backends.tensorrt.engines import Engines
from modeltests.common.cache import Cache
from modeltests.results.records import Environment, Status

WHERE = Environment(gpu="NVIDIA A10", compute_capability="sm86", tensorrt="10.14.1.48", cuda="13.0")
CRASH = TaskFailed(Status.CRASH, "the worker was killed by SIGSEGV")


@pytest.fixture
def build(tmp_path, tmp_path_factory):
    """Build once. Attempts end with `failures` in turn, and `build.found` notes whether each found a timing cache."""

    def build(*failures, where=WHERE, tf32=True, keep=False, rebuilds=True, prints=""):
        request = SessionRequest(tmp_path / "m.onnx", TARGETS["tensorrt"], tmp_path_factory.mktemp("scratch"))
        log, left, build.found = [], list(failures), []

        def attempt(request):
            build.found.append(request.timing_cache.exists())
            log.append(prints * request.timing_cache.exists())
            if left:
                raise left.pop(0)
            if rebuilds:
                (request.scratch / ENGINES).mkdir(exist_ok=True)
                (request.scratch / ENGINES / "a.engine").write_text("engine")
                request.timing_cache.write_text("timings")

        with Cache(tmp_path / "cache") as cache:
            engines = Engines("key", {}, where, cache, keep, tf32)
            engines.validate(request, attempt, log)
            engines.keep(request)
        return engines

    return build


def test_a_cache_that_crashes_the_provider_twice_is_dropped(build):
    build()
    engines = build(CRASH, CRASH)
    assert (build.found, engines.build.timing_cache) == ([True, True, False], "cold")
    assert "SIGSEGV" in engines.warnings[0]


@pytest.mark.parametrize(
    ("cached", "failures", "found"), [(False, 1, [False]), (True, 1, [True, True]), (True, 3, [True, True, False])]
)
def test_a_crash_that_is_not_the_caches_stays_a_crash(build, cached, failures, found):
    if cached:
        build()
    with pytest.raises(TaskFailed, match="SIGSEGV"):
        build(*[CRASH] * failures)
    assert build.found == found


def test_a_header_mismatch_that_the_build_survives_is_noticed(build):
    build()
    assert build(prints="Timing cache header mismatch").build.timing_cache == "cold"


def test_a_kept_engine_that_fails_to_load_in_a_run_is_a_bad_cache():
    assert kind_of(RuntimeError("TensorRT EP Failed to Build Engine.")) is Failure.BAD_CACHE


def test_a_timing_cache_is_kept_apart_by_device_cuda_build_and_tf32(build):
    build()
    assert build(where=replace(WHERE, cuda="13.1")).build.timing_cache == "warm"
    others = [{"gpu": "NVIDIA A40"}, {"cuda": "12.8"}, {"tensorrt": "10.14.1.49"}]
    assert [build(where=replace(WHERE, **other)).build.timing_cache for other in others] == ["cold"] * 3
    assert build(tf32=False).build.timing_cache == "cold"


def test_a_timing_cache_of_an_earlier_release_is_still_used(build, tmp_path):
    old = timing_cache.TimingCache(timing_cache.Owner("NVIDIA A10", "sm86", "10.14.1"), b"old")
    with Cache(tmp_path / "cache") as cache:
        timing_cache.write_file(timing_cache.path_for(cache, old.owner), old)
    assert (build().build.timing_cache, build.found) == ("partial", [True])


def test_an_engine_is_kept_only_if_its_file_was_left_alone(build):
    assert [build(keep=True, rebuilds=again).build.engine for again in (True, False, True)] == [
        "built",
        "kept",
        "built",
    ]
