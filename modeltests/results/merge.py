"""Join the results of several runs, and refuse any set of them that would hide a gap."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, replace
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.text import natural_order
from modeltests.results.changes import Comparison, Counts, gravest_first
from modeltests.results.records import Environment, PluginBuild, Result
from modeltests.results.run import Run, RunInfo, severity, without_secrets

log = logging.getLogger(__name__)

Parts = Mapping[Path, Run]  # by folder


def merge(parts: Parts) -> tuple[Run, dict[str, Path]]:
    """Return one run, and the folder that each of its results came from, by key. Raises UserError."""
    for folder, part in parts.items():
        if not part.run.complete:
            raise UserError(f"{folder}: this run is incomplete ({part.run.problem}). Finish it with --resume.")
        if len(part.results) < part.run.planned:
            raise UserError(
                f"{folder}: {len(part.results)} of {part.run.planned} results are left. Run it with --resume."
            )
        if not part.run.shard and part.run.narrowed:
            log.warning("%s does not say which shard it is, so a missing one would go unnoticed", folder)
    for split in dict.fromkeys(part.run.shard.split for part in parts.values() if part.run.shard):
        _require_whole({folder: part for folder, part in parts.items() if _split(part) == split}, parts)
    chosen = _each_once(parts)
    results = sorted((result for result, _ in chosen.values()), key=lambda each: (each.suite, natural_order(each.case)))
    environments = {key: without_secrets(each) for part in parts.values() for key, each in part.environments.items()}
    merged = Run(_info([part.run for part in parts.values()], len(results)), environments, results, _baseline(parts))
    return merged, {key: folder for key, (_, folder) in chosen.items()}


def _split(part: Run) -> str | None:
    return part.run.shard.split if part.run.shard else None


def _gpus(part: Run) -> frozenset[str]:
    return frozenset(each.gpu for each in part.environments.values() if each.gpu)


def _require_whole(shards: Parts, everything: Parts) -> None:
    """Refuse a split with a shard missing or doubled. It may be there once for each kind of GPU."""
    folders: dict[int, list[Path]] = {}
    for folder, part in shards.items():
        assert part.run.shard
        index, count = part.run.shard.index, part.run.shard.count
        for other in folders.setdefault(index, []):
            if _gpus(shards[other]) == _gpus(part):
                what = f"shard {index}/{count}" if count > 1 else "the same run"
                raise UserError(f"{other} and {folder} both hold {what}. Leave one out.")
        folders[index].append(folder)
    times = max(map(len, folders.values()))
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if len(folders.get(index, ())) < times]:
        strangers = [str(path) for path, part in everything.items() if path not in shards and _split(part)]
        why = "is of another split: its N, cases, targets, mode, rules, options or --durations differ."
        hint = f" {strangers[0]} {why}" if strangers else ""
        where = " for one of the GPUs" if times > 1 else ""
        raise UserError(
            f"{next(iter(shards))}: shard {', '.join(missing)} of this run is missing{where}.{hint} "
            "Give the folder of every shard."
        )
    _require_one_build(shards)


def _require_one_build(shards: Parts) -> None:
    """Refuse shards of different builds: one left from another night must not stand in for one that did not run."""
    builds = {_build(each): folder for folder, part in shards.items() for each in part.environments.values()}
    if len(builds) > 1:
        (one, first), (other, second), *_ = builds.items()
        raise UserError(
            f"{first} tested ONNX Runtime {one}, and {second} tested {other}. Run every shard on the same build."
        )
    plugins: dict[str, tuple[PluginBuild | None, Path]] = {}  # by target
    for folder, part in shards.items():
        for target, own in {(each.target, part.environments[each.environment].plugin) for each in part.results}:
            plugin, first = plugins.setdefault(target, (own, folder))
            if (plugin and plugin.build) != (own and own.build):
                raise UserError(
                    f"on {target}, {first} tested {plugin or 'no plugin'}, and {folder} tested {own or 'none'}. "
                    "Run every shard with the same plugin."
                )


def _build(environment: Environment) -> str:
    source = environment.onnxruntime_commit or f"build {environment.onnxruntime_build}"
    return " with ".join([f"{environment.onnxruntime} ({source})", *map(str, environment.custom_ops)])


def _each_once(parts: Parts) -> dict[str, tuple[Result, Path]]:
    """Choose one result for each key. Machines with different GPUs may repeat a CPU pair, and the worse then wins."""
    chosen: dict[str, tuple[Result, Path]] = {}
    repeats: Counter[Path] = Counter()
    for folder, part in parts.items():
        for result in part.results:
            earlier, source = chosen.setdefault(result.key, (result, folder))
            if source == folder:
                continue
            if _gpus(parts[source]) == _gpus(part):
                raise UserError(f"{source} and {folder} both hold {result.label} on {result.target}. Leave one out.")
            repeats[folder] += 1
            if severity(result) > severity(earlier):
                chosen[result.key] = (result, folder)
    for folder, count in repeats.items():
        log.info("%s repeats %d of the results in the same environment; the worse of each is kept", folder, count)
    return chosen


def _info(infos: list[RunInfo], planned: int) -> RunInfo:
    files = {kind: [p for info in infos for p in info.rule_files.get(kind, ())] for kind in ("tolerances", "skips")}
    paths = infos[0].search_paths
    return replace(
        infos[0],
        started=min(info.started for info in infos),
        finished=max(info.finished or info.started for info in infos),
        planned=planned,
        reused=sum(info.reused for info in infos),
        rule_files={kind: list(dict.fromkeys(named)) for kind, named in files.items()},
        narrowed=_any_narrowed(infos),
        python=infos[0].python if len({info.python for info in infos}) == 1 else None,
        shard=None,
        unused=list(dict.fromkeys(path for info in infos for path in info.unused)),
        search_paths=paths if all(info.search_paths == paths for info in infos) else None,
    )


def _any_narrowed(infos: list[RunInfo]) -> bool | None:
    """Say whether cases were left out of the whole. None means that a part does not say."""
    narrowed = [info.shard.filtered if info.shard else info.narrowed for info in infos]
    if any(narrowed):
        return True
    return None if None in narrowed else False


def _baseline(parts: Parts) -> Comparison | None:
    if not (comparisons := [part.baseline for part in parts.values() if part.baseline]):
        return None
    if len(comparisons) < len(parts):
        judged, other = (next(path for path in parts if bool(parts[path].baseline) is has) for has in (True, False))
        remedy = "Run both with --baseline, or neither."
        raise UserError(
            f"{judged} was compared with a baseline, and {other} was not, so it would pass unseen. {remedy}"
        )
    changes = (change for each in comparisons for change in each.changes)
    return Comparison(
        base=list(dict.fromkeys(text for each in comparisons for text in each.base)),
        new=list(dict.fromkeys(text for each in comparisons for text in each.new)),
        compared=sum(each.compared for each in comparisons),
        steady=sum(each.steady for each in comparisons),
        changes=gravest_first(changes),
        verdicts=Counts(*map(sum, zip(*(astuple(each.tally) for each in comparisons), strict=True))),
        unchanged=[change for each in comparisons for change in each.unchanged],
        strict=any(each.strict for each in comparisons),
        timed=sum(each.timed for each in comparisons),
        timings_compared=sum(each.timings_compared for each in comparisons),
    )
