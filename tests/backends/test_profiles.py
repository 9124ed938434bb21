from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.backends.tensorrt import profiles, timing_cache
from modeltests.backends.tensorrt.shapes import with_profiles
from modeltests.common.errors import CaseError
from modeltests.suites.data.data_sets import Signature
from tests.support.models import parse

GOOD = "a:1x4,b:1"


def resolve(*texts, target="tensorrt", first="a"):
    ports = list(parse("g (float[n,4] a, float[m] b) => (float y) { y = Neg(a) }").graph.input)
    ports[0].name = first
    request = SessionRequest(Path(), TARGETS[target], Path(), dict(zip(profiles.KEYS, texts, strict=False)))
    data = [(f"set_{rows}", {first: np.zeros((rows, 4)), "b": np.zeros(1)}) for rows in (1, 8)]
    return with_profiles(request, Signature(ports, [], [], frozenset({"inner"})), data)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ((GOOD, GOOD), "'a'.*0 in trt_profile_max_shapes"),
        (("a:1x4", "a:1x4", "a:8x4"), "'b': it is dynamic"),
        ((f"{GOOD},c:1",) * 3, "'c': the model has no such input"),
        (("a:1,b:1", GOOD, GOOD), "'a': its rank is 2"),
        (("a:9x4,b:1", GOOD, "a:8x4,b:1"), "'a': dimension 0 needs min <= opt <= max"),
        ((GOOD, GOOD, "a:8x5,b:1"), "'a': dimension 1 is fixed at 4"),
        ((GOOD, GOOD, "a:7x4,b:1"), "'a': dimension 0 of set_8 is out of range"),
        ((f"{GOOD},a:8x4",) * 3, "'b': it is in 1 of the 2 profiles"),
    ],
)
def test_a_violation_names_the_input(texts, words):
    with pytest.raises(CaseError, match=words):
        resolve(*texts)


def test_data_may_lie_in_any_profile_and_the_provider_may_be_given_inner_tensors():
    text = "a:1x4,b:1,inner:2,a:8x4,b:1,inner:2"
    assert profiles.as_options(resolve(text, text, text)[0].profiles) == dict.fromkeys(profiles.KEYS, text)


def test_a_colon_in_a_name_is_handled_natively_and_never_passed_to_the_provider():
    texts = ("a:0:1x4,b:1", "a:0:1x4,b:1", "'a:0':8x4,b:1")
    assert resolve(*texts, first="a:0", target="trt-native")[0].profiles[0]["a:0"].high == [8, 4]
    with pytest.raises(CaseError, match="'a:0'"):
        resolve(*texts, first="a:0")
    request, warnings = resolve(first="a:0")
    assert not request.profiles and "'a:0'" in warnings[0]


def test_a_timing_cache_of_format_1_still_opens():
    found = timing_cache.read_file(Path(__file__).parents[1] / "samples/timing-cache-1.zip")
    assert found == timing_cache.TimingCache(timing_cache.Owner("NVIDIA A10", "sm86", "10.14.1"), b"sample", ("0f",))


def test_the_provider_gets_first_the_profile_that_holds_all_the_data():
    request, warnings = resolve(f"{GOOD},{GOOD}", f"{GOOD},{GOOD}", f"{GOOD},a:8x4,b:1")
    assert (request.profiles[0]["a"].high, warnings) == ([8, 4], [])


def test_the_profile_of_an_input_that_holds_a_shape_is_checked_against_its_values():
    ports = list(parse("g (int64[2] s) => (float[a,b] y) { y = ConstantOfShape(s) }").graph.input)
    options = dict(zip(profiles.KEYS, ["s:1x3", "s:1x3", "s:4x3"], strict=True))
    request, signature = SessionRequest(Path(), TARGETS["tensorrt"], Path(), options), Signature(ports, [], [], set())
    fitted, (warning,) = with_profiles(request, signature, [("set", {"s": np.array([4, 3])})])
    assert fitted.profiles and "'s' holds a shape" in warning and "swaps the opt and max" in warning
    alike = replace(request, options=options | {profiles.KEYS[1]: "s:4x3"})
    assert with_profiles(alike, signature, [("set", {"s": np.array([4, 3])})])[1] == []
    with pytest.raises(CaseError, match="out of range"):
        with_profiles(request, signature, [("set", {"s": np.array([5, 3])})])
