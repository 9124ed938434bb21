"""Put the plugins that a user names where workers can load them."""

import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp
from zipfile import BadZipFile, ZipFile

from modeltests.backends.plugins.names import Kind, kind_of, module_in
from modeltests.backends.plugins.records import Source
from modeltests.common.activity import doing
from modeltests.common.cache import Cache
from modeltests.common.codec import digest
from modeltests.common.errors import MachineError, UserError
from modeltests.common.text import without_credentials
from modeltests.options.settings import Settings

_KIND = "plugins"


def source_of(plugin: str, settings: Settings, scratch: Path) -> Source:
    """Say where a worker finds a plugin. A wheel is only unpacked, so that it cannot replace the build under test."""
    if (kind := kind_of(plugin)) is Kind.LIBRARY:
        return Source(plugin, library=Path(plugin).resolve())
    if kind is Kind.MODULE:
        return Source(plugin, module=plugin.replace("-", "_"))
    with Cache(settings.cache) as cache:
        wheel = Path(plugin) if kind is Kind.WHEEL else _downloaded(plugin, cache, settings.offline)
        module, site = module_in(wheel), Path(mkdtemp(prefix="plugin-", dir=scratch))
        try:
            with ZipFile(wheel) as archive:
                archive.extractall(site)
        except BadZipFile as error:
            raise UserError(f"{wheel}: it is damaged ({error}). Download or build it again.") from None
    return Source(plugin, module=module, site=site)


def _downloaded(release: str, cache: Cache, offline: bool) -> Path:
    place = cache.hold(_KIND, key := digest([release, sys.version])[:24])
    with cache.exclusively(f"{_KIND}.{key}"):
        if not (ready := place / "ready").exists():
            if offline:
                raise MachineError(f"the cache lacks {release}, and --offline forbids a download. Name its wheel.")
            command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", release]
            with doing(f"downloading {release}"):
                done = subprocess.run([*command, "-d", place], capture_output=True, text=True, errors="replace")
            if done.returncode:
                errors = [line for line in done.stderr.splitlines() if line.startswith("ERROR")]
                said = without_credentials((errors or [done.stderr.strip()])[0].removeprefix("ERROR: "))
                raise MachineError(f"{release} cannot be downloaded: {said}. Check the version and the network.")
            ready.touch()
    return next(place.glob("*.whl"))
