"""An image that modeltests built, as its labels describe it."""

import json
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import docker
from docker.errors import ImageNotFound

from modeltests.backends.registry import parse_targets
from modeltests.backends.targets import Target
from modeltests.common.codec import decode
from modeltests.common.errors import UserError
from modeltests.common.text import counted
from modeltests.containers.recipe import Recipe

FORMAT = 1


class Label:
    """The names of the labels that modeltests puts on an image."""

    FORMAT = "modeltests.format"
    RECIPE = "modeltests.recipe"
    INPUTS = "modeltests.inputs"  # a hash of all that went into the build
    REQUIREMENTS = "modeltests.requirements"
    BRANCH = "modeltests.onnxruntime.branch"
    COMMIT = "modeltests.onnxruntime.commit"
    COMMIT_DATE = "modeltests.onnxruntime.commit-date"
    WHEEL_HASH = "modeltests.onnxruntime.wheel-sha256"
    TENSORRT_HASH = "modeltests.tensorrt.archive-sha256"
    PARSER = "modeltests.tensorrt.parser-commit"
    ARCHITECTURES = "modeltests.cuda-architectures"
    COMPILER_CACHE = "modeltests.compiler-cache"
    PLUGINS = "modeltests.plugins"
    WITHOUT_PLUGINS = "modeltests.without-plugins"  # the id of the image that they were added to


@dataclass(frozen=True)
class HeldPlugin:
    """A plugin provider in an image."""

    module: str
    source: str  # NAME==VERSION, or the wheel's path on the machine that built the image
    identity: str  # the release, or the wheel's hash

    def __str__(self) -> str:
        return Path(self.source).name


@dataclass(frozen=True)
class Image:
    """An image that the engine has."""

    name: str
    id: str
    created: datetime
    labels: dict[str, str]
    variables: dict[str, str]
    digests: tuple[str, ...] = ()  # REPOSITORY@DIGEST, for each registry that it is known to be in

    @property
    def reference(self) -> str:
        """A name that cannot move. One in a registry serves on other machines too."""
        return self.name if self.name in self.digests else next((each for each in self.digests if "/" in each), self.id)

    @property
    def recipe(self) -> Recipe:
        if self.labels.get(Label.FORMAT) != str(FORMAT):
            raise UserError(
                f"the image {self.name} was not built by this version of modeltests. "
                "Build one with scripts/build_image.sh, or pass another name."
            )
        return decode(Recipe, json.loads(self.labels[Label.RECIPE]))

    @property
    def plugins(self) -> list[HeldPlugin]:
        return [decode(HeldPlugin, each) for each in json.loads(self.labels.get(Label.PLUGINS, "[]"))]

    @property
    def targets(self) -> list[Target]:
        return parse_targets([self.variables.get("MODELTESTS_TARGETS", "")])

    def describe(self) -> str:
        """Say in one line what the image holds and how old it is."""
        recipe = self.recipe
        if recipe.wheel:
            source = f"the wheel {recipe.wheel.name}"
        elif recipe.release:
            source = f"release {recipe.release}"
        else:
            source = f"{recipe.branch}, commit {self.labels[Label.COMMIT]} of {self.labels[Label.COMMIT_DATE][:10]}"
        source += "".join(f", with {plugin}" for plugin in self.plugins)
        minutes = max(0, int((datetime.now(timezone.utc) - self.created).total_seconds() / 60))
        units = ((minutes // 1440, "day"), (minutes // 60, "hour"))
        age = next((counted(count, unit) for count, unit in units if count), counted(minutes, "minute"))
        return f"Image {self.name} ({self.id[7:19]}): ONNX Runtime from {source}; built {age} ago"


def find_image(client: docker.DockerClient, name: str) -> Image | None:
    """Look up an image on this machine by its name, id or digest."""
    try:
        found = client.images.get(name).attrs
    except ImageNotFound:
        return None
    config = found.get("Config") or {}
    return Image(
        name=name,
        id=found["Id"],
        created=datetime.fromisoformat(found.get("Created") or "1970-01-01T00:00:00Z"),
        labels=config.get("Labels") or {},
        variables=dict(entry.partition("=")[::2] for entry in config.get("Env") or []),
        digests=tuple(found.get("RepoDigests") or ()),
    )
