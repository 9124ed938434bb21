"""The search for the optimisers that cause a fault."""

import re

import onnxruntime
from hypothesis import given
from hypothesis import strategies as st

from modeltests.backends.ort.optimisers import OPTIMISERS, smallest_cure
from tests.support import models

# These cannot be switched off, or do nothing unless a session asks for them.
ALWAYS_OR_OPT_IN = {"CastFloat16Transformer", "EnsureUniqueDQForNodeUnit", "FreeDimensionOverrideTransformer"}
ALWAYS_OR_OPT_IN |= {"MemcpyTransformer", "RemoveDuplicateCastTransformer"}


@given(st.sets(st.sampled_from(OPTIMISERS), min_size=1, max_size=3))
def test_the_search_finds_all_that_must_go_in_few_tries(needed):
    tries = []
    assert set(smallest_cure(lambda names: tries.append(names) or needed <= set(names))) == needed
    assert len(tries) <= 1 + 14 * len(needed)


def test_a_single_rule_is_preferred_to_its_whole_group_and_no_cure_is_said():
    assert smallest_cure(lambda names: {"Pad_Fusion", "Level1_RuleBasedTransformer"} & set(names)) == ["Pad_Fusion"]
    assert smallest_cure(lambda names: False) == []


def test_the_list_has_every_transformer_that_this_release_runs(capfd):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 0
    onnxruntime.InferenceSession(models.parse(models.DOUBLE).SerializeToString(), settings, ["CPUExecutionProvider"])
    ran = set(re.findall(r"GraphTransformer (\w+) modified", capfd.readouterr().err))
    assert len(ran) > 20 and ran - ALWAYS_OR_OPT_IN <= set(OPTIMISERS)
