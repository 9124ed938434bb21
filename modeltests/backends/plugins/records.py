"""What the parent and a worker tell each other about a plugin."""

from dataclasses import dataclass
from pathlib import Path

from modeltests.backends.provider import Gpu
from modeltests.backends.session import Registration
from modeltests.results.records import PluginBuild


@dataclass(frozen=True)
class Source:
    """Where a worker finds a plugin: a library, or else a module."""

    given: str  # as the user named it
    library: Path | None = None
    module: str = ""
    site: Path | None = None  # the folder that holds the module, if it is not installed


@dataclass(frozen=True)
class Device:
    """A device that a plugin offers."""

    provider: str
    number: int  # what the option `device_id` calls it
    name: str
    gpu: Gpu | None  # None for a CPU


@dataclass(frozen=True)
class Loaded:
    """A plugin that a worker has registered."""

    given: str
    registration: Registration
    build: PluginBuild
    devices: list[Device]

    @property
    def providers(self) -> list[str]:
        return list(dict.fromkeys(device.provider for device in self.devices))
