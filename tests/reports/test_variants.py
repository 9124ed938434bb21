import pytest

from modeltests.history.text import variant_text


@pytest.mark.parametrize(
    ("variant", "text"),
    [
        ({}, ""),
        ({"tf32": False, "timing_mode": "device"}, "no TF32, device timing"),
        ({"options": {"a": "1", "b": "x"}, "batch": 8, "tf32": True}, "TF32, batch 8, a=1, b=x"),
        ({"unknown": ["p", "q"]}, "unknown=p, q"),
    ],
)
def test_a_variant_is_put_into_words(variant, text):
    assert variant_text(variant) == text
