"""What a user asks of two models, and which options apply to them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from modeltests.backends.plugins.names import is_plugin
from modeltests.backends.registry import TARGETS
from modeltests.backends.targets import CPU
from modeltests.builds.interpreters import with_runtime_for
from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted
from modeltests.options.project_file import Choices, with_project_file
from modeltests.options.settings import FLAGS, Settings

REPAIR_BUDGET_S = 300.0
REPAIRS_NO_BUILD = "--repair mends a model, and these are two builds. Give --base and --new an .onnx file each."
_SUFFIXES = (".onnx", ".ort")
_GENAI_CONFIG = "genai_config.json"
_TIMING = ("time-budget", "max-rounds")
_TAKEN = (
    *("targets", "option", "tf32", "optimisation", "plugin", "session", "custom-ops", "python", "wheel"),
    *("tolerances", "dim", "mode", *_TIMING, "timeout", "strict", "scratch", "cache", "offline"),
)

Values = dict[str, Any]
Compared = tuple[str, Values, Values, Values]  # a sample's name, the base's outputs, the candidate's, and the sample


class OwnMetrics(NamedTuple):
    """A caller's metrics."""

    names: Sequence[str] = ()
    score: Callable[[list[Compared]], list[list[float]]] = lambda _: []  # gives each metric's value for each sample


@dataclass(frozen=True)
class QualifyRequest:
    """Two models, or one on two builds, and what is asked of them."""

    models: tuple[Path, Path]
    samples: Path | Callable[[int], list[Mapping[str, Any]]] | None  # a function gives at most so many more
    require: Sequence[str]
    own: OwnMetrics = field(default_factory=OwnMetrics)
    builds: Sequence[str] = ()  # the base's and the new one, as --base and --new name them; none for two models
    repair: Path | None = None  # where a model that passes is written
    repair_budget_s: float | None = None
    text: Path | None = None  # in the place of samples, for two decoders


def is_model(side: str) -> bool:
    """Say whether --base or --new names a model."""
    return Path(side).suffix.lower() in _SUFFIXES or _is_genai_folder(Path(side))


def model_at(side: str) -> Path:
    """Give the model file that --base or --new names: itself, or the one in a folder of the GenAI model builder."""
    path = absolute(side)
    if not _is_genai_folder(path):
        return path
    models = [each for each in path.iterdir() if each.suffix.lower() in _SUFFIXES and not each.name.startswith(".")]
    if len(models) != 1:
        raise UserError(f"{path}: it holds {counted(len(models), 'model file')}. Name the decoder's own.")
    return models[0]


def _is_genai_folder(path: Path) -> bool:
    with suppress(OSError):  # a build's name need not be a path that can be looked at
        return (path / _GENAI_CONFIG).is_file()
    return False


def settings_for(keywords: Mapping[str, object], *, has_samples: bool, builds: Sequence[str] = ()) -> Settings:
    """Merge these options with the project file. Raises UserError for one that would change nothing."""
    given = {name.replace("_", "-") for name, value in keywords.items() if value is not None}
    if key := min(given & {*FLAGS, "suites"} - {*_TAKEN}, default=None):
        what = "two builds" if builds else "two models"
        flag = FLAGS[key].spellings[0] if key in FLAGS else "a suite"
        raise UserError(f"{flag} does not apply when {what} are qualified by metrics. Leave it out.")
    if has_samples and "dim" in given:
        raise UserError("--dim sizes the inputs that are drawn, and there are samples. Leave one of them out.")
    chosen = with_project_file(keywords, {*_TAKEN} - {"mode"})
    if not has_samples:
        chosen.settings.one_size()
    _check_targets(chosen, given, has_plugin=bool(chosen.settings.plugins) or any(map(is_plugin, builds)))
    if not chosen.settings.timed and (key := min(given.intersection(_TIMING), default=None)):
        raise UserError(f"--{key} is about timing, and --mode validate times nothing. Leave one of them out.")
    return with_runtime_for(builds, keywords, chosen.settings) if builds else chosen.settings


def _check_targets(chosen: Choices, given: set[str], *, has_plugin: bool) -> None:
    targets = chosen.settings.targets
    if len(targets) > (2 if "targets" in given else 1):
        source = "-e" if "targets" in given else chosen.file
        remedy = "Give -e one target for both sides, or the base's and then the new one's."
        raise UserError(f"{source} names {len(targets)} targets. {remedy}")
    if "option" in given and (targets or not has_plugin):
        for option in chosen.settings.options:
            if not any(target.is_named_by(option.target) for target in targets or [TARGETS["cpu"]]):
                raise UserError(f"--option {option} would not be used, because -e does not name its target. Add that.")
    if "plugin" in given and targets and all(target.provider == CPU for target in targets):
        raise UserError("--plugin would not be used, because -e does not name its provider. Add that, or leave -e out.")
