"""Ask apt, in the images that a build starts from, whether it could install TensorRT there."""

import logging
import re
from collections.abc import Sequence

import docker

from modeltests.common.errors import MachineError
from modeltests.common.signals import uninterrupted
from modeltests.common.text import without_credentials
from modeltests.common.threads import in_background, outcome
from modeltests.containers import engine
from modeltests.containers.install_tensorrt import PIN
from modeltests.containers.recipe import Recipe

log = logging.getLogger(__name__)

UNREACHABLE, UNRESOLVED = 71, 72
# This takes the steps of install_tensorrt.py in a shell, because a base image may have no Python yet.
_TRIAL = f"""
pin=$1 version=$2; shift 2
dpkg -s "$@" >/dev/null 2>&1 && exit
eval "$(apt-config shell etc Dir::Etc/d)"
grep -rqs nvidia "$etc/sources.list" "$etc/sources.list.d" || exit 0
printf %s "$pin" >"$etc/preferences.d/tensorrt"
updated=$(apt-get update 2>&1); failed=$?
said=$(apt-get install --simulate --no-install-recommends $(printf "%s=$version " "$@") 2>&1) && [ $failed = 0 ] && exit
echo "$updated" | grep -E '^E:|^W: (Failed|GPG)' && exit {UNREACHABLE}
echo "$said" | grep -E '^E:|Depends:' | head -n 3
echo "It offers: $(apt-cache madison "$1" | cut -d'|' -f2 | head -n 12 | xargs)"
exit {UNRESOLVED}
"""


def packages_in(dockerfile: str) -> dict[str, list[str]]:
    """Read the TensorRT packages that a Dockerfile installs, by the argument that names the stage's image."""
    stages = re.findall(
        r"^FROM \$\{(\w+)\}(.*?)(?=^FROM |\Z)", dockerfile.replace("\\\n", ""), re.MULTILINE | re.DOTALL
    )
    calls = (
        (image, re.search(r'tensorrt\.py "\$TENSORRT_PACKAGE_VERSION"([\w .+-]+)', text)) for image, text in stages
    )
    return {image: call[1].split() for image, call in calls if call}


def trial(version: str, packages: Sequence[str]) -> list[str]:
    """Return the command that tries the installation. It changes apt's settings, so it is for a container."""
    return ["sh", "-fc", _TRIAL, "sh", PIN.format(version), version, *packages]


def require(client: docker.DockerClient, recipe: Recipe, image: str, version: str, packages: Sequence[str]) -> None:
    """Raise MachineError if apt cannot install these packages in this image, on the build's network."""
    log.info("Checking that apt has TensorRT %s for %s", version, image)
    network = recipe.network or engine.build_network(client)
    container = None
    try:
        with uninterrupted():
            container = client.containers.create(
                image, entrypoint=trial(version, packages), environment=recipe.proxies, network_mode=network
            )
        container.start()
        code = outcome(in_background(container.wait))["StatusCode"]
        said = without_credentials(" ".join(container.logs().decode(errors="replace").split())).rstrip(".")
    finally:
        with uninterrupted():
            if container:
                container.remove(force=True)
    if code == UNRESOLVED:
        raise MachineError(
            f"apt cannot install TensorRT {version} in {image}: {said}. "
            "Name another version with --tensorrt, or pass --tensorrt-archive."
        )
    if code == UNREACHABLE and recipe.from_source:  # any other build may have the layer already, or soon says why not
        raise MachineError(
            f"apt cannot read its sources in {image}, so TensorRT cannot be installed: {said}. "
            "Let Docker's containers reach them, or pass --network or --build-arg https_proxy=URL."
        )
    if code:
        log.warning("TensorRT's packages could not be checked in %s: %s", image, said)
