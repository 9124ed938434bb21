from importlib import import_module

import pytest

from modeltests.legacy.finder import find
from modeltests.legacy.moved import MOVED


def test_whatever_has_moved_is_the_same_object_in_its_old_place():
    assert [old for old, new in MOVED.items() if find(old) is not find(new)] == []


def test_a_name_that_was_never_there_is_not_found():
    assert not hasattr(import_module("modeltests.history.latency"), "never_there")
    with pytest.raises(ModuleNotFoundError):
        import_module("modeltests.runner.never_there")
