"""Add runs to the history."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

from sqlalchemy import Connection, Engine, Table, func, select

from modeltests.common.codec import digest, encode
from modeltests.common.errors import UserError
from modeltests.common.text import printable, without_credentials
from modeltests.history import schema
from modeltests.history.database import writing
from modeltests.results.records import Environment, Result, Run

_LONGEST_MESSAGE = 2000
_AT_A_TIME = 500


@dataclass(frozen=True)
class Origin:
    """What the poster says of a run. What the run itself says of ONNX Runtime comes first."""

    commit: str = ""
    commit_date: datetime | None = None
    branch: str = ""
    url: str = ""
    tensorrt: str = ""
    notes: dict[str, str] = field(default_factory=dict)


def utc(text: str) -> datetime:
    """With no zone attached, as both databases keep it. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    try:
        return (moment.astimezone(timezone.utc) if moment.tzinfo else moment).replace(tzinfo=None, microsecond=0)
    except OverflowError as error:
        raise ValueError(error) from None


def this_moment() -> datetime:
    return utc(datetime.now(timezone.utc).isoformat())


def post(engine: Engine, groups: Sequence[tuple[str, Run]], origin: Origin) -> list[bool]:
    """All or none. For each, whether it was new."""
    with writing(engine) as connection:
        return [_post(connection, printable(group), run, origin) for group, run in groups]


def _post(connection: Connection, group: str, run: Run, origin: Origin) -> bool:
    known = {key: _with_tensorrt(each, origin) for key, each in run.environments.items()}
    used = [known.get(key, Environment()) for key in dict.fromkeys(result.environment for result in run.results)]
    build = next((each for each in used if each.onnxruntime_commit), used[0])
    if len({each.onnxruntime_commit for each in used}) > 1:
        raise UserError(f"the results of {group} are from several commits of ONNX Runtime. Post each run by itself.")
    commit = build.onnxruntime_commit or origin.commit or build.onnxruntime or ""
    seen = [
        (
            each.case,
            each.target,
            each.environment,
            each.finished,
            each.status.value,
            each.timing and each.timing.latency_ms.median,
        )
        for each in run.results
    ]
    identity = digest([commit, sorted({each.suite for each in run.results}), repr(seen)])
    if connection.scalar(select(schema.runs.c.number).where(schema.runs.c.digest == identity)):
        return False
    number = (connection.scalar(select(func.max(schema.runs.c.number))) or 0) + 1
    branch = printable(build.onnxruntime_branch or origin.branch)
    try:
        started = utc(run.run.started)
        dated = utc(build.onnxruntime_commit_date) if build.onnxruntime_commit_date else origin.commit_date
    except ValueError as error:
        raise UserError(f"the results of {group} hold a time that cannot be read ({error}). Run them again.") from None
    same_commit = select(func.min(schema.runs.c.commit_date)).where(schema.runs.c.commit_id == commit)
    row = {
        "number": number,
        "digest": identity,
        "posted": this_moment(),
        "started": started,
        "complete": run.run.complete,
    }
    row |= {"commit_id": commit, "commit_date": dated or connection.scalar(same_commit) or started, "branch": branch}
    row |= {"model_group": group, "pipeline_commit": origin.commit if build.onnxruntime_commit else ""}
    connection.execute(
        schema.runs.insert(), row | {"url": without_credentials(origin.url), "notes": json.dumps(origin.notes)}
    )
    ids = {key: each.id for key, each in known.items()}
    subjects = [series_row(result, known.get(result.environment, Environment()), branch) for result in run.results]
    _add_missing(connection, schema.environments, ({"id": each.id, "facts": json.dumps(encode(each))} for each in used))
    _add_missing(connection, schema.series, subjects)
    rows = {
        subject["id"]: {
            "series": subject["id"],
            "run": number,
            "environment": ids.get(result.environment, ""),
            **_figures(result),
        }
        for subject, result in sorted(zip(subjects, run.results, strict=True), key=lambda pair: pair[1].failed)
    }
    connection.execute(schema.results.insert(), [rows[key] for key in sorted(rows)])
    return True


def _with_tensorrt(environment: Environment, origin: Origin) -> Environment:
    imported = origin.tensorrt and not environment.modeltests and not environment.tensorrt
    return replace(environment, tensorrt=origin.tensorrt) if imported else environment


def _add_missing(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    missing = {row["id"]: row for row in rows}
    keys = list(missing)
    for start in range(0, len(keys), _AT_A_TIME):
        for key in connection.scalars(select(table.c.id).where(table.c.id.in_(keys[start : start + _AT_A_TIME]))):
            del missing[key]
    if missing:
        connection.execute(table.insert(), list(missing.values()))


def series_row(result: Result, environment: Environment, branch: str) -> dict[str, Any]:
    """Describe the series that a result belongs to."""
    variant = {key: value for key, value in result.variant.items() if key != "batch"}
    if result.timing and result.timing.mode != "end-to-end":
        variant["timing_mode"] = result.timing.mode
    cpu = (
        f"{environment.cpu or 'an unknown machine'}{f', {environment.cpu_count} CPUs' if environment.cpu_count else ''}"
    )
    subject = {"branch": branch, "suite": result.suite, "model": result.label, "content": result.content or ""}
    subject |= {
        "target": result.target,
        "variant": json.dumps(variant, sort_keys=True) if variant else "",
        "device": environment.gpu or cpu,
    }
    return {"id": int(digest(subject)[:15], 16), **{key: printable(text) for key, text in subject.items()}}


def _figures(result: Result) -> dict[str, Any]:
    timing, shares = result.timing, [check.tolerance_used for check in result.outputs]
    return {
        "status": result.status.value,
        "failed": result.failed,
        "message": printable(result.message)[:_LONGEST_MESSAGE],
        "unstable": bool(timing and timing.unstable),
        "median_ms": timing and timing.latency_ms.median,
        "mean_ms": timing and timing.latency_ms.mean,
        "p90_ms": timing and timing.latency_ms.p90,
        "session_ms": timing and timing.session_creation_ms,
        "gpu_mib": timing and timing.gpu and timing.gpu.peak_memory_mib,
        "host_mib": timing and timing.peak_host_memory_mib,
        "tolerance_used": None if None in shares or not shares else max(filter(None, shares), default=0.0),
    }
