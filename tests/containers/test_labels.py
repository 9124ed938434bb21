"""The labels that a release put on its images still open."""

import json
from datetime import datetime, timezone
from pathlib import Path

import pytest

from modeltests.containers.image import Image, Label

SAMPLES = json.loads((Path(__file__).parents[1] / "samples/image-labels-1.json").read_text())


def image(name):
    return Image(name, "sha256:" + "0" * 64, datetime.now(timezone.utc), SAMPLES[name], {})


@pytest.mark.parametrize("name", SAMPLES)
def test_every_label_and_every_field_of_the_recipe_is_kept(name):
    assert SAMPLES[name].keys() <= set(vars(Label).values())
    written = json.loads(SAMPLES[name][Label.RECIPE])
    assert {field: getattr(image(name).recipe, field) for field in written} == written
    assert image(name).plugins == []


def test_an_image_says_what_it_holds_and_which_arguments_were_withheld():
    assert "release 1.30.0" in image("release").describe() and image("release").recipe.withheld == ["TOKEN"]
    assert f"main, commit {SAMPLES['branch'][Label.COMMIT]} of " in image("branch").describe()
