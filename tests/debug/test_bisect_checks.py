"""A bisection checks the machine before it compiles a commit. The engine is a stand-in that has too little memory."""

from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from modeltests.common.errors import MachineError
from modeltests.containers import engine
from modeltests.containers.recipe import CPU_DOCKERFILE, Recipe
from modeltests.debug.bisect.ranges import Commits
from modeltests.docker import checked_build


def test_a_commit_is_not_compiled_on_a_machine_that_cannot_do_it(monkeypatch):
    client, context = Mock(info=lambda: {"MemTotal": 1 << 20}), SimpleNamespace(arguments={"BUILD_JOBS": "1"})
    monkeypatch.setattr(engine, "connect", lambda: nullcontext(client))
    monkeypatch.setattr(checked_build, "build_image", lambda *_, before_building: before_building(context))
    recipe = Recipe(CPU_DOCKERFILE)
    with pytest.raises(MachineError, match=r"\[memory\]"), Commits([], recipe, None, False, ["disk"]).built("abc"):
        pass
    with Commits([], recipe, None, False, ["disk", "memory"]).built("abc") as name:
        assert name.startswith("modeltests-bisect:abc")
