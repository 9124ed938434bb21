from importlib import import_module

import pytest

from modeltests.legacy.moved import MOVED


@pytest.mark.parametrize("old", MOVED)
def test_a_moved_name_is_still_found_in_its_old_module(old):
    for name, home in MOVED[old].items():
        assert getattr(import_module(old), name) is getattr(import_module(home), name)
    assert not hasattr(import_module(old), "never_there")
