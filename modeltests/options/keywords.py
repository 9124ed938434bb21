"""Turn options that are given by name into Settings, and check that they go together."""

import math
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from modeltests.backends.options import check_options
from modeltests.backends.registry import SHORT_NAMES, TARGETS, provider_of
from modeltests.backends.targets import Target
from modeltests.common.errors import MachineError, UserError, suggestion
from modeltests.common.files import absolute
from modeltests.old_harness.names import gtest_name, split_gtest_name
from modeltests.options.settings import FLAGS, MIRROR_VARIABLE, Settings

MOST_COMBINATIONS = 64  # of the sizes in --dim


def settings_from(keywords: Mapping[str, object], *, downloads: bool = True) -> Settings:
    """Check these options as the command line does, and return them as Settings. Raises UserError.

    A key is a long flag, with `_` or `-`, or `k`. A value is the flag's own text or a plain Python value: a list, a
    number, a bool or a Path. None stands for an option that is not given. With no `downloads`, no mirror is used.
    """
    given: dict[str, Any] = {}
    for name, value in keywords.items():
        if (key := name.replace("_", "-")) not in FLAGS:
            raise UserError(f"unknown option '{name}'. {suggestion(name, [key.replace('-', '_') for key in FLAGS])}")
        if value is None:
            continue
        try:
            given[key] = FLAGS[key].parse(value)
        except ArgumentTypeError as error:
            raise UserError(f"{FLAGS[key].spellings[0]}: {error}.") from None
    if given.get("targets") == []:
        raise UserError(f"-e names no target. Choose from: {', '.join(SHORT_NAMES)}.")
    settings = Settings().with_values((FLAGS[key], value) for key, value in given.items())
    mirror = _mirror(settings) if downloads else None
    settings = replace(settings, targets=settings.targets or _targets_in(settings.patterns), mirror=mirror)
    _check(settings)
    return settings


def _mirror(settings: Settings) -> str | None:
    """Choose between --mirror and its variable, which has the password that a printed command lacks."""
    mirror = os.environ.get(MIRROR_VARIABLE) or None
    if settings.mirror and settings.mirror != Settings(mirror=mirror).public_mirror:
        mirror = settings.mirror
    if not mirror or "://" in mirror:
        return mirror
    if not (folder := absolute(mirror)).is_dir():
        raise UserError(f"the mirror {folder} is neither a URL nor a folder. Check --mirror and {MIRROR_VARIABLE}.")
    return str(folder)


def check_timing_mode(settings: Settings, targets: list[Target]) -> None:
    """Raise UserError if one of these targets cannot be timed as the settings ask."""
    for target in targets:
        if settings.timed and not provider_of(target).can_time(settings.timing_mode):
            raise UserError(
                f"{target.name} cannot be timed in {settings.timing_mode.value} mode, only end to end. "
                "Leave out --timing-mode, or leave that target out with -e."
            )


def _check(settings: Settings) -> None:
    check_options(settings.options)
    if (combinations := math.prod(map(len, settings.sizes.values()))) > MOST_COMBINATIONS:
        raise UserError(f"--dim gives {combinations} combinations of sizes. Give at most {MOST_COMBINATIONS}.")
    targets = settings.targets
    if settings.measure_timing_cache and targets and not any(provider_of(target).compiles for target in targets):
        raise UserError("--measure-timing-cache needs a TensorRT target. Add one to -e.")
    check_timing_mode(settings, targets)
    if settings.concurrency and targets and not any(provider_of(target).thread_safe for target in targets):
        raise UserError(
            "--concurrency needs a target of ONNX Runtime, whose sessions threads can share. Add one to -e."
        )
    if settings.wheel and settings.python:
        raise UserError("--wheel and --python each name the build to test. Pass one of them.")
    if settings.ray is None and settings.ray_gpus:
        raise UserError("--ray-gpu chooses among the GPUs of a Ray cluster. Name one with --ray.")
    if settings.ray is not None and not re.fullmatch(r"auto|(ray://)?[^/@\s]+:[0-9]{1,5}", settings.ray):
        raise UserError(f"--ray '{settings.ray}' is no address. Write HOST:PORT, such as 10.0.0.1:6379, or auto.")
    if settings.ray and settings.wheel:
        raise UserError("--wheel is installed on this machine alone. With --ray, install it on every node instead.")
    if settings.ray and not find_spec("ray"):
        raise MachineError("--ray needs Ray, which is not installed. Install the 'ray' extra: pip install '.[ray]'.")


def _targets_in(patterns: list[str]) -> list[Target]:
    """Return the targets that -k names, if every pattern is a gtest name. Else a GPU's name would run nothing."""
    providers = [(split_gtest_name(pattern) or ("",))[0].lower() for pattern in patterns]
    known = {gtest_name(name, "")[:-1]: target for name, target in TARGETS.items()}
    return [known[name] for name in dict.fromkeys(providers)] if known.keys() >= set(providers) else []
