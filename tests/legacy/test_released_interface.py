"""A program that was written against a release keeps working."""

import dataclasses
import json
import re
from importlib import import_module
from pathlib import Path

import pytest

from modeltests.options import settings, settings_from
from tests.legacy import interface

RELEASED = json.loads((Path(__file__).parents[1] / "samples/interface-c51c3a2.json").read_text())
CHANGED = set(re.sub("#.*", "", Path(__file__).with_name("private_changes.txt").read_text()).split())
_COMMANDS = "|".join(re.findall(r"modeltests\.cli\.(\w+):configure", " ".join(RELEASED["names"])))
PRIVATE = re.compile(rf"modeltests\.(cli\.({_COMMANDS})\b|runner\.(?!settings:Settings)|workflows\.(?!run:run_suites))")


def fault(place, old):
    module, _, path = place.partition(":")
    try:
        value = import_module(module)
        for name in filter(None, path.split(".")):
            is_field = dataclasses.is_dataclass(value) and name in interface.members(value)
            value = getattr(value, name, None) if is_field else getattr(value, name)
    except (ImportError, AttributeError):
        return "it is gone"
    new = interface.arguments(value) if old is not None else None
    return None if old is None or takes_the_same(old, new or []) else f"it took {old}, and takes {new}"


def takes_the_same(old, new):
    """Whether every call that suited the old arguments suits the new."""
    by_position = [[each.rstrip("=") for each in side if each[0] != "*"] for side in (old, new)]
    optional = [
        {each.strip("*="): each.endswith("=") or each[:2] in ("**", "..") for each in side} for side in (old, new)
    ]
    return (
        by_position[1][: len(by_position[0])] == by_position[0]
        and optional[0].keys() <= optional[1].keys()
        and all(optional[1][name] for name in optional[1] if optional[0].get(name, True))
    )


def faults():
    """A class that is listed as changed stands for its members too."""
    found = {place: why for place, old in RELEASED["names"].items() if (why := fault(place, old))}
    return {place: why for place, why in found.items() if ":" not in place or place.rpartition(".")[0] not in found}


def test_every_released_name_imports_and_takes_the_same_arguments():
    assert {place: why for place, why in faults().items() if place not in CHANGED} == {}


def test_only_private_machinery_is_excused_and_only_where_it_has_changed():
    assert [place for place in CHANGED if not PRIVATE.match(place)] == []
    assert CHANGED - faults().keys() == set()


def test_a_lost_name_and_a_lost_member_are_caught(monkeypatch):
    monkeypatch.delattr(settings.Settings, "narrowed")
    monkeypatch.delattr("modeltests.common.files.sha256")
    assert {"modeltests.runner.settings:Settings.narrowed", "modeltests.common.files:sha256"} <= faults().keys()


@pytest.mark.parametrize(
    ("new", "same"),
    [
        (["a", "b=", "*c="], True),
        (["a=", "b=", "d=", "*c=", "*e="], True),
        (["b=", "a=", "*c="], False),
        (["a", "b", "*c="], False),
        (["a", "b="], False),
        (["a", "*b=", "*c="], False),
        (["a", "b=", "*c=", "*d"], False),
    ],
)
def test_changed_arguments_are_caught(new, same):
    assert takes_the_same(["a", "b=", "*c="], new) is same


@pytest.mark.parametrize("command", sorted({place.split()[0] for place in RELEASED["flags"]}))
def test_every_released_flag_parses_as_it_did(command):
    now = interface.flags(command)
    for place, (takes_a_value, repeats, choices) in RELEASED["flags"].items():
        if place.split()[0] == command:
            found = now[place.split()[1]]
            assert found[:2] == [takes_a_value, repeats] and set(choices) <= set(found[2] or choices), place


def test_a_bisections_arguments_come_in_the_order_that_its_stored_digest_has():
    released = "--timing-mode device --mode validate --offline --diagnose-budget 0.0 --min-effect 0.1 --tag t"
    given = {"diagnose_budget": 0, "tag": "t", "min_effect": 0.1, "offline": True}
    assert settings_from(given | {"mode": "validate", "timing_mode": "device"}).arguments() == released.split()
