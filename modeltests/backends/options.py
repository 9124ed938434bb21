"""Provider options: the user's, checked before any model loads, and those that each provider of a session gets."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass

from modeltests.backends.registry import TARGETS, find_target, provider_named, provider_of
from modeltests.backends.session import SessionRequest
from modeltests.backends.session_settings import NO_FALLBACK, UNCHECKED
from modeltests.backends.targets import CPU, Target
from modeltests.common.errors import UserError, suggestion

log = logging.getLogger(__name__)

_CODE_KEYS = r"lib_paths?$|library|backend_path|op_packages"
_LIBRARY = r"\.(so|dll|dylib)\b"
_RESERVED = {
    "trt_engine_cache_path": "the provider would load a stale engine from it. --keep-engines keeps them safely",
    "trt_timing_cache_path": "timing caches live in --cache, one for each GPU and TensorRT version",
}


@dataclass(frozen=True)
class Option:
    """One provider option, and where it was given."""

    target: str  # a name or a glob
    key: str
    value: str
    source: str = "--option"

    def __str__(self) -> str:
        return f"{self.target}:{self.key}={self.value}"

    @property
    def loads_code(self) -> bool:
        """Whether it names a library for its provider to load, as far as its key or its value shows."""
        return bool(re.search(_CODE_KEYS, self.key) or re.search(_LIBRARY, self.value, re.IGNORECASE))

    def error(self, message: str) -> UserError:
        """Make an error that names this option."""
        return UserError(f"{self.source} {self}: {message}")


def parse_option(text: str, source: str = "--option") -> list[Option]:
    """Read `TARGET:KEY=VALUE`, or `TARGET:KEY|VALUE KEY|VALUE` as onnxruntime_perf_test spells them."""
    target, _, rest = (part.strip() for part in text.partition(":"))
    if found := re.fullmatch(r"([^=|\s]+)\s*=(.*)", rest, re.DOTALL):
        return [Option(target, found[1], found[2].strip(), source)]
    if re.fullmatch(r"([^=|\s]+\|[^|\s]*\s*)+", rest):
        return [Option(target, *word.partition("|")[::2], source) for word in rest.split()]
    raise UserError(f"{source} '{text}': write it as TARGET:KEY=VALUE, or as 'TARGET:KEY|VALUE KEY|VALUE'.")


def check_options(options: Iterable[Option]) -> None:
    """Raise UserError for a bad target, key or value, whether or not that target is in the run."""
    seen: dict[tuple[str, str], str] = {}
    for option in options:
        for target in _targets(option):
            key, value = _checked(option, target)
            if seen.setdefault((option.target.casefold(), key), value) != value:
                raise option.error(f"{key} is given twice, with different values. Remove one.")
        if option.key in _RESERVED:
            log.warning("%s is not used: %s.", option.key, _RESERVED[option.key])


def options_for(target: Target, options: Iterable[Option]) -> dict[str, str]:
    """Return a target's options in its provider's own spelling. Of two for one key, the later wins."""
    checked = dict(_checked(option, target) for option in options if target.is_named_by(option.target))
    return {key: value for key, value in sorted(checked.items()) if key not in _RESERVED}


def for_the_probe(target: Target, options: dict[str, str]) -> dict[str, str]:
    """Pick the options that hold for any model. A profile or a least subgraph size would stop the probe's own."""
    provider = provider_of(target)
    of_one_model = (provider.option_readers or {}).keys() - provider.probe_options
    return {key: value for key, value in options.items() if key not in of_one_model}


def _targets(option: Option) -> list[Target]:
    matching = [target for target in TARGETS.values() if target.is_named_by(option.target)]
    try:
        return matching or [find_target(option.target)]
    except UserError as error:
        raise option.error(str(error)) from None


def _checked(option: Option, target: Target) -> tuple[str, str]:
    provider = provider_of(target)
    key, table = option.key.removeprefix(UNCHECKED), provider.option_readers
    if not option.value:
        raise option.error("the value is empty. Give one, or leave the option out.")
    if table is None and key == "device_id" and not re.fullmatch("[0-9]{1,9}", option.value):
        raise option.error("expected a device's number, as `modeltests doctor` lists it.")
    if table is None or (key not in table and key != option.key and table and provider.uses_onnxruntime):
        return key, option.value
    if not table:
        raise option.error(f"{target.name} takes no options.")
    if key not in table:
        newer = f" To pass a newer key unchecked, write {UNCHECKED}{key}." if provider.uses_onnxruntime else ""
        raise option.error(f"{target.name} has no option '{key}'. {suggestion(key, table)}{newer}")
    if re.search(r"\s\w+[=|]", option.value):
        raise option.error("this looks like two options. Give each its own --option, or write 'K|V K|V'.")
    try:
        value = table[key](option.value)
        provider.check_option(target, key, value)
    except ValueError as error:
        raise option.error(f"{error}.") from None
    return key, value


def providers_of(request: SessionRequest, onnxruntime: str) -> list[tuple[str, dict[str, str]]]:
    """List a session's providers, each with its options. A session that forbids the CPU as a fallback omits it."""
    first, *fallbacks = request.target.providers
    allowed = [name for name in fallbacks if name != CPU or request.session_settings.get(NO_FALLBACK) != "1"]
    return [(name, provider_options(name, request, onnxruntime)) for name in (first, *allowed)]


def provider_options(provider: str, request: SessionRequest, onnxruntime: str) -> dict[str, str]:
    """Give the options of one of a session's providers, under this version of ONNX Runtime."""
    options = provider_named(provider).session_options(request, onnxruntime)
    return options | request.options if provider == request.target.provider else options


def level_name(optimisation: str) -> str:
    """Name an optimisation level as GraphOptimizationLevel does."""
    return "ORT_DISABLE_ALL" if optimisation == "disable" else f"ORT_ENABLE_{optimisation.upper()}"
