"""The flags of a release keep their meaning."""

import json
from pathlib import Path

import pytest

from modeltests.options.keywords import settings_from
from tests.old_harness import interface

RELEASED = json.loads((Path(__file__).parents[1] / "samples/interface-c51c3a2.json").read_text())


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
