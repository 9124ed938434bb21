"""Find providers and targets by name. Each module of `backends/providers/` adds those in its list `PROVIDERS`."""

import importlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from modeltests.backends.provider import Provider
from modeltests.backends.session import Backend, Registration
from modeltests.backends.targets import FP16, Target
from modeltests.common.errors import UserError, suggestion
from modeltests.old_harness.names import ACL, ACL_LABEL

PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for path in sorted(Path(__file__).with_name("providers").glob("[a-z]*.py"))
    for provider in importlib.import_module(f"modeltests.backends.providers.{path.stem}").PROVIDERS
}
TARGETS = {target.name: target for provider in PROVIDERS.values() for target in provider.targets}


def short_name(target: Target) -> str:
    """Give the shortest name that `-e` takes for one of TARGETS."""
    return target.aliases[0] if target.name.startswith(target.provider) else target.name


SHORT_NAMES = [short_name(target) for target in TARGETS.values()]


def provider_of(target: Target) -> Provider:
    """Return the provider that the target tests."""
    return provider_named(target.provider)


def provider_named(name: str) -> Provider:
    """Return the provider with this full name. One that has no module of its own gets the defaults."""
    return PROVIDERS.get(name) or Provider(name)


def find_target(name: str) -> Target:
    """Return the target with this name or alias, or one for any provider's full name. Raises UserError."""
    name = ACL if name.casefold() == ACL_LABEL.casefold() else name
    for target in TARGETS.values():
        names = [target.name, *target.aliases]
        if target.fp16 and provider_of(target).uses_onnxruntime:
            names.append(target.provider + FP16)
        if name.casefold() in map(str.casefold, names):
            return target
    if found := re.fullmatch(rf"(\w+(?:ExecutionProvider|E[Pp]|_ep)(?:\.\w+)?)({FP16})?", name):
        return Target(name, (found[1], *Provider.fallbacks), fp16=bool(found[2]))
    hint = "Any other provider goes by its full name, such as OpenVINOExecutionProvider."
    raise UserError(f"unknown target '{name}'. {suggestion(name, SHORT_NAMES)} {hint}")


def parse_targets(lists: Iterable[str]) -> list[Target]:
    """Read targets from texts that separate them with commas or spaces, each target once."""
    return list(dict.fromkeys(find_target(name) for text in lists for name in text.replace(",", " ").split()))


def any_on_gpu(targets: Iterable[Target]) -> bool:
    """Say whether any of the targets needs a GPU."""
    return any(provider_of(target).uses_gpu for target in targets)


def load_backend(target: Target, plugin: Registration | None = None) -> Backend:
    """Load the runtime, the libraries that the target needs, and its plugin. Only a worker may do this."""
    backend = cast(Backend, importlib.import_module(provider_of(target).backend))
    backend.load_libraries(target, plugin)
    return backend


def backend_module(target: Target) -> str:
    """Name the module that opens the target's sessions."""
    return provider_of(target).backend
