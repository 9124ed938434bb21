"""Add runs to the history, recognise those that were posted before, and correct what was said of them."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Engine, RowMapping, Table, func, select

from modeltests.common.codec import digest, to_json
from modeltests.common.errors import UserError
from modeltests.common.text import printable, shown_url
from modeltests.history import tables
from modeltests.history.database import writing
from modeltests.results.records import LABELLED, Environment, Result
from modeltests.results.run import Run, severity, without_secrets

log = logging.getLogger(__name__)
_LONGEST_MESSAGE = 2000
_AMENDABLE = {
    "commit_id": "commit",
    "commit_date": "commit date",
    "branch": "branch",
    "url": "URL",
    "pipeline_commit": "pipeline's commit",
}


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
    """Parse an ISO 8601 time as UTC with no zone attached, as both databases keep it. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    try:
        return (moment.astimezone(timezone.utc) if moment.tzinfo else moment).replace(tzinfo=None, microsecond=0)
    except OverflowError as error:
        raise ValueError(error) from None


def this_moment() -> datetime:
    """Return the present time, in the form that `utc` gives."""
    return utc(datetime.now(timezone.utc).isoformat())


def post(engine: Engine, groups: Sequence[tuple[str, Run]], origin: Origin, *, amend: bool = False) -> list[bool]:
    """Store all the runs or none, and say of each whether it was written. `amend` corrects those posted before."""
    with writing(engine) as connection:
        return [_post(connection, printable(group), run, origin, amend) for group, run in groups]


def _post(connection: Connection, group: str, run: Run, origin: Origin, amend: bool) -> bool:
    known = {key: _with_tensorrt(without_secrets(each), origin) for key, each in run.environments.items()}
    used = [known.get(key, Environment()) for key in dict.fromkeys(result.environment for result in run.results)]
    build = next((each for each in used if each.onnxruntime_commit), used[0])
    if len({each.onnxruntime_commit for each in used}) > 1:
        raise UserError(f"the results of {group} are from several commits of ONNX Runtime. Post each run by itself.")
    try:
        started, said = utc(run.run.started), _said(build, origin)
    except ValueError as error:
        raise UserError(f"the results of {group} hold a time that cannot be read ({error}). Run them again.") from None
    runs, identity = tables.runs, _identity(run)
    commit = said.get("commit_id") or build.onnxruntime or ""
    same = connection.execute(select(runs).where(runs.c.digest == identity(commit))).mappings().first()
    others = [] if build.onnxruntime_commit else _under_other_commits(connection, started, commit, identity)
    if same:
        _warn_of_labels(group, said, origin)
    row: dict[str, Any] = {"number": (connection.scalar(select(func.max(runs.c.number))) or 0) + 1}
    row |= {"posted": this_moment(), "started": started, "complete": run.run.complete, "model_group": group}
    row |= {"commit_id": commit, "branch": "", "pipeline_commit": "", "url": "", "notes": "{}"}
    if amend and (same or others):
        if not (earlier := _take_back(connection, group, same, others, said)):
            return False
        row = earlier
    elif same:
        if differing := _differences(same, said):
            log.warning("%s: these results were posted with %s. Add --amend to correct that.", group, differing)
        return False
    elif others:
        if not origin.commit:
            return False
        raise UserError(
            f"the results of {group} were posted with {_differences(others[-1], said)}. They cannot stand for two "
            "commits. Run the tests again, or add --amend to correct the earlier post."
        )
    row |= said
    same_commit = select(func.min(runs.c.commit_date)).where(runs.c.commit_id == row["commit_id"])
    row["commit_date"] = row.get("commit_date") or connection.scalar(same_commit) or started
    connection.execute(runs.insert(), row | {"digest": identity(row["commit_id"])})
    _add_missing(connection, tables.environments, ({"id": each.id, "facts": to_json(each)} for each in used))
    _add_results(connection, run, known, row["number"], row["branch"])
    return True


def _said(build: Environment, origin: Origin) -> dict[str, Any]:
    """Give the columns of a run for which the build or the poster has a value."""
    said = {
        "commit_id": build.onnxruntime_commit or origin.commit,
        "commit_date": utc(build.onnxruntime_commit_date) if build.onnxruntime_commit_date else origin.commit_date,
        "branch": printable(build.onnxruntime_branch or origin.branch),
        "pipeline_commit": build.onnxruntime_commit and origin.commit,
        "url": shown_url(origin.url),
        "notes": origin.notes and tables.stored_notes(origin.notes),
    }
    return {key: value for key, value in said.items() if value}


def _identity(run: Run) -> Callable[[str], str]:
    """Make the function that gives the digest of these results under a commit."""
    facts = attrgetter("case", "target", "environment", "finished", "status.value")
    seen = [(*facts(each), each.timing and each.timing.latency_ms.median) for each in run.results]
    rest = [sorted({each.suite for each in run.results}), repr(seen)]
    return lambda commit: digest([commit, *rest])


def _warn_of_labels(group: str, said: dict[str, Any], origin: Origin) -> None:
    for key, given in (("branch", origin.branch), ("commit_date", origin.commit_date)):
        if given and given != said[key]:
            text = "%s: --%s is not used, even with --amend, since the build's own label says '%s'."
            log.warning(text, group, key.replace("_", "-"), said[key])


def _take_back(
    connection: Connection, group: str, same: RowMapping | None, others: list[RowMapping], said: dict[str, Any]
) -> dict[str, Any] | None:
    """Remove the posts that --amend corrects, and give the row to start from. None if nothing needs correcting."""
    if len(others) > 1 and not same:
        commits = ", ".join(each["commit_id"] for each in others)
        raise UserError(f"the results of {group} were posted under several commits ({commits}). Name one with -c.")
    wrong = [same] if same and _differences(same, said) else []
    if not wrong and len(others) > 1:
        log.warning("%s: these results were posted under %d other commits too, which are kept.", group, len(others))
    elif not wrong:
        wrong = others
    if not wrong or not (differing := _differences(wrong[0], said)):
        return None
    log.warning("%s: amended %s.", group, differing)
    numbers = [each["number"] for each in (same, *wrong) if each]
    for table in (tables.results, tables.roundings):
        connection.execute(table.delete().where(table.c.run.in_(numbers)))
    connection.execute(tables.runs.delete().where(tables.runs.c.number.in_(numbers)))
    row = dict(same or wrong[0])
    if said.get("commit_id", row["commit_id"]) != row["commit_id"]:
        del row["commit_date"]  # it was that of the other commit
    return row


def _under_other_commits(
    connection: Connection, started: datetime, commit: str, identity: Callable[[str], str]
) -> list[RowMapping]:
    """List the stored runs with the same results. `identity` gives the digest of those results under a commit."""
    runs = tables.runs
    rows = connection.execute(select(runs).where(runs.c.started == started, runs.c.commit_id != commit)).mappings()
    return [row for row in rows if row["digest"] == identity(row["commit_id"])]


def _differences(stored: RowMapping, said: Mapping[str, Any]) -> str:
    """Word each fact in `said` that is not as stored."""
    changed = [key for key in _AMENDABLE if key in said and said[key] != stored[key]]
    return "; ".join(f"{_AMENDABLE[key]} '{stored[key]}', now '{said[key]}'" for key in changed)


def _add_results(connection: Connection, run: Run, known: dict[str, Environment], number: int, branch: str) -> None:
    subjects, workloads, rows, ratios = [], [], {}, {}
    for result in sorted(run.results, key=severity):  # of two in one series, the worse is kept
        environment = known.get(result.environment)
        subjects.append(subject := series_row(result, environment or Environment(), branch))
        place = {"series": subject["id"], "run": number, "environment": environment.id if environment else ""}
        rows[subject["id"]] = place | _figures(result)
        ratios[subject["id"]] = result.rounding_ratio
        if result.timing and result.timing.workload:
            workloads.append({"series": subject["id"], "workload": result.timing.workload[:64]})
        if result.timed_content != result.content:
            workloads.append({"series": subject["id"], "workload": f"{tables.FILES}{result.content}"[:64]})
    renamed = {(each.suite, each.former_label, each.label) for each in run.results if each.former_case}
    for suite, former, label in renamed:
        stored = tables.series.update().filter_by(suite=printable(suite), model=printable(former))
        connection.execute(stored.values(model=printable(label)))
    _add_missing(connection, tables.series, subjects)
    connection.execute(tables.results.insert(), [rows[key] for key in sorted(rows)])
    _add_missing(connection, tables.workloads, workloads)
    calibrated = [{"series": key, "run": number, "ratio": each} for key, each in ratios.items() if each is not None]
    if calibrated:
        connection.execute(tables.roundings.insert(), calibrated)


def _with_tensorrt(environment: Environment, origin: Origin) -> Environment:
    imported = origin.tensorrt and not environment.modeltests and not environment.tensorrt
    return replace(environment, tensorrt=origin.tensorrt) if imported else environment


def _add_missing(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    """Insert the rows whose primary keys the table lacks."""
    missing = {tuple(row[column.name] for column in table.primary_key): row for row in rows}
    if not missing:
        return
    for key in connection.execute(select(*table.primary_key)):
        missing.pop(tuple(key), None)
    if missing:
        connection.execute(table.insert(), list(missing.values()))


def series_row(result: Result, environment: Environment, branch: str) -> dict[str, Any]:
    """Describe the series that a result belongs to."""
    variant = {key: value for key, value in result.variant.items() if key not in LABELLED}
    if result.timing and result.timing.mode != "end-to-end":
        variant["timing_mode"] = result.timing.mode
    cores = f", {environment.cpu_count} CPUs" if environment.cpu_count else ""
    device = environment.gpu or f"{environment.cpu or 'an unknown machine'}{cores}"
    subject = {"branch": branch, "suite": result.suite, "model": result.label, "content": result.timed_content or ""}
    subject |= {"target": result.target, "variant": json.dumps(variant, sort_keys=True) if variant else ""}
    subject["device"] = device
    identity = subject | {"model": result.former_label} if result.content else subject  # a new name keeps its series
    return {"id": int(digest(identity)[:15], 16), **{key: printable(text) for key, text in subject.items()}}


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
