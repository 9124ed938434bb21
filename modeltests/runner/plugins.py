"""Have workers load the plugins of a run, and find the one that a target needs."""

from collections.abc import Mapping, Sequence

from modeltests.backends.failures import TaskFailed
from modeltests.backends.plugins.records import Device, Loaded, Source
from modeltests.backends.registry import find_target
from modeltests.backends.targets import Target
from modeltests.common.errors import MachineError, UserError
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.tasks import FindPlugins, LoadPlugin

_LIMIT_S = 300


def load_all(pool: Pool) -> list[Loaded]:
    """Load the pool's plugins. One that offers nothing is an error, or a built-in provider could pass in its place."""
    plugins = [load(pool, source) for source in pool.plugin_sources]
    offers: dict[str, Loaded] = {}
    for plugin in plugins:
        for provider in plugin.providers:
            if (first := offers.setdefault(provider, plugin)) is not plugin:
                raise UserError(
                    f"{first.given} and {plugin.given} both offer {provider}. "
                    "Name one of them, or compare the two with `modeltests qualify`."
                )
    return plugins


def installed(pool: Pool) -> list[Source]:
    """List the plugins that the pool's interpreter has, whether or not they load."""
    return [Source(module, module=module) for module in pool.call(FindPlugins(), pool.scratch, _LIMIT_S, [])]


def load(pool: Pool, source: Source) -> Loaded:
    """Load one plugin in a worker of its own, or raise MachineError."""
    try:
        return pool.call(LoadPlugin(source), pool.scratch, _LIMIT_S, [], need=Need.FRESH)
    except TaskFailed as failure:
        remedy = "" if failure.harmless else " Check that it is a plugin provider, and suits this ONNX Runtime."
        raise MachineError(
            f"the plugin {source.given} does not work here: {str(failure).rstrip('.')}.{remedy}"
        ) from None


def targets_of(plugins: Sequence[Loaded]) -> list[Target]:
    """List a target for each provider that the plugins offer, less variants of another such as OpenVINO's `.AUTO`."""
    offered = [provider for plugin in plugins for provider in plugin.providers]
    return [find_target(name) for name in offered if "." not in name or name.partition(".")[0] not in offered]


def plugin_for(target: Target, plugins: Sequence[Loaded]) -> Loaded | None:
    """Return the plugin that offers the target's provider. It is tested in place of any that is built in."""
    return next((plugin for plugin in plugins if target.provider in plugin.providers), None)


def chosen_device(plugin: Loaded, target: Target, options: Mapping[str, str]) -> Device:
    """Return the device that the options choose. Raises MachineError if the plugin does not offer it."""
    offered = {device.number: device for device in plugin.devices if device.provider == target.provider}
    if (wanted := int(options.get("device_id", 0))) not in offered:
        listed = ", ".join(f"{number} ({device.name})" for number, device in offered.items())
        raise MachineError(
            f"{target.name} has no device {wanted}, only {listed}. Choose one with --option {target.name}:device_id=N."
        )
    return offered[wanted]
